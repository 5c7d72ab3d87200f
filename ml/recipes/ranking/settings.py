"""The ranking recipe's part of a project file. Importing it imports no heavy library."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ml.datasets.settings import Dropout, GroupedSettings
from ml.engine import Config, TrainConfig

FEATURES = "features.json"
Rate = Annotated[float, Field(gt=0, le=1)]


_BUILT_IN = {
    "labels": ("clicked", "replied"),
    "continuous": ("age_hours", "followers"),
    "binary": ("has_picture",),
    "categorical": ("topic", "interest"),
    "vectors": ("taste",),
}


class Columns(GroupedSettings):
    labels: tuple[str, ...] = ()
    """The columns to predict, such as `clicked`. Each holds 0 or 1."""
    continuous: tuple[str, ...] = ()
    """The feature columns that hold a number, such as a price."""
    binary: tuple[str, ...] = ()
    """The feature columns that hold 0 or 1."""
    categorical: tuple[str, ...] = ()
    """The feature columns that hold a name or an id, such as a country."""
    vectors: tuple[str, ...] = ()
    """The feature columns that hold a list of numbers, of one length in every row."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a file whose numbers do not show it, as `1,200` alone does not."""
    sampled: dict[str, PositiveFloat] = Field(default_factory=dict)
    """For a label whose rows were thinned: the share of 0s kept, divided by that of 1s kept."""
    group: str | None = None
    """A column, such as a request's id. Rows that agree are ranked together: `ndcg` and `mrr`."""

    @property
    def features(self) -> tuple[str, ...]:
        return self.continuous + self.binary + self.categorical + self.vectors

    @property
    def unit_columns(self) -> tuple[str, ...]:
        """Rows that agree in these share a split."""
        return self.group_columns or ((self.group,) if self.group else ())

    @property
    def required(self) -> list[str]:
        names = [*self.labels, *self.features, *self.group_columns, self.id, self.group]
        return list(dict.fromkeys(filter(None, names)))

    @property
    def numbers(self) -> dict[str, str | None]:
        return dict.fromkeys(self.continuous, self.decimal)

    @model_validator(mode="after")
    def _make_a_task(self) -> Self:
        if bool(self.labels) != bool(self.features):
            raise ValueError("name both `labels` and some features, such as `continuous`")
        if twice := [name for name, n in Counter(self.labels + self.features).items() if n > 1]:
            raise ValueError(f"the column '{twice[0]}' is named twice")
        if len(set(map(tower_name, self.labels))) < len(self.labels):
            raise ValueError("two labels differ only in their punctuation; rename one")
        if self.group in self.labels:
            raise ValueError(f"`group` cannot name the label '{self.group}'")
        self.refuse_split_by(*self.labels)
        return self

    def others(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name not in self.labels + self.features]

    def or_built_in(self) -> Columns:
        return self if self.labels else self.model_copy(update=_BUILT_IN)


class VocabSettings(Config):
    min_count: PositiveInt = 2
    """The fewest training rows in which a category must be, to get its own embedding."""
    max_categories: PositiveInt = 100_000
    """The most categories kept for each column. Rarer ones count as never seen."""
    ramps: NonNegativeInt = 8
    """The number of ranges that each continuous column is also parted into, by quantiles."""


class Task(Config):
    positive_weight: PositiveFloat = 1.0
    """How many times as much a row with the label 1 counts in the loss."""
    keep_negatives: Rate = 1.0
    """The share of the rows with the label 0 that this label is trained on."""
    keep_positives: Rate = 1.0
    """The share of the rows with the label 1 that this label is trained on."""


class TrainSettings(Config):
    embedding: PositiveInt = 8
    """The number of features that stand for each category."""
    arrangement: Literal["parallel", "serial"] = "parallel"
    """Whether the mask blocks stand side by side, or each feeds the next."""
    blocks: PositiveInt = 4
    """The number of mask blocks."""
    block_width: PositiveInt = 128
    """The number of features that each block gives."""
    mask_width: PositiveInt = 64
    """The number of features inside the layer that computes a block's mask."""
    hidden: PositiveInt = 128
    """The number of features that all labels share, after the blocks."""
    tower: tuple[PositiveInt, ...] = (32,)
    """The number of features in each of the layers that a label has to itself."""
    dropout: Dropout = 0.05
    """The share of values, from 0 to below 1, that training zeroes against overfitting."""
    tasks: dict[str, Task] = Field(default_factory=dict)
    """Weights and down-sampling for single labels, as in `{replied: {keep_negatives: 0.25}}`."""
    warm_lr_ratio: Rate = 0.3
    """The share of `train.lr` at which it goes on from the model of `options.init_from`."""
    train: TrainConfig = TrainConfig()
    """How long and how fast it trains: steps, batch size, learning rate and so on."""


class ScoreSettings(Config):
    weights: dict[str, float] = Field(default_factory=dict)
    """The factor of each label's probability in the score. A label that is left out has 1."""


class EvaluateSettings(Config):
    max_rows: PositiveInt = 200_000
    """The most test rows that are scored. They are chosen by a hash, in whole groups."""


def tower_name(label: str) -> str:
    return "tower_" + re.sub(r"\W", "_", label)
