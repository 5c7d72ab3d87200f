"""The settings of the `unitable` steps. The defaults are the published `base` size."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from ml.engine import Config, TrainConfig

PATCH = 16
COORDINATES = 880
"""How many box tokens there are, as published."""
TOKENS = "tokens.json"

Side = Annotated[int, Field(ge=2 * PATCH, lt=COORDINATES, multiple_of=PATCH)]
Dropout = Annotated[float, Field(ge=0, lt=1)]


class EncoderSettings(Config):
    stem: Literal["linear", "conv", "resnet18"] = "linear"
    width: Annotated[int, Field(ge=8, multiple_of=4)] = 512
    heads: PositiveInt = 8
    depth: PositiveInt = 4

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} cannot be shared among {self.heads} heads")
        return self


class BeitSettings(Config):
    crop: Side = 448
    masked: Annotated[float, Field(gt=0, lt=1)] = 300 / 784
    min_block: PositiveInt = 16
    """The fewest patches in a masked rectangle."""
    encoder: EncoderSettings = EncoderSettings()
    dropout: Dropout = 0.2
    train: TrainConfig = TrainConfig()


class SequenceSettings(Config):
    image: tuple[Side, Side] = (448, 448)
    """The height and width that each image is stretched to."""
    encoder: EncoderSettings = EncoderSettings()
    decoder_depth: PositiveInt = 4
    max_tokens: Annotated[int, Field(ge=4)] = 512
    dropout: Dropout = 0.2
    train: TrainConfig = TrainConfig()


class BboxSettings(SequenceSettings):
    max_tokens: Annotated[int, Field(ge=4)] = 1024


class CellSettings(SequenceSettings):
    image: tuple[Side, Side] = (112, 448)
    max_tokens: Annotated[int, Field(ge=4)] = 200
    max_cells: PositiveInt = 2_000_000
    """The most cells that are cut out for training, which bounds its time and disk space."""


PARTS: dict[str, type[SequenceSettings]] = {
    "structure": SequenceSettings,
    "bbox": BboxSettings,
    "cell": CellSettings,
}
