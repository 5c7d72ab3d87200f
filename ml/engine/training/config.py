"""The settings of one training step. Importing them does not import torch."""

from __future__ import annotations

import math
from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ml.engine.base.config import Config

Share = Annotated[float, Field(ge=0, le=1)]
Decay = Annotated[float, Field(ge=0, lt=1)]


Shape = Literal["constant", "cosine", "plateau"]


class PartSchedule(Config):
    """What is left out follows the whole module's."""

    schedule: Shape | None = None
    warmup: Share | None = None
    min_lr_ratio: Share | None = None


class TrainConfig(Config):
    max_steps: NonNegativeInt | None = None
    epochs: PositiveFloat | None = None
    """With both limits the first one reached counts; with neither, the run is one epoch."""
    batch_size: PositiveInt = 32
    """Samples in each optimizer step, over all devices."""
    micro_batch_size: PositiveInt | None = None
    """The most that one device takes at once; gradients accumulate beyond it."""

    lr: PositiveFloat = 1e-3
    lr_groups: dict[str, PositiveFloat] | None = None
    """Other rates for parts of the module, by their dotted names."""
    betas: tuple[Decay, Decay] = (0.9, 0.999)
    weight_decay: NonNegativeFloat = 0.01
    clip: PositiveFloat | None = None
    """The largest gradient norm."""
    ema: Decay | None = None
    """Validate and keep a moving average of the weights, with this decay."""
    freeze: dict[str, Share] | None = None
    """Parts of the module, each with the first share of the run for which it is not updated."""

    schedule: Shape = "cosine"
    warmup: Share = 0.05
    """The share of the run over which the rate rises."""
    min_lr_ratio: Share = 0.0
    schedule_groups: dict[str, PartSchedule] | None = None
    """Other schedules for parts of the module, by their dotted names."""
    plateau_patience: PositiveInt = 2
    """Validations without a gain after which `plateau` halves the rate."""

    validate_every: PositiveInt | None = None
    """In steps. The default is a fifth of the run; the last step is always validated."""
    val_batches: PositiveInt | None = None
    """The most global batches that a validation takes."""
    patience: PositiveInt | None = None
    """Validations without a gain after which training stops."""

    checkpoint_every: PositiveInt = 200
    keep_checkpoints: Annotated[int, Field(ge=2)] = 3
    log_every: PositiveInt = 20

    unkeyed: ClassVar[frozenset[str]] = frozenset(
        {"micro_batch_size", "checkpoint_every", "keep_checkpoints", "log_every"}
    )


def total_steps(config: TrainConfig, samples: int) -> int:
    if config.max_steps is not None and config.epochs is None:
        return config.max_steps
    steps = math.ceil((config.epochs or 1) * samples / config.batch_size)
    return steps if config.max_steps is None else min(steps, config.max_steps)
