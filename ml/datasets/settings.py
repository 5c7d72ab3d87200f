"""What every recipe's sources and `dataset` step take. Importing it imports no heavy library."""

from __future__ import annotations

import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from ml.engine import Config, Source
from ml.reading.inputs import RECORD_SUFFIXES

CHECKS = ("rejected_share", "splits_filled", "splits_disjoint", "labels_agree")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}

Dropout = Annotated[float, Field(ge=0, lt=1)]


class DatasetSettings(Config):
    max_rejected: Annotated[float, Field(ge=0, le=1)] = 0.05
    """The step fails if a larger share of the records is set aside."""


class SplitSource(Source):
    split: Literal["train", "val", "test"] | None = None
    """By default a folder's name says it, or else it is carved by a hash."""


class RowSource(SplitSource):
    synthetic: PositiveInt | None = None

    suffixes: ClassVar[tuple[str, ...]] = RECORD_SUFFIXES

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.path is None) == (self.synthetic is None):
            raise ValueError("an entry has either a `path` or a count of `synthetic` rows")
        if self.synthetic and self.split:
            raise ValueError("`split` goes with `path`, not with `synthetic`")
        return self

    def split_of(self, file: str) -> str | None:
        """As in `test/a.csv`, `test.csv` or `test-00001-of-00004.parquet`, but not `test_tubes`."""
        *folders, name = file.lower().split("/")
        stem = re.sub(r"([-_](\d+|of))*\..*", "", name, count=1)
        named = (SPLIT_NAMES[part] for part in (*folders, stem) if part in SPLIT_NAMES)
        return self.split or next(named, None)
