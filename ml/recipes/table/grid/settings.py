"""The settings of the `grid` steps, and of `align`. Importing it imports no heavy library."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field, PositiveInt

from ml.engine import Config, TrainConfig
from ml.recipes.table.pretraining.settings import CropSide


class EncoderSettings(Config):
    width: PositiveInt = 32
    depth: PositiveInt = 4
    hidden: PositiveInt = 48
    """Of the LSTMs that read along the rows and along the columns."""


class BeitSettings(Config):
    crop: CropSide = 128
    """The most that it sees of an image's height; of its width it sees twice that."""
    masked: Annotated[float, Field(gt=0, lt=1)] = 0.35
    encoder: EncoderSettings = EncoderSettings()
    train: TrainConfig = TrainConfig()


class StructureSettings(Config):
    encoder: EncoderSettings = EncoderSettings()
    hidden: PositiveInt = 48
    train: TrainConfig = TrainConfig()


class AlignSettings(StructureSettings):
    min_boxed: PositiveInt = 600
    """With fewer boxed tables than this, the aligner gets synthetic ones to make up the number."""


class CellSettings(Config):
    width: Annotated[int, Field(ge=4)] = 96
    max_cells: PositiveInt = 200_000
    """The most cells that are cut out for training, which bounds its time and disk space."""
    train: TrainConfig = TrainConfig()
