"""What training measures: time, data waits and memory, and on request a trace."""

import resource
import sys
import time
from typing import Any

import torch
from lightning import Callback

from ml.engine.recipe.context import Context


class Speedometer:
    """Counts only training: the clock is restarted after validations and checkpoints."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._waiting = self._working = 0.0
        self._steps = self._samples = 0
        self.restart()

    def restart(self) -> None:
        self._mark = time.perf_counter()

    def batch_arrived(self) -> None:
        self._waiting += self._lap()

    def batch_done(self) -> None:
        self._working += self._lap()

    def step_done(self, samples: int) -> None:
        self.batch_done()
        self._steps += 1
        self._samples += samples

    def collect(self) -> dict[str, float]:
        seconds = self._waiting + self._working
        values = {
            "step_seconds": seconds / self._steps,
            "samples_per_second": self._samples / seconds,
            "data_wait_share": self._waiting / seconds,
            "peak_memory_mb": self._peak_bytes() / 2**20,
        }
        self._waiting = self._working = 0.0
        self._steps = self._samples = 0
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
