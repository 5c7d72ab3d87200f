"""The ranking recipe's part of a project file. Importing it imports no heavy library."""

from __future__ import annotations

import re
from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ml.datasets.settings import DatasetSettings, Dropout
from ml.engine import Config, TrainConfig

Rate = Annotated[float, Field(gt=0, le=1)]


class Columns(DatasetSettings):
    labels: tuple[str, ...] = ()
    """One column of 0 and 1 for each task."""
    continuous: tuple[str, ...] = ()
    binary: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    vectors: tuple[str, ...] = ()
    decimal: Literal[".", ","] | None = None
    sampled: dict[str, PositiveFloat] = Field(default_factory=dict)
    """For files that are down-sampled already: the keep rate of negatives ÷ that of positives."""

    @property
    def features(self) -> tuple[str, ...]:
        return self.continuous + self.binary + self.categorical + self.vectors

    @model_validator(mode="after")
    def _make_a_task(self) -> Self:
        if bool(self.labels) != bool(self.features):
            raise ValueError("name both `labels` and some features, such as `continuous`")
        if twice := [name for name, n in Counter(self.labels + self.features).items() if n > 1]:
            raise ValueError(f"the column '{twice[0]}' is named twice")
        if len(set(map(tower_name, self.labels))) < len(self.labels):
            raise ValueError("two labels differ only in their punctuation; rename one")
        return self

    def or_built_in(self) -> Columns:
        return self if self.labels else self.model_copy(update=_BUILT_IN)


_BUILT_IN = {
    "labels": ("clicked", "replied"),
    "continuous": ("age_hours", "followers"),
    "binary": ("has_picture",),
    "categorical": ("topic", "interest"),
    "vectors": ("taste",),
}


class VocabSettings(Config):
    min_count: PositiveInt = 2
    max_categories: PositiveInt = 100_000
    """For each feature. Rarer categories share one embedding with those that were never seen."""
    ramps: NonNegativeInt = 8
    """Each continuous feature also goes in as so many ramps, between quantiles of its values."""


class Task(Config):
    positive_weight: PositiveFloat = 1.0
    keep_negatives: Rate = 1.0
    keep_positives: Rate = 1.0


class TrainSettings(Config):
    embedding: PositiveInt = 8
    arrangement: Literal["parallel", "serial"] = "parallel"
    blocks: PositiveInt = 4
    block_width: PositiveInt = 128
    mask_width: PositiveInt = 64
    hidden: PositiveInt = 128
    tower: tuple[PositiveInt, ...] = (32,)
    dropout: Dropout = 0.05
    tasks: dict[str, Task] = Field(default_factory=dict)
    train: TrainConfig = TrainConfig()


class ScoreSettings(Config):
    weights: dict[str, float] = Field(default_factory=dict)
    """Of each label's probability in the score. A label that is left out has 1."""


def tower_name(label: str) -> str:
    return "tower_" + re.sub(r"\W", "_", label)
