"""The flow recipe's part of a project file. Importing it imports no heavy library."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from ml.datasets.settings import DatasetSettings, Dropout, SplitSource
from ml.engine import Config, TrainConfig
from ml.reading.inputs import IMAGE_SUFFIXES

Sampler = Literal["euler", "dual_loop", "look_ahead"]


class ClassSource(SplitSource):
    digits: Literal[True] | None = None
    """scikit-learn's 1,797 handwritten digits."""

    suffixes: ClassVar[tuple[str, ...]] = (*IMAGE_SUFFIXES, ".npy")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.path is None) == (self.digits is None):
            raise ValueError("an entry has either a `path` or `digits: true`")
        return self

    def problem(self, files: Sequence[str]) -> str | None:
        if len({file.lower().endswith(".npy") for file in files}) > 1:
            return "has both images and arrays; a model learns one or the other"
        if not any("/" in file for file in files):
            return "has no folders; put each class's files in a folder that has its name"
        return None


class PictureSettings(DatasetSettings):
    size: PositiveInt | None = None
    """Images are scaled, and cropped to a square of this side: by default 32, and 8 for digits."""
    channels: Literal[1, 3] | None = None
    """By default 3, and 1 for digits."""


class TrainSettings(Config):
    patch: PositiveInt = 2
    width: Annotated[int, Field(ge=4, multiple_of=4)] = 96
    depth: PositiveInt = 3
    heads: PositiveInt = 4
    times: Literal["patch", "shared"] = "patch"
    class_dropout: Dropout = 0.1
    variance_weight: NonNegativeFloat = 0.01
    train: TrainConfig = TrainConfig(ema=0.999, weight_decay=0.0, clip=1.0)

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % self.heads:
            raise ValueError("`width` must be a multiple of `heads`")
        return self


class Sampling(Config):
    """What `predict` does by default."""

    sampler: Sampler = "euler"
    steps: PositiveInt = 20
    guidance: NonNegativeFloat = 1.5


class EvaluateSettings(Config):
    samples: Annotated[int, Field(ge=2)] = 500
    """For each sampler."""


class Domain(Config):
    """What the data decides about the network."""

    classes: tuple[str, ...]
    shape: tuple[int, int, int]
    """Channels, height and width."""
    is_latent: bool
