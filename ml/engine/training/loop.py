"""What happens around each optimizer step. The whole run is one Lightning epoch."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import torch
from lightning import Callback, LightningModule, Trainer
from torchmetrics import Metric

from ml.engine.base.errors import Failure, InputError, Interrupted
from ml.engine.base.process import on_stop_signal
from ml.engine.recipe.context import Context
from ml.engine.training.batches import BatchOrder, derive, seed_globals
from ml.engine.training.checkpoints import OWN_STATE, Checkpoint, Checkpoints
from ml.engine.training.config import TrainConfig
from ml.engine.training.meters import Logged, Speedometer
from ml.engine.training.optimization import parameters_of, rate_factor
from ml.engine.training.weights import MovingAverage, save_weights


@dataclass
class TrainingState:
    """What a resume must remember besides the weights and the optimizer."""

    step: int = 0
    best_step: int | None = None
    best: dict[str, float] = field(default_factory=dict)
    since_gain: int = 0
    halvings: int = 0


class Loop(Callback):
    def __init__(
        self,
        module: LightningModule,
        config: TrainConfig,
        context: Context,
        order: BatchOrder,
        checkpoints: Checkpoints,
        validate: Callable[[Trainer, Logged], None] | None,
        monitor: str,
        better: Literal["higher", "lower"],
        prefix: str,
    ) -> None:
        self.state = TrainingState()
        self.logged = Logged()
        self._module, self._config, self._context = module, config, context
        self._order, self._checkpoints, self._validate = order, checkpoints, validate
        self._monitor, self._prefix = monitor, prefix
        self._sign = 1 if better == "higher" else -1
        self._validate_every = config.validate_every or math.ceil(order.steps / 5)
        self._average = MovingAverage(module, config.ema) if config.ema else None
        self._frozen = [
            (share * order.steps, parameters_of(module, part, "train.freeze"))
            for part, share in (config.freeze or {}).items()
        ]
        self._metrics = {n: m for n, m in module.named_modules() if isinstance(m, Metric)}
        self._device = context.device
        self._speed = Speedometer(config.batch_size, self._device)
        self._exits = ExitStack()
        self._micro = 0
        self._note = ""
        self._stop_requested = False
        # Zero until a loss or a gradient is not finite, and NaN from then on.
        self._poison = torch.zeros((), device=self._device)

    @property
    def done(self) -> bool:
        out_of_patience = self.state.since_gain >= (self._config.patience or math.inf)
        return self.state.step >= self._order.steps or out_of_patience

    def restore(self, checkpoint: Checkpoint) -> None:
        state = dict(checkpoint[OWN_STATE])
        averages = state.pop("averages")
        if self._average:
            self._average.values = averages
        self.state = TrainingState(**state)
        self._order.start = self.state.step
        self._module.load_state_dict(checkpoint["state_dict"])

    def averaged(self) -> AbstractContextManager[None]:
        return self._average.applied() if self._average else nullcontext()

    def weigh(self, loss: torch.Tensor) -> torch.Tensor:
        self.logged.add("train_loss", loss)
        self._poison += loss.detach() * 0
        weight = self._order.weight(self._micro)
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

    def on_train_start(self, *_: Any) -> None:
        # Again, since Lightning has put in a handler that would exit with status 0.
        self._exits.enter_context(on_stop_signal(self._request_stop))
        self._context._advance("training", self.state.step, self._order.steps)
        self._speed.restart()

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, index: int) -> None:
        self._speed.batch_arrived()
        self._micro = index % self._order.accumulation
        self.logged.samples = self._order.piece_size(self._micro)
        place = self.state.step, self._micro, self._context.rank
        seed_globals(derive(self._context.seed, "batch", place))

    def on_before_optimizer_step(
        self, trainer: Trainer, module: LightningModule, optimizer: torch.optim.Optimizer
    ) -> None:
        step = self.state.step
        config = self._config
        scaler = getattr(trainer.precision_plugin, "scaler", None)
        # Lightning leaves it to a fused optimizer to unscale fp16's gradients: too late to clip.
        if scaler and getattr(optimizer, "_step_supports_amp_scaling", False):
            scaler.unscale_(optimizer)
        for until, parameters in self._frozen:
            if step < until:
                for parameter in parameters:
                    parameter.grad = None
        if not trainer.lr_scheduler_configs:
            place = step, self._order.steps, self.state.halvings
            for group in optimizer.param_groups:
                factor = rate_factor(config, *place, group.get("schedule", ""))
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        gradients = [p.grad for p in parameters if p.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
        if config.clip:
            torch.nn.utils.clip_grads_with_norm_(parameters, config.clip, norm, foreach=True)
        # With fp16 an overflow is routine: the scaler skips the step and lowers its scale.
        if not scaler:
            self._poison += norm * 0
        if not scaler or norm.isfinite():
            self.logged.add("grad_norm", norm)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        ends_step = self._micro == self._order.accumulation - 1
        if not ends_step:
            self._speed.batch_done(ends_step)
            return
        self.state.step += 1
        step = self.state.step
        config = self._config
        stop = self._agree_on_stopping()
        if self._average:
            self._average.update(step)
        self._speed.batch_done(ends_step)
        if step % config.log_every == 0 or self.done:
            self._log(trainer)
        if step % self._validate_every == 0 or self.done:
            self.validate(trainer)
        if stop or self.done or step % config.checkpoint_every == 0:
            trainer.save_checkpoint(self._checkpoints.path(step), weights_only=False)
        if stop:
            raise _Stop(f"stopped, with a checkpoint at step {step}")
        if self.done and step < self._order.steps:
            self._context.log(f"stopping early at step {step}: {self._monitor} has stopped gaining")
            trainer.should_stop = True
        self._context._advance("training", step, self._order.steps, self._note)
        self._speed.restart()

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: Checkpoint) -> None:
        averages = self._average.values if self._average else None
        checkpoint[OWN_STATE] = {**asdict(self.state), "averages": averages}

    def validate(self, trainer: Trainer) -> None:
        if self._validate is None:
            return
        state = self.state
        training = self.logged
        self.logged = Logged()
        with self.averaged():
            self._validate(trainer, self.logged)
            values = self.logged.collect(self._context, self._metrics)
            if self._monitor not in values:
                raise InputError(
                    f"validation logs {sorted(values)}, but not the monitored '{self._monitor}'"
                )
            score = values[self._monitor]
            if not math.isfinite(score):
                raise Failure(f"{self._monitor} is {score}, not finite, at step {state.step}")
            if not state.best or self._sign * (score - state.best[self._monitor]) > 0:
                state.best = values
                state.best_step = state.step
                state.since_gain = 0
                if self._context.rank == 0:
                    save_weights(self._module, self._checkpoints.best_weights(state.step))
            else:
                state.since_gain += 1
                if state.since_gain % self._config.plateau_patience == 0:
                    state.halvings += 1
        self.logged = training
        self._log_curves(values)
        shown = ", ".join(f"{self._prefix}{name} {value:.4g}" for name, value in values.items())
        self._context.log(f"step {state.step}: {shown}")

    def _request_stop(self) -> None:
        self._stop_requested = True

    def _agree_on_stopping(self) -> bool:
        votes = torch.stack([self._poison, self._poison.new_tensor(self._stop_requested)])
        if self._context.world_size > 1:
            torch.distributed.all_reduce(votes)
        poison, stop = votes.tolist()
        if math.isnan(poison):
            raise Failure(
                f"the loss or its gradient is not finite at step {self.state.step}. Earlier "
                "checkpoints are kept. Lower train.lr, set train.clip, or find the operation "
                "with --set runtime.debug=true"
            )
        return stop > 0

    def _log(self, trainer: Trainer) -> None:
        values = self.logged.collect(self._context, self._metrics) | self._speed.collect()
        for group in reversed(trainer.optimizers[0].param_groups):
            values[f"lr/{group['name']}" if group.get("name") else "lr"] = float(group["lr"])
        self._note = f"loss {values['train_loss']:.3g}"
        self._log_curves(values)

    def _log_curves(self, values: dict[str, float]) -> None:
        named = {self._prefix + name: value for name, value in values.items()}
        self._context.log_metrics(named, self.state.step)


class _Stop(BaseException):
    """Carries a stop through Lightning, which would turn a `KeyboardInterrupt` into an exit."""
