"""The settings of the `grid` steps. Importing it imports no heavy library."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from ml.engine import Config, TrainConfig
from ml.recipes.table.pretraining.settings import CropSide


class EncoderSettings(Config):
    width: PositiveInt = 32
    """The number of channels in each convolution."""
    depth: PositiveInt = 4
    """The number of convolution layers."""
    hidden: PositiveInt = 48
    """The number of features in the LSTMs that read along the rows and along the columns."""
    coarse_width: PositiveInt | None = None
    """The number of channels in a further stage at half the resolution. By default it has none."""
    coarse_depth: PositiveInt | None = None
    """The number of convolution layers in that stage: by default 4."""


class BeitSettings(Config):
    crop: CropSide = 128
    """The height, in pixels, of the part of an image that it sees. The width is twice that."""
    masked: Annotated[float, Field(gt=0, lt=1)] = 0.35
    """The share of an image's patches, between 0 and 1, that is hidden for it to guess."""
    masks: Literal["blocks", "bands"] | None = None
    """What is hidden: by default rectangles, or with `bands` whole rows and columns of patches."""
    encoder: EncoderSettings = EncoderSettings()
    """The size of the image encoder. `structure.encoder` must be the same."""
    train: TrainConfig = TrainConfig()
    """How long and how fast it trains: steps, batch size, learning rate and so on."""


class PartTraining(TrainConfig):
    lr: PositiveFloat | None = 1e-3  # type: ignore[assignment]
    """The learning rate after the warm-up. Unset, it and the length suit the number of labels."""


class StructureSettings(Config):
    encoder: EncoderSettings = EncoderSettings()
    """The size of the image encoder."""
    hidden: PositiveInt = 48
    """The number of features for each slot of the grid, when slots are merged into cells."""
    depth: PositiveInt | None = None
    """Layers over the grid's slots, which also review its lines. Unset, two layers only merge."""
    train: PartTraining = PartTraining()
    """How long and how fast it trains: steps, batch size, learning rate and so on."""


class CellSettings(Config):
    width: Annotated[int, Field(ge=4)] = 96
    """The number of channels in the network that reads text."""
    depth: PositiveInt | None = None
    """The number of layers along the text. Unset, it is a smaller and weaker reader."""
    drawn: PositiveInt | None = None
    """How many lines of text are drawn to train on beside the cells, in many fonts and sizes."""
    fonts: tuple[str, ...] | None = None
    """More fonts for those lines: installed ones, by a pattern for each family's file names."""
    max_cells: PositiveInt = 200_000
    """The most cells that are cut out for training, which bounds its time and disk space."""
    train: PartTraining = PartTraining()
    """How long and how fast it trains: steps, batch size, learning rate and so on."""
