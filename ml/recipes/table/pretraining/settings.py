"""The settings of the `vqvae` step. Importing them imports no heavy library."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ml.engine import Config, TrainConfig

CropSide = Annotated[int, Field(ge=32, multiple_of=8)]


class VqvaeSettings(Config):
    crop: CropSide = 64
    """The side, in pixels, of the square images that it trains on."""
    codes: Annotated[int, Field(ge=2)] = 64
    """The number of different codes that a patch of 8 × 8 pixels can get."""
    code_width: PositiveInt = 32
    """The number of features that stand for each code."""
    hidden: PositiveInt = 24
    """The number of channels in each convolution."""
    temperature: PositiveFloat = 1.0
    """How softly codes are chosen at the first step (the Gumbel temperature)."""
    min_temperature: PositiveFloat = 0.3
    """The temperature at the last step. It falls to this exponentially."""
    kl_weight: NonNegativeFloat = 0.0
    """The weight in the loss that pulls each patch towards all codes alike."""
    crowding_weight: NonNegativeFloat = 0.001
    """The weight in the loss that spreads a batch over all codes, so that none goes unused."""
    train: TrainConfig = TrainConfig()
    """How long and how fast it trains: steps, batch size, learning rate and so on."""
