"""The settings of the `unitable` steps. The defaults are the published `base` size."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from ml.datasets.settings import Dropout
from ml.engine import Config, TrainConfig

PATCH = 16
COORDINATES = 880
"""How many box tokens there are, as published."""
TOKENS = "tokens.json"

Side = Annotated[int, Field(ge=2 * PATCH, lt=COORDINATES, multiple_of=PATCH)]


class EncoderSettings(Config):
    stem: Literal["linear", "conv", "resnet18"] = "linear"
    """What turns pixels into patches: one linear layer, four convolutions, or a ResNet-18."""
    width: Annotated[int, Field(ge=8, multiple_of=4)] = 512
    """The number of features for each patch and each token."""
    heads: PositiveInt = 8
    """The number of attention heads in each layer. It must divide `width`."""
    depth: PositiveInt = 4
    """The number of transformer layers in the encoder."""

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} cannot be shared among {self.heads} heads")
        return self


class BeitSettings(Config):
    crop: Side = 448
    """The side, in pixels, of the square that each image is stretched to."""
    masked: Annotated[float, Field(gt=0, lt=1)] = 300 / 784
    """The share of an image's patches, between 0 and 1, that is hidden for it to guess."""
    min_block: PositiveInt = 16
    """The fewest patches in a masked rectangle."""
    encoder: EncoderSettings = EncoderSettings()
    """The size of the image encoder. The later steps' `encoder` must be the same."""
    dropout: Dropout = 0.2
    """The share of values, from 0 to below 1, that training zeroes against overfitting."""
    train: TrainConfig = TrainConfig()
    """How long and how fast it trains: steps, batch size, learning rate and so on."""


class SequenceSettings(Config):
    image: tuple[Side, Side] = (448, 448)
    """The height and width, in pixels, that each image is stretched to."""
    encoder: EncoderSettings = EncoderSettings()
    """The size of the image encoder. The decoder takes its `width` and `heads` too."""
    decoder_depth: PositiveInt = 4
    """The number of transformer layers in the decoder."""
    max_tokens: Annotated[int, Field(ge=4)] = 512
    """The most tokens in a table's structure. A longer label is not trained on."""
    dropout: Dropout = 0.2
    """The share of values, from 0 to below 1, that training zeroes against overfitting."""
    train: TrainConfig = TrainConfig()
    """How long and how fast it trains: steps, batch size, learning rate and so on."""


class BboxSettings(SequenceSettings):
    max_tokens: Annotated[int, Field(ge=4)] = 1024
    """The most tokens in a table's boxes, four to a box. A longer label is not trained on."""


class CellSettings(SequenceSettings):
    image: tuple[Side, Side] = (112, 448)
    """The height and width, in pixels, that each cell's image is stretched to."""
    max_tokens: Annotated[int, Field(ge=4)] = 200
    """The most tokens in a cell's text. A longer label is not trained on."""
    max_cells: PositiveInt = 2_000_000
    """The most cells that are cut out for training, which bounds its time and disk space."""


PARTS: dict[str, type[SequenceSettings]] = {
    "structure": SequenceSettings,
    "bbox": BboxSettings,
    "cell": CellSettings,
}
