"""Takes the place of `LightningModule.log`, to give means that are exact over uneven ranks."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import torch
from torchmetrics import Metric

from ml.engine.recipe.context import Context


class Logged:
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
