"""Cells, and the grid that they cover exactly once: what a `Table` is, less its exports."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from ml.tables.amounts import Mark
from ml.tables.boxes import Box, enclose, middle, rounded
from ml.tables.limits import MAX_SLOTS
from ml.tables.tokens import TAGS, Marks, pair_tags
from ml.tables.warnings import TableWarning

DateOrder = Literal["day", "month"]
"""What comes first in a date like 03/04/2026."""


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
    is_bold: bool = field(default=False, compare=False, repr=False, kw_only=True)
    """As a PDF's fonts say. It hints at a row's role, and is no part of the text."""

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

    def __hash__(self) -> int:
        return hash((self.row, self.column, self.text))  # quicker than of all its fields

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
class Part:
    """As much of a table as is on one page of a document."""

    page: int
    """From 1."""
    box: Box
    """In the page as displayed, from its top left: points for a PDF, and pixels for an image."""
    first_row: int = 0


@dataclass(frozen=True, slots=True)
class CellGrid:
    rows: int
    columns: int
    cells: tuple[Cell, ...]
    header_rows: int = 0
    unplaced: tuple[Word, ...] = ()
    """Words that were given with the image, but lie in no cell."""
    warnings: tuple[TableWarning, ...] = ()
    """What the model knows to be wrong with it, such as being cut off at a length limit."""
    parts: tuple[Part, ...] = ()
    """Where a document has it. Its cells' boxes are then in their pages too."""
    usual_mark: Mark = field(default=".", repr=False, kw_only=True)
    """The decimal mark of its document."""
    usual_order: DateOrder | None = field(default=None, repr=False, kw_only=True)
    title: str | None = None
    section: str | None = None
    """The nearest heading above it."""
    unit: str | None = None
    """Such as "in thousands of euros". Values are never multiplied by it."""
    notes: tuple[str, ...] = ()
    grid_confidence: float = field(default=1.0, repr=False, kw_only=True)
    """That its extent and all its lines are right, where the layout network has given them."""
    _meaning: Any = field(default=None, init=False, compare=False, repr=False)
    """Kept for `interpret`."""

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

    @property
    def confidence(self) -> float:
        """In a document, the chance that all of it is right. Else the mean over its cells."""
        if not self.parts:
            return mean_confidence(self)
        known = (cell.confidence or 0 for cell in self.cells if cell.text)
        return round(min(self.grid_confidence, min(known, default=0.0)), 4)

    def page_of(self, cell: Cell) -> int:
        return next(part.page for part in reversed(self.parts) if part.first_row <= cell.row)

    def to_json(self) -> str:
        names = [name for name in Cell.__slots__ if name != "is_bold"]
        cells = [{name: getattr(cell, name) for name in names} for cell in self.cells]
        shape = {"rows": self.rows, "columns": self.columns, "header_rows": self.header_rows}
        unplaced = [{"text": word.text, "bbox": word.box} for word in self.unplaced]
        values = {**shape, "cells": cells, "unplaced": unplaced, "warnings": self.warnings}
        return json.dumps(values, ensure_ascii=False, separators=(",", ":"))


def mean_confidence(table: CellGrid) -> float:
    known = [cell.confidence or 0 for cell in table.cells if cell.text]
    return round(sum(known) / len(known), 4) if known else 0.0


def box_of(table: CellGrid) -> Box:
    return enclose(box for cell in table.cells if (box := cell.box or cell.text_box))


def quarters_of(table: CellGrid) -> int:
    """How far to turn its image against the clock for its first cell to be at the top left."""
    on_first_page = table.parts[1].first_row if len(table.parts) > 1 else table.rows
    boxes = [cell.box for cell in table.cells if cell.box and cell.row < on_first_page]
    if on_first_page < 2 or table.columns < 2 or not boxes:
        return 0
    (x0, y0), (x1, y1) = middle(boxes[0]), middle(boxes[-1])
    if y1 >= y0:
        return 0 if x1 >= x0 else 1
    return 3 if x1 >= x0 else 2


AnyGrid = TypeVar("AnyGrid", bound=CellGrid)


def with_boxes_moved(table: AnyGrid, move: Callable[[Box], Box]) -> AnyGrid:
    def placed(box: Box | None) -> Box | None:
        return box and rounded(move(box))

    cells = (replace(c, box=placed(c.box), text_box=placed(c.text_box)) for c in table.cells)
    return replace(table, cells=tuple(cells))


def _is_box(box: Box) -> bool:
    return len(box) == 4 and math.isfinite(sum(box)) and box[0] <= box[2] and box[1] <= box[3]


def _well_nested(marks: Marks, length: int) -> bool:
    offsets = [0, *(offset for offset, _ in marks), length]
    tags = [tag for _, tag in marks]
    return offsets == sorted(offsets) and set(tags) <= set(TAGS) and list(pair_tags(tags)) == tags
