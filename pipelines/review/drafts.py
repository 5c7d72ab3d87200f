"""A page as the browser holds it: tables, each with the places of its lines and its cells."""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations, pairwise
from statistics import median
from typing import Annotated, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ml.reading.parsing import BadRecord
from ml.tables.boxes import Box, area, common, scaled, turned, turned_back
from ml.tables.cells import Cell, quarters_of, with_boxes_moved
from ml.tables.interpret.meaning import interpret
from ml.tables.limits import MAX_CELL_CHARACTERS
from ml.tables.pixels.grid_lines import with_cell_boxes
from ml.tables.table import Table

Size = tuple[PositiveInt, PositiveInt]
_Lines = Annotated[list[float], Field(min_length=2)]
_OF_A_CELL = ("row", "column", "rowspan", "colspan", "text", "marks", "confidence", "is_bold")
_LEAST_GAP = 0.5  # pixels between two lines
_SHARED = 0.5  # of the smaller of two tables


class _Fields(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class DraftCell(_Fields):
    row: NonNegativeInt
    column: NonNegativeInt
    rowspan: PositiveInt
    colspan: PositiveInt
    text: Annotated[str, Field(max_length=MAX_CELL_CHARACTERS)]
    marks: tuple[tuple[NonNegativeInt, str], ...] = ()
    confidence: float | None = None
    doubt: str | None = None
    typed: bool = False
    """A person stands for its text, so no reading replaces that."""
    stale: bool = False
    """Its ink has changed, and is still to be read."""
    is_bold: bool = False


class Draft(_Fields):
    """One that exists is a valid table."""

    quarters: Annotated[int, Field(ge=0, le=3)] = 0
    """How far to turn the picture against the clock for it to be upright. Its lines are in that."""
    xs: _Lines
    ys: _Lines
    header_rows: NonNegativeInt
    cells: list[DraftCell]
    warnings: list[str] = []
    rejected: bool = False
    """It is no table, but can be brought back."""

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        if any(a >= b for lines in (self.xs, self.ys) for a, b in pairwise(lines)):
            raise ValueError("two of its lines cross or lie on each other")
        self.as_table()
        return self

    def as_table(self) -> Table:
        cells = tuple(Cell(**{name: getattr(c, name) for name in _OF_A_CELL}) for c in self.cells)
        table = Table(len(self.ys) - 1, len(self.xs) - 1, cells, self.header_rows)
        return with_cell_boxes(table, np.array(self.ys), np.array(self.xs))

    def box_in(self, size: Size) -> Box:
        """In the picture as it is, which has that size."""
        return turned_back((self.xs[0], self.ys[0], self.xs[-1], self.ys[-1]), size, self.quarters)


class Sheet(_Fields):
    """A page's picture, and what lies on it."""

    name: str
    """Of its file."""
    size: Size
    scale: PositiveFloat
    """The picture's pixels to a unit of the page."""
    tables: list[Draft]

    @property
    def kept(self) -> list[Draft]:
        """From the top of the page."""
        tables = (table for table in self.tables if not table.rejected)
        return sorted(tables, key=lambda table: table.box_in(self.size)[1::-1])

    def on_page(self, draft: Draft, box: Box) -> Box:
        """From among a draft's lines to the page's unit."""
        return scaled(turned_back(box, self.size, draft.quarters), 1 / self.scale)

    def says_the_same(self, other: "Sheet") -> bool:
        def said(sheet: Sheet) -> list[object]:
            return [(table.quarters, without_doubts(table.as_table())) for table in sheet.kept]

        return said(self) == said(other)

    def require_sound(self) -> None:
        """Raises `BadRecord` for what a draft may be, and a label may not."""
        boxes = {n: t.box_in(self.size) for n, t in enumerate(self.tables, 1) if not t.rejected}
        for number, box in boxes.items():
            cells = self.tables[number - 1].cells
            if not any(cell.text.strip() for cell in cells):
                raise BadRecord(f"table {number} has no text. If it is no table, reject it")
            if any(cell.stale for cell in cells):
                raise BadRecord(f"some cells of table {number} are still being read")
            if area(common(box, (0, 0, *self.size))) < 0.9 * area(box):
                raise BadRecord(f"table {number} reaches outside the page")
        for (first, one), (second, other) in combinations(boxes.items(), 2):
            if area(common(one, other)) > _SHARED * min(area(one), area(other)):
                raise BadRecord(f"tables {first} and {second} lie on each other. Reject one")


def doubts_of(table: Table) -> dict[Cell, str]:
    """Not whether a date's day or month comes first, which no correction of its text settles."""
    return interpret(replace(table, usual_order=table.usual_order or "day")).doubts


def without_doubts(table: Table) -> Table:
    return replace(table, cells=tuple(replace(cell, confidence=None) for cell in table.cells))


def draft_of_prediction(table: Table, size: Size) -> Draft:
    """Its boxes are in a picture of that size."""
    quarters = quarters_of(table)
    table = with_boxes_moved(table, lambda box: turned(box, size, quarters))
    doubts = doubts_of(table)
    return _draft(table, quarters, [cell_of(cell, doubt=doubts.get(cell)) for cell in table.cells])


def draft_of_label(table: Table, quarters: int) -> Draft:
    return _draft(table, quarters, [cell_of(cell, typed=True) for cell in table.cells])


def cell_of(cell: Cell, doubt: str | None = None, typed: bool = False) -> DraftCell:
    return DraftCell(**{name: getattr(cell, name) for name in _OF_A_CELL}, doubt=doubt, typed=typed)


def _draft(table: Table, quarters: int, cells: list[DraftCell]) -> Draft:
    return Draft(
        quarters=quarters,
        xs=_lines(table, 0),
        ys=_lines(table, 1),
        header_rows=table.header_rows,
        cells=cells,
        warnings=list(map(str, table.warnings)),
    )


def _lines(table: Table, along: int) -> list[float]:
    """One on which no cell has an edge lies between its neighbours."""
    edges = defaultdict(list)
    for cell in table.cells:
        start, span = (cell.row, cell.rowspan) if along else (cell.column, cell.colspan)
        if box := cell.box or cell.text_box:
            edges[start].append(box[along])
            edges[start + span].append(box[along + 2])
    if not edges:
        raise BadRecord("its cells have no boxes")
    known = sorted(edges)
    count = (table.rows if along else table.columns) + 1
    lines = np.interp(range(count), known, [median(edges[line]) for line in known])
    gaps = _LEAST_GAP * np.arange(count)
    return (np.maximum.accumulate(lines - gaps) + gaps).round(2).tolist()
