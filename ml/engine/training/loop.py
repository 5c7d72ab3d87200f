"""What happens around each step and each epoch: seeds, curves, checkpoints and stopping."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer

from ml.engine.base.errors import Failure, Interrupted
from ml.engine.base.file_names import GIVE_UP, WORK
from ml.engine.base.process import on_stop_signal
from ml.engine.recipe.context import Context
from ml.engine.training.batches import Batch, Division, derive, seed_globals
from ml.engine.training.checkpoints import (
    OWN_STATE,
    Checkpoint,
    Checkpoints,
    TrainingState,
    restore_switches,
    switches_of,
)
from ml.engine.training.config import TrainConfig
from ml.engine.training.data import Feed, ValidationFeed
from ml.engine.training.frozen import FrozenWeights
from ml.engine.training.logger import CurveLogger
from ml.engine.training.logs import Logged
from ml.engine.training.meters import Speedometer
from ml.engine.training.updates import Updates, learning_rates
from ml.engine.training.weights import MovingAverage


class Loop(Callback):
    """Lightning calls the hooks, before any user's. `lightning_loops` calls the rest."""

    feed: Feed
    validation_feed: ValidationFeed | None

    def __init__(self, module: LightningModule, config: TrainConfig, context: Context) -> None:
        self.config = config
        self.context = context
        self.number = context._fits = context._fits + 1
        """Which of the step's fits this is."""
        prefix = "" if self.number == 1 else f"fit{self.number}/"
        self.is_sharded = (
            context.runtime.strategy == "fsdp" and context.world_size > 1 and config.max_steps != 0
        )
        self.checkpoints = Checkpoints(context, config.keep_checkpoints, prefix)
        self._frozen = FrozenWeights(module, context)
        checkpoint = self.checkpoints.newest_whole(self._frozen.put_back, self.is_sharded)
        self.state = TrainingState.of(checkpoint) if checkpoint else TrainingState()
        self.resumes_from = self.checkpoints.path(self.state.step) if checkpoint else None
        self.logger = CurveLogger(context, self.state, self.number, prefix)
        self.logged = Logged(module, context)
        self.updates = Updates(config, context, self.state, self.logged)
        self.accumulation = Division(config, context).accumulation
        self._module = module
        self._average: MovingAverage | None = None
        self._speed = Speedometer(context.device)
        self._exits = ExitStack()
        self._batch = Batch(None, 0)
        self._micro = 0
        self._note = ""
        self._resumed: dict[str, Any] = {}
        self._epoch_values: dict[str, float] = {}
        self._is_saving = False
        self._stop_requested = False
        self._stop_agreed = False
        self._give_up = context.output / WORK / GIVE_UP

    @property
    def is_between_steps(self) -> bool:
        return self._micro == 0

    @property
    def is_out_of_patience(self) -> bool:
        return self.state.since_gain >= (self.config.patience or math.inf)

    @property
    def done(self) -> bool:
        state, feed = self.state, self.feed
        is_at_limit = state.step >= feed.steps or state.epoch >= (feed.epochs or math.inf)
        is_told_to = self._module.trainer.should_stop or self.is_out_of_patience
        return state.finished or is_at_limit or is_told_to

    def averaged(self) -> AbstractContextManager[None]:
        return self._average.applied() if self._average else nullcontext()

    def weigh(self, loss: torch.Tensor) -> torch.Tensor:
        self.updates.poison += loss.detach().sum() * 0  # NaN if the loss is not finite
        weight = self._batch.weight
        return loss if weight == 1 else loss * weight

    @contextmanager
    def running(self) -> Iterator[None]:
        """A signal only sets a flag; at the end of the step the ranks agree to stop."""
        try:
            with on_stop_signal(self._request_stop), self._exits:
                yield
        except _Stop as stop:
            raise Interrupted(str(stop)) from None
        if self._stop_requested:
            raise Interrupted("stopped after the last step")

    def on_load_checkpoint(self, trainer: Trainer, module: Any, checkpoint: Checkpoint) -> None:
        self._resumed = checkpoint[OWN_STATE]

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.logged.find_metrics()
        if self.config.ema:
            self._average = MovingAverage(module, self.config.ema)
            if saved := self._resumed.get("averages"):
                self._average.restore(saved)

    def take_back_signals(self) -> None:
        """Lightning has put in a handler that would exit with status 0."""
        self._exits.enter_context(on_stop_signal(self._request_stop))

    def begin(self) -> None:
        """Runs after all `on_train_start` hooks, so that a checkpoint overrides what they set."""
        resumed, self._resumed = self._resumed, {}
        if resumed:
            self.logged.restore(resumed["logged"])
            restore_switches(self._module, resumed["switches"])
        self.context._advance("training", self.state.step, self.feed.steps)
        self._speed.restart()

    def on_train_epoch_start(self, *_: Any) -> None:
        self._seed("epoch")

    def begin_batch(self, batch: Batch) -> None:
        self._speed.batch_arrived()
        self._batch = batch
        if self.is_between_steps:
            self.logged.begin_step()
        self.logged.samples = batch.samples
        self._seed("batch")

    def on_train_batch_end(self, *_: Any) -> None:
        self._micro = (self._micro + 1) % self.accumulation
        if not self.is_between_steps:
            self._speed.batch_done()
            return
        state = self.state
        state.step += 1
        state.step_in_epoch += 1
        state.position = self._batch.position
        if self._batch.ends_epoch:
            state.epoch += 1
            state.step_in_epoch = 0
        self._hold_vote()
        if self._average:
            self._average.update(state.step)
        self._speed.step_done(self._batch.global_samples)

    def log_step(self, trainer: Trainer) -> None:
        self.logged.samples = 1
        if self.state.step % self.config.log_every and not self.done:
            return
        values = self.logged.take_steps()
        shown = [name for name in values if name in self.logged.on_bar or name == "train_loss"]
        self._note = ", ".join(f"{n.replace('train_loss', 'loss')} {values[n]:.3g}" for n in shown)
        values = self.logged.for_curves(values)
        self.logger.log_metrics(values | self._speed.collect() | learning_rates(trainer))

    def on_train_epoch_end(self, *_: Any) -> None:
        self.collect_epoch()

    def collect_epoch(self) -> None:
        self._epoch_values |= self.logged.take_epoch(self.logged.epoch)

    def log_epoch(self) -> None:
        self.logged.epoch.reset_metrics()
        self.logger.log_metrics(self.logged.for_curves(self._epoch_values, of_epoch=True))
        self._epoch_values = {}

    def settle(self, trainer: Trainer) -> None:
        """Only once all that belongs to a step is done: its validation, and its epoch's end."""
        step = self.state.step
        if self._stop_agreed or self.state.finished or step % self.config.checkpoint_every == 0:
            self._is_saving = True
            trainer.save_checkpoint(self.checkpoints.path(step), weights_only=False)
            self._is_saving = False
        if self._stop_agreed:
            raise _Stop(f"stopped, with a checkpoint at step {step}")
        self.context._advance("training", step, self.feed.steps, self._note)
        self._speed.restart()

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: Checkpoint) -> None:
        if self._is_saving:
            self._frozen.leave_out(checkpoint)
            checkpoint[OWN_STATE] = vars(self.state) | {
                "averages": self._average.values if self._average else None,
                "logged": self.context.gather(self.logged.save()),
                "switches": switches_of(module),
            }

    def _seed(self, purpose: str) -> None:
        place = self.state.step, self._micro, self.context.rank
        seed_globals(derive(self.context.seed, purpose, place))

    def _request_stop(self) -> None:
        self._stop_requested = True

    def _hold_vote(self) -> None:
        poison = self.updates.poison
        wants_to_stop = self._stop_requested or self._give_up.exists()
        wishes = poison.new_tensor([wants_to_stop, self.logged.wants_sync])
        votes = torch.cat([poison[None], wishes])
        if self.context.world_size > 1:
            torch.distributed.all_reduce(votes)
        poisoned, stop, sync = votes.tolist()
        if math.isnan(poisoned):
            raise Failure(
                f"the loss or its gradient is not finite at step {self.state.step}. Earlier "
                "checkpoints are kept. Lower train.lr, set train.clip, or find the operation "
                "with --set runtime.debug=true"
            )
        self._stop_agreed = stop > 0
        if sync:
            self.logged.publish(self.logged.step.over_ranks())


class _Stop(BaseException):
    """Carries a stop through Lightning, which would turn a `KeyboardInterrupt` into an exit."""
