"""The one table type: every reader makes it, every model predicts it, every exporter takes it.

A `Table` that exists is valid: its cells cover each slot of its grid exactly once.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ml.recipes.table.core.exports import text as as_text
from ml.recipes.table.core.exports import typed as as_typed
from ml.recipes.table.core.limits import MAX_SLOTS
from ml.recipes.table.core.tokens import TAGS, Marks, pair_tags

if TYPE_CHECKING:
    import pandas as pd
    from PIL import Image

    from ml.recipes.table.core.pictures import ImageLike

Box = tuple[float, float, float, float]
"""x0, y0, x1, y1 in pixels from the top left."""

LOOKS_LIKE_A_PAGE = "this looks like a page or running text"
"""How the warning begins that a model gives for an image of more than a table."""

_ADDED = {"parts", "html", "confidence", "use"}
_ADDED_TO_A_CELL = {"value", "doubt", "page"}


class InvalidTable(ValueError):
    """The cells do not make a table."""


@dataclass(frozen=True, slots=True)
class Word:
    text: str
    box: Box


@dataclass(frozen=True, slots=True)
class Cell:
    """One rectangle of grid slots, placed by its top left slot."""

    row: int
    column: int
    rowspan: int = 1
    colspan: int = 1
    text: str = ""
    """Literal text: a `<b>` in here is three characters, never a style."""
    marks: Marks = ()
    """Inline tags in order, each with the offset in `text` that it stands before."""
    box: Box | None = None
    """The cell's whole region."""
    text_box: Box | None = None
    """The box that hugs its text."""
    confidence: float | None = None
    """For a predicted cell, from 0 to 1: how sure the model is of its place and its text."""

    def __post_init__(self) -> None:
        if min(self.row, self.column) < 0 or min(self.rowspan, self.colspan) < 1:
            raise InvalidTable(f"{self._place} has a span below 1 or a negative position")
        for box in (self.box, self.text_box):
            if box is not None and not _is_box(box):
                raise InvalidTable(f"{self._place} has a box that is not x0, y0, x1, y1: {box}")
        if not self.text.isascii() and any("\ud800" <= char <= "\udfff" for char in self.text):
            raise InvalidTable(f"{self._place} has text that is not valid Unicode")
        if self.marks and not _well_nested(self.marks, len(self.text)):
            raise InvalidTable(f"{self._place} has inline tags that do not pair up")

    @property
    def _place(self) -> str:
        return f"the cell at row {self.row + 1}, column {self.column + 1}"

    @property
    def tokens(self) -> list[str]:
        """Characters, with each inline tag as one token."""
        tokens = list(self.text)
        for offset, tag in reversed(self.marks):
            tokens.insert(offset, tag)
        return tokens


@dataclass(frozen=True, slots=True)
class Table:
    """A grid of `rows` × `columns` slots; `cells` are in reading order."""

    rows: int
    columns: int
    cells: tuple[Cell, ...]
    header_rows: int = 0
    unplaced: tuple[Word, ...] = ()
    """Words that were given with the image, but lie in no cell."""
    warnings: tuple[str, ...] = ()
    """What the model knows to be wrong with it, such as being cut off at a length limit."""

    def __post_init__(self) -> None:
        if min(self.rows, self.columns) < 0 or self.rows * self.columns > MAX_SLOTS:
            raise InvalidTable(f"a grid has 0 to {MAX_SLOTS:,} slots, not {self._size}")
        if not 0 <= self.header_rows <= self.rows:
            raise InvalidTable(f"{self.header_rows} header rows do not fit in {self.rows} rows")
        cells = tuple(sorted(self.cells, key=lambda cell: (cell.row, cell.column)))
        object.__setattr__(self, "cells", cells)
        covered = bytearray(self.rows * self.columns)
        for cell in cells:
            if cell.row + cell.rowspan > self.rows or cell.column + cell.colspan > self.columns:
                raise InvalidTable(f"{cell._place} reaches outside the {self._size} grid")
            for row in range(cell.row, cell.row + cell.rowspan):
                start = row * self.columns + cell.column
                if any(covered[start : start + cell.colspan]):
                    raise InvalidTable(f"{cell._place} overlaps another cell")
                covered[start : start + cell.colspan] = b"\1" * cell.colspan
        if (gap := covered.find(0)) >= 0:
            row, column = divmod(gap, self.columns)
            raise InvalidTable(f"no cell covers row {row + 1}, column {column + 1}")

    @property
    def _size(self) -> str:
        return f"{self.rows} × {self.columns}"

    @property
    def has_spans(self) -> bool:
        return len(self.cells) < self.rows * self.columns

    def to_html(self) -> str:
        """One `<table>` element, with the header rows in `<thead>`."""
        return as_text.to_html(self)

    def to_markdown(self) -> str:
        return as_text.to_markdown(self)

    def to_csv(self, typed: bool = False) -> str:
        """A span's text is in its first slot. Text that would run as a formula gets a leading '."""
        return (as_typed if typed else as_text).to_csv(self)

    def to_xlsx(self, typed: bool = False) -> bytes:
        """A workbook with merged cells. Every value is text, or with `typed` a number if it can."""
        from ml.recipes.table.core.exports.workbook import to_xlsx

        return to_xlsx({"Table": self}, typed)

    def to_pandas(self, typed: bool = False) -> pd.DataFrame:
        """A frame of strings, with the header rows as its column names.

        With `typed`, columns of numbers are numeric, and each column has one name of its own.
        """
        return (as_typed if typed else as_text).to_frame(self)

    def draw(self, image: ImageLike) -> Image.Image:
        """The cells over the image that they were read from."""
        from ml.recipes.table.core.pictures import open_image, overlay

        return overlay(open_image(image), self)

    def to_json(self) -> str:
        cells = [{name: getattr(cell, name) for name in Cell.__slots__} for cell in self.cells]
        shape = {"rows": self.rows, "columns": self.columns, "header_rows": self.header_rows}
        unplaced = [{"text": word.text, "bbox": word.box} for word in self.unplaced]
        values = {**shape, "cells": cells, "unplaced": unplaced, "warnings": self.warnings}
        return json.dumps(values, ensure_ascii=False, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Table:
        """Also for the tables that `extract` and `review` write, less what those add."""
        fields = {name: own for name, own in json.loads(text).items() if name not in _ADDED}
        cells = tuple(
            Cell(**{name: _as_tuples(cell[name]) for name in cell.keys() - _ADDED_TO_A_CELL})
            for cell in fields.pop("cells")
        )
        unplaced = tuple(Word(w["text"], _as_tuples(w["bbox"])) for w in fields.pop("unplaced", ()))
        warnings = tuple(fields.pop("warnings", ()))
        return cls(cells=cells, unplaced=unplaced, warnings=warnings, **fields)


def enclose(boxes: Iterable[Box]) -> Box:
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return min(x0), min(y0), max(x1), max(y1)


def _is_box(box: Box) -> bool:
    return len(box) == 4 and math.isfinite(sum(box)) and box[0] <= box[2] and box[1] <= box[3]


def _well_nested(marks: Marks, length: int) -> bool:
    offsets = [0, *(offset for offset, _ in marks), length]
    tags = [tag for _, tag in marks]
    return offsets == sorted(offsets) and set(tags) <= set(TAGS) and list(pair_tags(tags)) == tags


def _as_tuples(value: Any) -> Any:
    return tuple(_as_tuples(item) for item in value) if isinstance(value, list) else value


def mean_confidence(table: Table) -> float:
    """Over its cells with text."""
    known = [cell.confidence or 0 for cell in table.cells if cell.text]
    return round(sum(known) / len(known), 4) if known else 0.0
