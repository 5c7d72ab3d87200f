"""When to validate, and what follows from a validation: the best weights, patience and plateaus."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping, WeightAveraging
from torch.optim.lr_scheduler import ReduceLROnPlateau

from ml.engine.base.errors import Failure, InputError
from ml.engine.base.journal import Validated
from ml.engine.training.fsdp import Shards
from ml.engine.training.loop import Loop
from ml.engine.training.weights import save_weights

_VALIDATIONS_BY_DEFAULT = 5


def validation_times(trainer: Trainer, loop: Loop) -> tuple[int | None, bool]:
    """The steps between validations, if they go by steps, and whether each epoch ends with one.

    Lightning's own callbacks, schedulers and loaders are written for a validation in each epoch.
    """
    config, feed = loop.config, loop.feed
    if config.validate_every:
        return config.validate_every, False
    watchers: list[Any] = [*trainer.callbacks]  # type: ignore[attr-defined]
    watchers += [each.scheduler for each in trainer.lr_scheduler_configs]
    each_epoch = feed.samples.loader is not None or any(
        isinstance(each, EarlyStopping | Checkpoint | ReduceLROnPlateau) for each in watchers
    )
    if each_epoch and math.isfinite(feed.steps_in(0)):
        return None, True
    return max(1, math.ceil(feed.steps / _VALIDATIONS_BY_DEFAULT)), each_epoch


class Judge(Callback):
    """Comes before the user's callbacks, so that they find the values of all ranks."""

    def __init__(self, loop: Loop, monitor: str | None, better: Literal["higher", "lower"]) -> None:
        self._monitor = monitor
        self._loop = loop
        self._better = better
        self._values: dict[str, float] = {}
        self._samples = 0

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        if self._loop.context.world_size > 1:
            for buffer in module.buffers():  # rank 0's are the ones that are saved
                torch.distributed.broadcast(buffer, src=0)
        self._values = {}
        self._samples = 0
        self._loop.logged.samples = 1

    def on_validation_batch_end(
        self, trainer: Trainer, module: LightningModule, result: Any, *_: Any
    ) -> None:
        logged = self._loop.logged
        self._samples += logged.samples
        loss = result.get("loss") if isinstance(result, Mapping) else result
        if isinstance(loss, torch.Tensor) and loss.ndim == 0:
            logged.add_default("val_loss", loss, logged.samples)
        points = logged.for_curves(logged.of_validation_batch)
        self._loop.logger.log_metrics(points, self._loop.state.validation_batches)
        logged.of_validation_batch.clear()
        self._loop.state.validation_batches += 1

    def on_validation_epoch_end(self, *_: Any) -> None:
        self._loop.logged.samples = self._samples
        self._collect()

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        """Now, before a user's callback puts back weights that it swapped for the validation."""
        loop = self._loop
        self._collect()
        loop.logged.samples = 1
        if self._monitor is None:
            loop.state.best = self._values
        else:
            self._judge(trainer, module, self._monitor)
        values = loop.logged.for_curves(self._values)
        loop.logger.log_metrics(values)
        if shown := [f"{loop.logger.prefix}{name} {value:.4g}" for name, value in values.items()]:
            loop.context.log(f"step {loop.state.step}: {', '.join(shown)}")

    def _collect(self) -> None:
        self._values |= self._loop.logged.take_epoch(self._loop.logged.validation)

    def _judge(self, trainer: Trainer, module: LightningModule, monitor: str) -> None:
        state, values = self._loop.state, self._values
        if monitor not in values:
            raise InputError(f"validation logs {sorted(values)}, but not the monitored '{monitor}'")
        score = values[monitor]
        if not math.isfinite(score):
            raise Failure(f"{monitor} is {score}, not finite, at step {state.step}")
        share = state.step / max(1, self._loop.feed.steps)
        self._loop.context._emit(Validated(monitor, self._better, score, share))
        sign = 1 if self._better == "higher" else -1
        if not state.best or sign * (score - state.best[monitor]) > 0:
            state.best = values
            state.best_step = state.step
            state.since_gain = 0
            self._save_best(trainer, module)
        else:
            state.since_gain += 1
            if state.since_gain % self._loop.config.plateau_patience == 0:
                state.halvings += 1

    def _save_best(self, trainer: Trainer, module: LightningModule) -> None:
        """`WeightAveraging` has already put away the weights that were validated."""
        callbacks = trainer.callbacks  # type: ignore[attr-defined]
        averages = [each for each in callbacks if isinstance(each, WeightAveraging)]
        for average in averages:
            average._swap_models(module)
        loop = self._loop
        save_weights(module, loop.checkpoints.best_weights(loop.state.step), loop.context)
        if isinstance(trainer.strategy, Shards):  # saving has divided them again
            trainer.strategy.gather_weights()
        for average in reversed(averages):
            average._swap_models(module)
