"""`self.log`, with Lightning's arguments and names.

Lightning's own hangs on ranks that have logged different names, and forgets an epoch's totals on a
resume. This one is exact over uneven ranks, and is part of each checkpoint.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.trainer.connectors.logger_connector.fx_validator import _FxValidator
from lightning.pytorch.utilities import move_data_to_device
from torch.utils._pytree import tree_map_only
from torchmetrics import Metric

from ml.engine.base.errors import InputError
from ml.engine.recipe.context import Context

Saved = dict[str, Any]
_REDUCTIONS = {"mean": "mean", "avg": "mean", "sum": "sum", "max": "max", "min": "min"}
_FUNCTIONS = (torch.mean, torch.sum, torch.max, torch.min, sum, max, min)


class Logged:
    def __init__(self, module: LightningModule, context: Context) -> None:
        self.samples = 1
        """The size of the batch in hand, which weighs each value that is logged for it."""
        self.wants_sync = False
        """A value of this step was logged with `sync_dist`."""
        self.on_bar: set[str] = set()
        self.of_validation_batch: dict[str, Any] = {}
        self._module = module
        self._context = context
        self._metrics: dict[str, Metric] = {}
        self.window = Totals(context, self._metrics)
        """Means over the steps since the last point on the curves."""
        self.step = Totals(context, self._metrics)
        """Values of the latest step that had them."""
        self.epoch = Totals(context, self._metrics)
        self.validation = Totals(context, self._metrics)
        self._in_this_step: set[str] = set()
        self._names: set[str] = set()
        self._off_curves: set[str] = set()
        self._forked: set[str] = set()

    def find_metrics(self) -> None:
        self._metrics |= {n: m for n, m in self._module.named_modules() if isinstance(m, Metric)}

    def log(
        self,
        name: str,
        value: Any,
        prog_bar: bool = False,
        logger: bool | None = None,
        on_step: bool | None = None,
        on_epoch: bool | None = None,
        reduce_fx: Any = "mean",
        enable_graph: bool = False,
        sync_dist: bool = False,
        sync_dist_group: Any = None,
        add_dataloader_idx: bool = True,
        batch_size: float | None = None,
        metric_attribute: str | None = None,
        rank_zero_only: bool = False,
    ) -> None:
        if sync_dist_group is not None:
            raise InputError(f"self.log('{name}'): fit does not support sync_dist_group")
        if rank_zero_only and self._context.rank > 0:
            return
        hook = str(self._module._current_fx_name)
        on_step, on_epoch = _FxValidator.check_logging_and_get_default_levels(
            hook, on_step, on_epoch
        )
        on_epoch |= not on_step
        self._introduce(name, prog_bar, logger is not False, on_step and on_epoch)
        weight = float(batch_size) if batch_size is not None and self.samples else self.samples
        reduction = _reduction(name, reduce_fx)
        is_validating = self._module.trainer.validating
        totals = self.validation if is_validating else self.epoch
        on_epoch |= is_validating

        if isinstance(value, Metric):
            place = self._place(name, value)
            value = value._forward_cache
            if on_epoch:
                totals.add_metric(name, place)
            elif value is None:  # it was only updated, so it has no value for this batch
                self.window.add_metric(name, place)
            else:
                totals.reset_later(place)
            if value is None or not on_step:
                return
            value = _scalar(name, value)
        else:
            value = _scalar(name, value)
            if on_epoch:
                totals.add(name, value, weight, reduction)

        if on_step and not is_validating:
            self._add_to_step(name, value, weight, reduction, sync_dist)
        elif on_step and name in self._forked:
            self.of_validation_batch[f"{name}_step"] = value
        elif hook.endswith(("_train_start", "_validation_start", "_epoch_start", "_epoch_end")):
            self.publish({name: value})

    def add_default(self, name: str, value: torch.Tensor, weight: float) -> None:
        """A value that the engine logs, unless the module logs one of that name itself."""
        if name in self._names:
            return
        if self._module.trainer.validating:
            self.validation.add(name, value.detach(), weight)
        else:
            self.window.add(name, value.detach(), weight)
            self.publish({name: value.detach()})

    def begin_step(self) -> None:
        self._in_this_step.clear()
        self.wants_sync = False

    def take_steps(self) -> dict[str, float]:
        values = self.step.take() | self.window.take()
        self.window.reset_metrics()
        return values

    def take_epoch(self, totals: Totals) -> dict[str, float]:
        """Callbacks see these at once. As in Lightning, a forked one also gets `_epoch`."""
        values = totals.take()
        values |= {f"{name}_epoch": values[name] for name in values if name in self._forked}
        self.publish(values)
        return values

    def publish(self, values: dict[str, Any]) -> None:
        """Where callbacks and schedulers look."""
        trainer = self._module.trainer
        for name, value in values.items():
            tensor = value if isinstance(value, torch.Tensor) else torch.tensor(float(value))
            trainer.callback_metrics[name] = tensor
            if name not in self._off_curves and name not in self._forked:
                trainer.logged_metrics[name] = tensor

    def for_curves(self, values: dict[str, Any], of_epoch: bool = False) -> dict[str, Any]:
        """In training, the plain name of a forked value belongs to its steps."""
        hidden = self._off_curves | self._forked if of_epoch else self._off_curves
        return {name: value for name, value in values.items() if name not in hidden}

    def save(self) -> Saved:
        """This rank's."""
        saved = {
            "totals": [totals.save() for totals in (self.window, self.step, self.epoch)],
            "metrics": {
                place: (metric.metric_state, metric.update_count)
                for place, metric in self._metrics.items()
                if metric.update_count
            },
            "published": dict(self._module.trainer.callback_metrics),
            "names": sorted(self._names),
            "forked": sorted(self._forked),
            "off_curves": sorted(self._off_curves),
        }
        return tree_map_only(torch.Tensor, lambda tensor: tensor.detach().cpu(), saved)

    def restore(self, ranks: list[Saved]) -> None:
        context = self._context
        self.publish(ranks[context.rank % len(ranks)]["published"])
        for saved in ranks:
            self._names.update(saved["names"])
            self._forked.update(saved["forked"])
            self._off_curves.update(saved["off_curves"])
        for saved in ranks[context.rank :: context.world_size]:
            own = self.window, self.step, self.epoch
            for totals, saved_totals in zip(own, saved["totals"], strict=True):
                totals.restore(saved_totals)
        if context.rank < len(ranks):
            for place, (state, updates) in ranks[context.rank]["metrics"].items():
                metric = self._metrics[place]
                for name, value in move_data_to_device(state, metric.device).items():
                    setattr(metric, name, value)
                metric._update_count = updates
        if any(saved["metrics"] for saved in ranks[context.world_size :]):
            context.warn("this epoch's torchmetrics lack the samples of the ranks that are gone")

    def _introduce(self, name: str, on_bar: bool, on_curves: bool, is_forked: bool) -> None:
        if name not in self._names:
            self._names.add(name)
            for totals in (self.window, self.validation):
                totals.discard(name)  # a default of that name
        if on_bar:
            self.on_bar.add(name)
        if is_forked:
            self._forked.add(name)
        if not on_curves:
            self._off_curves.update((name, f"{name}_step", f"{name}_epoch"))

    def _add_to_step(
        self, name: str, value: Any, weight: float, reduction: str, sync: bool
    ) -> None:
        names = [name, f"{name}_step"] if name in self._forked else [name]
        self.publish(dict.fromkeys(names, value))
        self.wants_sync |= sync
        if reduction == "mean":
            self.window.add(name, value, weight)
            if not sync:
                names.remove(name)
        for each in names:
            if each not in self._in_this_step:
                self._in_this_step.add(each)
                self.step.discard(each)
            self.step.add(each, value, weight, reduction)

    def _place(self, name: str, metric: Metric) -> str:
        for place, known in self._metrics.items():
            if known is metric:
                return place
        raise InputError(f"self.log('{name}'): make that metric an attribute of the module")


def _reduction(name: str, reduce_fx: Any) -> str:
    given = reduce_fx.__name__ if reduce_fx in _FUNCTIONS else str(reduce_fx).lower()
    if given not in _REDUCTIONS:
        raise InputError(
            f"self.log('{name}'): reduce_fx is mean, sum, min or max, not {reduce_fx!r}. For "
            "another reduction, log a torchmetrics.Metric"
        )
    return _REDUCTIONS[given]


def _scalar(name: str, value: Any) -> Any:
    try:
        return value.detach().reshape(()).clone() if torch.is_tensor(value) else float(value)
    except (RuntimeError, TypeError, ValueError):
        raise InputError(f"self.log('{name}') takes one number, not {value!r:.80}") from None


@dataclass
class _Total:
    reduction: str
    value: Any
    """A tensor stays on its device: reading it would make the CPU wait for the GPU."""
    weight: float

    def absorb(self, other: _Total) -> None:
        self.weight += other.weight
        if self.reduction in ("mean", "sum"):
            self.value = self.value + other.value
            return
        pair = (torch.as_tensor(each.value, dtype=torch.float64) for each in (self, other))
        self.value = torch.maximum(*pair) if self.reduction == "max" else torch.minimum(*pair)


class Totals:
    """Values reduced over batches, and then over ranks that need not have the same ones."""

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
