"""The settings of the `vqvae` step. Importing them imports no heavy library."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ml.engine import Config, TrainConfig

CropSide = Annotated[int, Field(ge=32, multiple_of=8)]


class VqvaeSettings(Config):
    crop: CropSide = 64
    codes: Annotated[int, Field(ge=2)] = 64
    code_width: PositiveInt = 32
    hidden: PositiveInt = 24
    temperature: PositiveFloat = 1.0
    min_temperature: PositiveFloat = 0.3
    """The Gumbel temperature falls exponentially to this over the run."""
    kl_weight: NonNegativeFloat = 0.0
    """Pulls each patch's choice of code towards uniform."""
    crowding_weight: NonNegativeFloat = 0.001
    """Pulls a whole batch's use of codes towards uniform, which keeps the codebook alive."""
    train: TrainConfig = TrainConfig()
