"""Lightning's own three loops, which call every hook, changed in only these ways:

- Their batches come from the engine, which also says when to validate and when to end.
- A checkpoint is taken when all that belongs to a step is done. So a resume has nothing to repeat
  or to make up for, and needs only Lightning's counters set, for any number of devices.
- A rank validates even if it has no sample.

These classes are private to Lightning, which is why its minor version is pinned. A test compares
the result with a plain `Trainer`.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

from lightning import Trainer
from lightning.pytorch.loops import _EvaluationLoop, _FitLoop, _TrainingEpochLoop
from lightning.pytorch.loops.fetchers import _DataFetcher
from lightning.pytorch.loops.fit_loop import RestartStage
from lightning.pytorch.trainer.states import RunningStage, TrainerFn
from lightning.pytorch.utilities import CombinedLoader

from ml.engine.base.errors import InputError
from ml.engine.training.batches import Batch
from ml.engine.training.data import Feed, ValidationFeed
from ml.engine.training.fsdp import Shards
from ml.engine.training.loop import Loop
from ml.engine.training.validation import validation_times


class Epochs(_FitLoop):
    epoch_loop: "_Steps"

    def __init__(self, trainer: Trainer, loop: Loop, monitor: str | None) -> None:
        super().__init__(trainer, max_epochs=-1)
        self.epoch_loop = _Steps(trainer, loop)
        self._loop = loop
        self._monitor = monitor

    def take_data(self, feed: Feed, validation: ValidationFeed | None) -> None:
        """Also tells the trainer what users' code asks it, such as `max_epochs`."""
        self._loop.feed = feed
        self._loop.validation_feed = validation
        self._combined_loader = CombinedLoader(feed.samples.as_loader(self._loop.config))
        self._data_fetcher = _Fetcher(feed.batches(), self._loop.begin_batch)
        self.max_batches = feed.steps_in(0) * self._loop.accumulation
        self.max_epochs = feed.epochs or -1
        self.epoch_loop.max_steps = feed.steps
        if validation is None:
            self.trainer.limit_val_batches = 0
        else:
            loader = validation.samples.as_loader(self._loop.config)
            self.epoch_loop.val_loop._combined_loader = CombinedLoader(loader, "sequential")
            self.epoch_loop.val_loop._max_batches = [max(1, validation.length)]
        self._plan_validations()

    def load_state_dict(self, state_dict: dict[str, Any], prefix: str = "") -> None:
        """Lightning counts micro-batches, which depend on the devices. Only steps carry over."""
        state, steps = self._loop.state, self.epoch_loop
        steps.automatic_optimization.optim_progress.load_state_dict(
            state_dict["epoch_loop.automatic_optimization.optim_progress"]
        )
        steps.manual_optimization.optim_step_progress.load_state_dict(
            state_dict["epoch_loop.manual_optimization.optim_step_progress"]
        )
        steps.batch_progress.total.increment_by(state.step * self._loop.accumulation)
        steps._batches_that_stepped = state.step
        self.epoch_progress.increment_by(state.epoch)

    @property
    def done(self) -> bool:
        return self._loop.done

    def run(self) -> None:
        self._loop.take_back_signals()
        self._plan_validations()  # again, now that the schedulers are known
        if self._loop.feed.steps > 0:
            super().run()
        elif self._loop.validation_feed is not None:
            self.trainer.validating = True
            self.epoch_loop.val_loop.run()
            self.trainer.training = True

    def on_run_start(self) -> None:
        super().on_run_start()
        self._loop.begin()
        if self._loop.state.step_in_epoch:
            self._restart_stage = RestartStage.RESTARTED_MID_EPOCH
            self.epoch_progress.increment_ready()
            self.epoch_progress.increment_started()

    def on_advance_start(self) -> None:
        self.max_batches = self._loop.feed.steps_in(self._loop.state.epoch)
        self.max_batches *= self._loop.accumulation
        super().on_advance_start()

    def on_advance_end(self) -> None:
        batches = self.epoch_loop.batch_progress.total
        if batches.completed < batches.ready:
            raise InputError(
                "fit does not support ending an epoch early, as by returning -1 from "
                "on_train_batch_start: set trainer.should_stop to end the run"
            )
        super().on_advance_end()
        self._loop.log_epoch()
        if not self.done:
            self._loop.settle(self.trainer)

    def on_run_end(self) -> None:
        loop = self._loop
        if loop.is_out_of_patience and loop.state.step < loop.feed.steps:
            reason = f"{self._monitor} has stopped gaining"
            loop.context.log(f"stopping early at step {loop.state.step}: {reason}")
        elif self.trainer.should_stop:
            reason = "trainer.should_stop was set, as by EarlyStopping"
            loop.context.log(f"stopping early at step {loop.state.step}: {reason}")
        super().on_run_end()
        loop.state.finished = True
        loop.settle(self.trainer)

    def _plan_validations(self) -> None:
        """`EarlyStopping` and `ModelCheckpoint` read the trainer's settings to know when to act."""
        trainer: Any = self.trainer
        every, each_epoch = validation_times(trainer, self._loop)
        self.epoch_loop.validate_every = every
        self.epoch_loop.validates_each_epoch = each_epoch
        trainer.val_check_batch = self.max_batches
        if every is not None and self._loop.validation_feed is not None:
            trainer.val_check_batch = every * self._loop.accumulation
            trainer.val_check_interval = trainer.val_check_batch
            trainer.check_val_every_n_epoch = None
        else:
            trainer.val_check_interval = 1.0
            trainer.check_val_every_n_epoch = 1


class _Steps(_TrainingEpochLoop):
    def __init__(self, trainer: Trainer, loop: Loop) -> None:
        super().__init__(trainer)
        self.val_loop = _Validation(trainer, loop)
        self.validate_every: int | None = None
        self.validates_each_epoch = False
        self._loop = loop

    @property
    def done(self) -> bool:
        ends = self.batch_progress.is_last_batch or self._loop.done
        return self._loop.is_between_steps and ends

    def reset(self) -> None:
        super().reset()
        finished = self._loop.state.step_in_epoch * self._loop.accumulation
        self.batch_progress.current.increment_by(finished)

    def on_advance_end(self, data_fetcher: _DataFetcher) -> None:
        if self._loop.is_between_steps:
            self._loop.log_step(self.trainer)
        super().on_advance_end(data_fetcher)
        if self._loop.is_between_steps and not self.done:
            self._loop.settle(self.trainer)

    def _num_ready_batches_reached(self) -> bool:
        return self.batch_progress.is_last_batch

    def _should_check_val_fx(self, data_fetcher: _DataFetcher) -> bool:
        loop = self._loop
        if loop.validation_feed is None or not loop.is_between_steps:
            return False
        if self.validate_every and loop.state.step % self.validate_every == 0:
            return True
        return loop.done or (self.validates_each_epoch and self.batch_progress.is_last_batch)

    def _update_learning_rates(self, interval: str, update_plateau_schedulers: bool) -> None:
        """A plateau scheduler waits for the first validation, if that is to bring its metric."""
        loop = self._loop
        if update_plateau_schedulers and loop.validation_feed and not loop.state.best:
            plateaus = [c for c in self.trainer.lr_scheduler_configs if c.reduce_on_plateau]
            if any(each.monitor not in self.trainer.callback_metrics for each in plateaus):
                return
        super()._update_learning_rates(interval, update_plateau_schedulers)

    def _broadcast_sigterm_tensor(self) -> None:
        """The ranks vote on stopping at the end of each step."""


class _Validation(_EvaluationLoop):
    def __init__(self, trainer: Trainer, loop: Loop) -> None:
        super().__init__(
            trainer, TrainerFn.FITTING, RunningStage.VALIDATING, verbose=False, inference_mode=False
        )
        self._loop = loop

    def run(self) -> list[Any]:
        strategy = self.trainer.strategy
        whole = strategy.made_whole() if isinstance(strategy, Shards) else nullcontext()
        with self._loop.averaged(), whole:
            outputs = super().run()
        self._loop.logged.validation.reset_metrics()
        return outputs

    def reset(self) -> None:
        assert self._loop.validation_feed is not None
        self.batch_progress.reset_on_run()
        self._data_fetcher = _Fetcher(self._loop.validation_feed.batches(), self._begin_batch)

    def _begin_batch(self, batch: Batch) -> None:
        self._loop.logged.samples = batch.samples


class _Fetcher(_DataFetcher):
    """Goes on from one epoch to the next, and never reads ahead."""

    def __init__(self, batches: Iterator[Batch], begin: Callable[[Batch], None]) -> None:
        super().__init__()
        self._batches = batches
        self._begin = begin

    def __iter__(self) -> "_Fetcher":
        return self

    def __next__(self) -> tuple[Any, int, int]:
        batch = next(self._batches)
        self._begin(batch)
        self.done = batch.ends_epoch
        self.fetched += 1
        return batch.data, self.fetched - 1, 0

    def teardown(self) -> None:
        self._batches = iter(())  # which ends the loader's processes
