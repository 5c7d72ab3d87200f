"""What training measures: logged values, time, data waits and memory, and on request a trace."""

import resource
import sys
import time
from collections import defaultdict
from typing import Any

import torch
from lightning import Callback
from torchmetrics import Metric

from ml.engine.recipe.context import Context


class Logged:
    """Takes the place of `LightningModule.log`, to give means that are exact over uneven ranks."""

    def __init__(self) -> None:
        self.samples = 1
        """The size of the batch in hand, which weighs each value that is logged for it."""
        self._sums: dict[str, Any] = defaultdict(float)
        self._weights: dict[str, float] = defaultdict(float)
        self._metrics: dict[str, Metric] = {}

    def add(self, name: str, value: Any, batch_size: float | None = None) -> None:
        if isinstance(value, Metric):
            self._metrics[name] = value
            return
        weight = self.samples if batch_size is None or self.samples == 0 else batch_size
        # Tensors stay on their device: reading one would make the CPU wait for the GPU.
        value = value.detach().double() if isinstance(value, torch.Tensor) else value
        self._sums[name] = self._sums[name] + value * weight
        self._weights[name] += weight

    def collect(self, context: Context, metrics: dict[str, Metric]) -> dict[str, float]:
        """The means over all ranks since the last call. `metrics` are the module's, by name."""
        own = {name: (float(total), self._weights[name]) for name, total in self._sums.items()}
        places = {id(metric): place for place, metric in metrics.items()}
        logged = {name: places[id(metric)] for name, metric in self._metrics.items()}
        totals: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for sums, names in context.gather((own, logged)):
            logged |= names  # a rank without samples has logged nothing, yet must join in
            for name, (total, weight) in sums.items():
                totals[name][0] += total
                totals[name][1] += weight
        means = {name: total / weight for name, (total, weight) in totals.items() if weight}
        means |= {name: float(metrics[place].compute()) for name, place in sorted(logged.items())}
        for place in logged.values():
            metrics[place].reset()
        for values in (self._sums, self._weights, self._metrics):
            values.clear()
        return means


class Speedometer:
    """Counts only training: the clock is restarted after validations and checkpoints."""

    def __init__(self, batch_size: int, device: torch.device) -> None:
        self._batch_size, self._device = batch_size, device
        self._waiting = self._working = 0.0
        self._steps = 0
        self.restart()

    def restart(self) -> None:
        self._mark = time.perf_counter()

    def batch_arrived(self) -> None:
        self._waiting += self._lap()

    def batch_done(self, ends_step: bool) -> None:
        self._working += self._lap()
        self._steps += ends_step

    def collect(self) -> dict[str, float]:
        seconds = self._waiting + self._working
        values = {
            "step_seconds": seconds / self._steps,
            "samples_per_second": self._steps * self._batch_size / seconds,
            "data_wait_share": self._waiting / seconds,
            "peak_memory_mb": self._peak_bytes() / 2**20,
        }
        self._waiting = self._working = 0.0
        self._steps = 0
        return values

    def _lap(self) -> float:
        earlier, self._mark = self._mark, time.perf_counter()
        return self._mark - earlier

    def _peak_bytes(self) -> int:
        if self._device.type == "cuda":
            return torch.cuda.max_memory_allocated(self._device)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else peak * 1024


class Profile(Callback):
    """Traces a few early batches of rank 0, for chrome://tracing or Perfetto."""

    def __init__(self, context: Context, prefix: str) -> None:
        self._context = context
        self._file = context.output / prefix / "trace.json"
        self._profiler = torch.profiler.profile(
            schedule=torch.profiler.schedule(wait=0, warmup=1, active=5, repeat=1),
            on_trace_ready=self._export,
        )

    def on_train_start(self, *_: Any) -> None:
        self._profiler.start()

    def on_train_batch_end(self, *_: Any) -> None:
        self._profiler.step()

    def on_train_end(self, *_: Any) -> None:
        self._profiler.stop()

    def _export(self, profiler: torch.profiler.profile) -> None:
        self._file.parent.mkdir(exist_ok=True)
        profiler.export_chrome_trace(str(self._file))
        self._context.attach(self._file)
