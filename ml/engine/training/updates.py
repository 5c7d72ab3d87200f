"""What the engine does to each update: its rates, frozen parts, clipping and a check for NaN."""

import math
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch.optim import Optimizer

from ml.engine.recipe.context import Context
from ml.engine.training.checkpoints import TrainingState
from ml.engine.training.config import TrainConfig
from ml.engine.training.logs import Logged
from ml.engine.training.optimizers import parameters_of
from ml.engine.training.tensors import is_divided, own_part


class Updates(Callback):
    def __init__(
        self, config: TrainConfig, context: Context, state: TrainingState, logged: Logged
    ) -> None:
        self.poison = torch.zeros((), device=context.device)
        """Zero until a loss or a gradient is not finite, and NaN from then on."""
        self._config = config
        self._state = state
        self._logged = logged
        self._frozen: list[tuple[float, list[torch.nn.Parameter]]] = []
        # Under a flat schedule the rates are left alone, so a module may set them by hand.
        self._is_flat = (
            config.schedule == "constant" and not config.warmup and not config.schedule_groups
        )

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._frozen = [
            (share * trainer.max_steps, parameters_of(module, part, "train.freeze"))
            for part, share in (self._config.freeze or {}).items()
        ]

    def on_before_optimizer_step(self, trainer: Trainer, _: Any, optimizer: Optimizer) -> None:
        step = self._state.step
        config = self._config
        scaler = getattr(trainer.precision_plugin, "scaler", None)
        # Lightning leaves it to a fused optimizer to unscale fp16's gradients: too late to clip.
        if scaler and getattr(optimizer, "_step_supports_amp_scaling", False):
            scaler.unscale_(optimizer)
        for until, parameters in self._frozen:
            if step < until:
                for parameter in parameters:
                    parameter.grad = None
        if not trainer.lr_scheduler_configs and not self._is_flat:
            for group in optimizer.param_groups:
                part = group.get("schedule", "")
                factor = rate_factor(config, step, trainer.max_steps, self._state.halvings, part)
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        gradients = [own_part(p.grad) for p in parameters if p.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
        if any(map(is_divided, parameters)):
            norm = norm.to(self.poison.device).square()
            torch.distributed.all_reduce(norm)
            norm = norm.sqrt()
        if config.clip and gradients:
            torch._foreach_mul_(gradients, (config.clip / (norm + 1e-6)).clamp(max=1))
        # With fp16 an overflow is routine: the scaler skips the step and lowers its scale.
        if not scaler:
            self.poison += norm * 0  # NaN if the norm is not finite
        if not scaler or norm.isfinite():
            name = "grad_norm" + _suffix(trainer.optimizers.index(optimizer))
            self._logged.add_default(name, norm, 1)


def rate_factor(config: TrainConfig, step: int, steps: int, halvings: int, part: str = "") -> float:
    """The share of the full rate for the update that follows `step` finished ones."""
    if own := (config.schedule_groups or {}).get(part):
        config = config.model_copy(update=own.model_dump(exclude_none=True))
    warm = round(config.warmup * steps)
    if step < warm:
        return (step + 1) / warm
    if config.schedule == "cosine":
        wave = (1 + math.cos(math.pi * (step - warm) / (steps - warm))) / 2
        return config.min_lr_ratio + (1 - config.min_lr_ratio) * wave
    return max(config.min_lr_ratio, 0.5**halvings) if config.schedule == "plateau" else 1.0


def learning_rates(trainer: Trainer) -> dict[str, float]:
    rates = {}
    for index, optimizer in enumerate(trainer.optimizers):
        for group in reversed(optimizer.param_groups):
            part = f"/{group['name']}" if group.get("name") else ""
            rates[f"lr{_suffix(index)}{part}"] = float(group["lr"])
    return rates


def _suffix(index: int) -> str:
    return f"/optimizer_{index + 1}" if index else ""
