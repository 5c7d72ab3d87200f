"""The entries under `sources`. Importing them imports no heavy library."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import ClassVar, Literal, Self

from pydantic import PositiveInt, model_validator

from ml.engine import Source
from ml.reading.inputs import IMAGE_SUFFIXES

LABEL_SUFFIXES = {
    "pubtables1m": (".xml",),
    # These three share a reader, which tells their records apart.
    "pubtabnet": (".jsonl",),
    "synthtabnet": (".jsonl",),
    "fintabnet": (".jsonl",),
    "ppocrlabel": ("gt.txt", "train.txt", "val.txt", "test.txt"),
    "otsl": (".parquet",),
    # The last three only to say that they cannot be read.
    "pairs": (".html", ".htm", ".xlsx", ".xlsm", ".csv", ".tsv", ".json", ".xls", ".xlsb", ".ods"),
}
_HOLD_IMAGES = (*IMAGE_SUFFIXES, ".pdf", ".parquet")


Format = Literal[
    "pubtables1m", "pubtabnet", "synthtabnet", "fintabnet", "ppocrlabel", "otsl", "pairs"
]


class TableSource(Source):
    format: Format | None = None
    """Read only this format's labels. By default each file is read as what its name says."""
    limit: PositiveInt | None = None
    """Use at most this many tables, chosen by a hash of their names."""
    decimal: Literal[".", ","] | None = None
    """The decimal separator that the images show, which an XLSX file does not store."""
    synthetic: PositiveInt | None = None
    """How many tables to generate, in place of a `path`."""
    simple: Literal[True] | None = None
    """Small, clean synthetic tables, in place of realistic ones."""

    suffixes: ClassVar[tuple[str, ...]] = tuple(
        dict.fromkeys(chain(_HOLD_IMAGES, *LABEL_SUFFIXES.values()))
    )

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.path is None) == (self.synthetic is None):
            raise ValueError("an entry has either a `path` or a count of `synthetic` tables")
        if self.synthetic and (self.format or self.limit or self.decimal):
            raise ValueError("`format`, `limit` and `decimal` go with `path`, not with `synthetic`")
        if self.simple and not self.synthetic:
            raise ValueError("`simple` goes with `synthetic`")
        return self

    def format_of(self, file: str) -> str | None:
        """The format that this file is a label in, if any."""
        name = file.lower()
        kinds = [self.format] if self.format else list(LABEL_SUFFIXES)
        if name.endswith("_words.json"):
            return None
        return next((kind for kind in kinds if name.endswith(LABEL_SUFFIXES[kind])), None)

    def problem(self, files: Sequence[str]) -> str | None:
        if not any(map(self.format_of, files)):
            if self.format:
                return f"has no {self.format} labels: no {', '.join(LABEL_SUFFIXES[self.format])}"
            return (
                "has no labels: no .html, .xlsx, .csv, .json, .xml, .jsonl, .parquet or gt.txt "
                "files. Images without labels go under sources.images"
            )
        if not any(file.lower().endswith(_HOLD_IMAGES) for file in files):
            return "has no images; name the folder that holds both the labels and the images"
        return None


class ImageSource(Source):
    limit: PositiveInt | None = None
    """Use at most this many images, chosen by a hash of their names."""

    suffixes: ClassVar[tuple[str, ...]] = (*IMAGE_SUFFIXES, ".pdf")


class DocumentSource(Source):
    path: str
    """A folder of tagged PDFs, or of DOCX, PPTX, XLSX and HTML files, or an address like s3://…."""

    suffixes: ClassVar[tuple[str, ...]] = (".pdf", ".docx", ".pptx", ".xlsx", ".html", ".htm")
    _is_optional: ClassVar[bool] = True


class PageSource(Source):
    synthetic: PositiveInt | None = None
    """How many pages to generate, in place of a `path`."""

    suffixes: ClassVar[tuple[str, ...]] = (*IMAGE_SUFFIXES, ".json")
    _is_optional: ClassVar[bool] = True

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.path is None) == (self.synthetic is None):
            raise ValueError("an entry has either a `path` or a count of `synthetic` pages")
        return self

    def problem(self, files: Sequence[str]) -> str | None:
        is_label = [file.lower().endswith(".json") for file in files]
        if not any(is_label):
            return "has no .json file with COCO boxes. Pages without boxes go under sources.images"
        if all(is_label):
            return "has no images; name the folder that holds both the boxes and the pages"
        return None
