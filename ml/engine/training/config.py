"""The settings of one training step. Importing them does not import torch."""

import math
from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ml.engine.base.config import Config

Share = Annotated[float, Field(ge=0, le=1)]
Decay = Annotated[float, Field(ge=0, lt=1)]
RateSchedule = Literal["constant", "cosine", "plateau"]


class PartSchedule(Config):
    """What is left out follows the whole module's."""

    schedule: RateSchedule | None = None
    """How this part's learning rate changes after the warm-up."""
    warmup: Share | None = None
    """The share of the run, from 0 to 1, over which this part's learning rate rises."""
    min_lr_ratio: Share | None = None
    """The lowest that this part's learning rate falls, as a share of its full rate."""


class TrainConfig(Config):
    max_steps: NonNegativeInt | None = None
    """The most optimizer steps. With neither this nor `epochs`, the run is one epoch."""
    epochs: PositiveFloat | None = None
    """The most passes over the training samples. The first limit that is reached counts."""
    batch_size: PositiveInt = 32
    """Samples in each optimizer step, over all devices."""
    micro_batch_size: PositiveInt | None = None
    """The most samples that one device takes at once. Lower it if memory runs out."""

    optimizer: Literal["adamw", "muon"] | None = None
    """By default `adamw`. `muon` makes each matrix's update orthogonal, and needs fewer steps."""
    lr: PositiveFloat = 1e-3
    """The learning rate after the warm-up."""
    lr_groups: dict[str, PositiveFloat] | None = None
    """Other learning rates for parts of the network, by name, as in `{encoder: 1.0e-4}`."""
    betas: tuple[Decay, Decay] = (0.9, 0.999)
    """How slowly AdamW forgets gradients and their squares: two decays, from 0 to below 1."""
    weight_decay: NonNegativeFloat = 0.01
    """How strongly AdamW pulls weights towards 0. Biases, norms and embeddings are spared."""
    clip: PositiveFloat | None = None
    """The largest norm of a step's gradient. A larger one is scaled down to this."""
    ema: Decay | None = None
    """Validate and keep a moving average of the weights, with this decay for each step."""
    freeze: dict[str, Share] | None = None
    """Parts that are not updated for a first share of the run, as in `{encoder: 0.2}`."""

    schedule: RateSchedule = "cosine"
    """After the warm-up the rate stays, falls along a cosine, or halves at each plateau."""
    warmup: Share = 0.05
    """The share of the run, from 0 to 1, over which the learning rate rises."""
    min_lr_ratio: Share = 0.0
    """The lowest that the learning rate falls, as a share of `lr`."""
    schedule_groups: dict[str, PartSchedule] | None = None
    """Other schedules for parts of the network, as in `{head: {schedule: constant}}`."""
    plateau_patience: PositiveInt = 2
    """Validations without a gain after which `plateau` halves the rate."""

    validate_every: PositiveInt | None = None
    """Steps between validations: by default a fifth of the run, or an epoch. The last gets one."""
    val_batches: PositiveInt | None = None
    """The most batches, of `batch_size` samples, in one validation. By default it takes all."""
    patience: PositiveInt | None = None
    """Validations without a gain after which training stops."""

    checkpoint_every: PositiveInt = 200
    """Steps between the checkpoints that a stopped run resumes from."""
    keep_checkpoints: Annotated[int, Field(ge=2)] = 3
    """How many of the newest checkpoints are kept until the step is done."""
    log_every: PositiveInt = 20
    """Steps between two points on the training curves."""

    unkeyed: ClassVar[frozenset[str]] = frozenset(
        {"micro_batch_size", "checkpoint_every", "keep_checkpoints", "log_every"}
    )


def total_steps(config: TrainConfig, samples: int) -> int:
    if config.max_steps is not None and config.epochs is None:
        return config.max_steps
    steps = math.ceil((config.epochs or 1) * samples / config.batch_size)
    return steps if config.max_steps is None else min(steps, config.max_steps)
