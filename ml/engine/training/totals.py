"""Logged values, reduced over batches and then over ranks that need not have the same ones."""

from dataclasses import dataclass
from typing import Any

import torch
from torchmetrics import Metric

from ml.engine.recipe.context import Context

Saved = dict[str, Any]


@dataclass
class _Total:
    reduction: str
    value: Any
    """A tensor stays on its device: reading it would make the CPU wait for the GPU."""
    weight: float

    def absorb(self, other: "_Total") -> None:
        self.weight += other.weight
        if self.reduction in ("mean", "sum"):
            self.value = self.value + other.value
            return
        pair = (torch.as_tensor(each.value, dtype=torch.float64) for each in (self, other))
        self.value = torch.maximum(*pair) if self.reduction == "max" else torch.minimum(*pair)


class Totals:
    def __init__(self, context: Context, metrics: dict[str, Metric]) -> None:
        """`metrics` are the module's, by their places in it."""
        self._context = context
        self._metrics = metrics
        self._totals: dict[str, _Total] = {}
        self._places: dict[str, str] = {}
        self._used: set[str] = set()

    def add(self, name: str, value: Any, weight: float, reduction: str = "mean") -> None:
        if weight:
            value = value.double() if isinstance(value, torch.Tensor) else value
            weighted = value * weight if reduction == "mean" else value
            self._absorb(name, _Total(reduction, weighted, weight))

    def add_metric(self, name: str, place: str) -> None:
        self._places[name] = place

    def reset_later(self, place: str) -> None:
        self._used.add(place)

    def discard(self, name: str) -> None:
        self._totals.pop(name, None)

    def over_ranks(self) -> dict[str, float]:
        """Every rank must call it: one without samples has logged nothing, yet must join in."""
        joint = Totals(self._context, self._metrics)
        for saved in self._context.gather(self.save()):
            joint.restore(saved)
        values = {
            name: float(total.value / total.weight if total.reduction == "mean" else total.value)
            for name, total in joint._totals.items()
        }
        for name, place in sorted(joint._places.items()):
            values[name] = float(self._metrics[place].compute())
            self._used.add(place)
        return values

    def take(self) -> dict[str, float]:
        """The values since the last call. Metrics keep their state until `reset_metrics`."""
        values = self.over_ranks()
        self._totals.clear()
        self._places.clear()
        return values

    def reset_metrics(self) -> None:
        for place in self._used:
            self._metrics[place].reset()
        self._used.clear()

    def save(self) -> Saved:
        totals = {n: (t.reduction, float(t.value), t.weight) for n, t in self._totals.items()}
        return {"totals": totals, "places": dict(self._places), "used": sorted(self._used)}

    def restore(self, saved: Saved) -> None:
        """Adds to what is here, so that one rank can take over from several."""
        for name, total in saved["totals"].items():
            self._absorb(name, _Total(*total))
        self._places |= saved["places"]
        self._used.update(saved["used"])

    def _absorb(self, name: str, total: _Total) -> None:
        if name in self._totals:
            self._totals[name].absorb(total)
        else:
            self._totals[name] = total
