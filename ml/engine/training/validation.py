"""When to validate, and what follows from a validation: the best weights, patience and plateaus."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping, WeightAveraging
from torch.optim.lr_scheduler import ReduceLROnPlateau

from ml.engine.base.errors import Failure, InputError
from ml.engine.base.journal import Validated
from ml.engine.recipe.context import Context
from ml.engine.training.checkpoints import Checkpoints
from ml.engine.training.config import TrainConfig
from ml.engine.training.data import Feed
from ml.engine.training.logged import Logged
from ml.engine.training.logger import CurveLogger
from ml.engine.training.sharding import Shards
from ml.engine.training.state import TrainingState
from ml.engine.training.weights import save_weights

_VALIDATIONS_BY_DEFAULT = 5


def validation_times(trainer: Trainer, config: TrainConfig, feed: Feed) -> tuple[int | None, bool]:
    """The steps between validations, if they go by steps, and whether each epoch ends with one.

    Lightning's own callbacks, schedulers and loaders are written for a validation in each epoch.
    """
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

    def __init__(
        self,
        config: TrainConfig,
        context: Context,
        state: TrainingState,
        logged: Logged,
        logger: CurveLogger,
        checkpoints: Checkpoints,
        monitor: str | None,
        better: Literal["higher", "lower"],
        steps: Callable[[], int],
    ) -> None:
        self.monitor = monitor
        self._config = config
        self._context = context
        self._state = state
        self._logged = logged
        self._logger = logger
        self._checkpoints = checkpoints
        self._better = better
        self._steps = steps
        self._sign = 1 if better == "higher" else -1
        self._values: dict[str, float] = {}
        self._samples = 0
        self._has_judged = False

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        if self._context.world_size > 1:
            for buffer in module.buffers():  # rank 0's are the ones that are saved
                torch.distributed.broadcast(buffer, src=0)
        self._values = {}
        self._samples = 0
        self._has_judged = False
        self._logged.samples = 1

    def on_validation_batch_end(
        self, trainer: Trainer, module: LightningModule, result: Any, *_: Any
    ) -> None:
        logged = self._logged
        self._samples += logged.samples
        loss = result.get("loss") if isinstance(result, Mapping) else result
        if isinstance(loss, torch.Tensor) and loss.ndim == 0:
            logged.add_default("val_loss", loss, logged.samples)
        points = logged.for_curves(logged.of_validation_batch)
        self._logger.log_metrics(points, self._state.validation_batches)
        logged.of_validation_batch.clear()
        self._state.validation_batches += 1

    def on_validation_epoch_end(self, *_: Any) -> None:
        self._logged.samples = self._samples
        self._collect()

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        """Now, before a user's callback puts back weights that it swapped for the validation."""
        self._collect()
        if self.monitor in self._values:
            self._judge(trainer, module)

    def conclude(self, trainer: Trainer) -> None:
        """After all hooks, since even the last may log."""
        self._collect()
        self._logged.validation.reset_metrics()
        self._logged.samples = 1
        if self.monitor is None:
            self._state.best = self._values
        elif not self._has_judged:
            self._judge(trainer, trainer.lightning_module)
        values = self._logged.for_curves(self._values)
        self._logger.log_metrics(values)
        shown = [f"{self._logger.prefix}{name} {value:.4g}" for name, value in values.items()]
        if shown:
            self._context.log(f"step {self._state.step}: {', '.join(shown)}")

    def _collect(self) -> None:
        self._values |= self._logged.take_epoch(self._logged.validation)

    def _judge(self, trainer: Trainer, module: LightningModule) -> None:
        self._has_judged = True
        state, values, monitor = self._state, self._values, self.monitor
        if monitor is None or monitor not in values:
            raise InputError(f"validation logs {sorted(values)}, but not the monitored '{monitor}'")
        score = values[monitor]
        if not math.isfinite(score):
            raise Failure(f"{monitor} is {score}, not finite, at step {state.step}")
        self._context._emit(
            Validated(monitor, self._better, score, state.step / max(1, self._steps()))
        )
        if not state.best or self._sign * (score - state.best[monitor]) > 0:
            state.best = values
            state.best_step = state.step
            state.since_gain = 0
            self._save_best(trainer, module)
        else:
            state.since_gain += 1
            if state.since_gain % self._config.plateau_patience == 0:
                state.halvings += 1

    def _save_best(self, trainer: Trainer, module: LightningModule) -> None:
        """`WeightAveraging` has already put away the weights that were validated."""
        callbacks = trainer.callbacks  # type: ignore[attr-defined]
        averages = [each for each in callbacks if isinstance(each, WeightAveraging)]
        for average in averages:
            average._swap_models(module)
        save_weights(module, self._checkpoints.best_weights(self._state.step), self._context)
        if isinstance(trainer.strategy, Shards):  # saving has divided them again
            trainer.strategy.gather_weights()
        for average in reversed(averages):
            average._swap_models(module)
