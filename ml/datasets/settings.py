"""What every recipe's sources and `dataset` step take. Importing it imports no heavy library."""

from __future__ import annotations

import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from ml.engine import Config, Source
from ml.reading.inputs import RECORD_SUFFIXES

CHECKS = ("rejected_share", "splits_filled", "splits_disjoint", "labels_agree")
_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}

Dropout = Annotated[float, Field(ge=0, lt=1)]


def split_named(*names: str) -> str | None:
    """The split that the first such name stands for. Each layout says which of its names count."""
    splits = (_SPLIT_NAMES.get(name.lower()) for name in names)
    return next(filter(None, splits), None)


def split_of_file(file: str) -> str | None:
    """As in `test/a.csv`, `test.csv` or `test-00001-of-00004.parquet`, but not `test_tubes`."""
    *folders, name = file.lower().split("/")
    return split_named(*folders, re.sub(r"([-_](\d+|of))*\..*", "", name, count=1))


class DatasetSettings(Config):
    max_rejected: Annotated[float, Field(ge=0, le=1)] = 0.05
    """The share of the records, from 0 to 1, that may be set aside before the step fails."""


class GroupedSettings(DatasetSettings):
    split_by: str | tuple[str, ...] | None = None
    """A column, such as a user or a date, or a list of them. Rows that agree share a split."""
    id: str | None = None
    """A column. A later record with the same value in it replaces the earlier one."""
    test_days: PositiveInt | None = None
    """The newest this many days are the test set, and nothing trains on them."""

    @property
    def _counts_days(self) -> bool:
        return self.test_days is not None

    @property
    def id_columns(self) -> tuple[str, ...]:
        return (self.id,) if self.id else ()

    @property
    def group_columns(self) -> tuple[str, ...]:
        return (self.split_by,) if isinstance(self.split_by, str) else self.split_by or ()

    def refuse_split_by(self, *labels: str) -> None:
        if self.id in labels:
            raise ValueError(f"`id` cannot name the label '{self.id}'")
        if named := [label for label in labels if label in self.group_columns]:
            raise ValueError(
                f"`split_by` cannot name the label '{named[0]}', or a split would lack some of "
                "its values"
            )


class SplitSource(Source):
    split: Literal["train", "val", "test"] | None = None
    """The split of all its samples. By default a name says it, or it is carved by a hash."""


class RowSource(SplitSource):
    synthetic: PositiveInt | None = None
    """How many rows of the recipe's built-in data to use, in place of a `path`."""

    suffixes: ClassVar[tuple[str, ...]] = RECORD_SUFFIXES

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.path is None and self.sql is None) == (self.synthetic is None):
            raise ValueError("an entry has either a `path`, `sql` or a count of `synthetic` rows")
        if self.synthetic and self.split:
            raise ValueError("`split` goes with `path`, not with `synthetic`")
        return self

    def split_of(self, file: str) -> str | None:
        return self.split or split_of_file(file)
