"""A table as the page holds it: the places of its lines, and its cells between them."""

from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from ml.tables.boxes import Box, moved
from ml.tables.cells import Cell, with_boxes_moved
from ml.tables.interpret.meaning import interpret
from ml.tables.limits import MAX_CELL_CHARACTERS
from ml.tables.pixels.grid_lines import NoGrid, grid_axes, visible_grid, with_cell_boxes
from ml.tables.table import Table

_Lines = Annotated[list[float], Field(min_length=2)]


class _Cell(BaseModel):
    row: NonNegativeInt
    column: NonNegativeInt
    rowspan: PositiveInt
    colspan: PositiveInt
    text: Annotated[str, Field(max_length=MAX_CELL_CHARACTERS)]
    marks: tuple[tuple[NonNegativeInt, str], ...] = ()


class Draft(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    xs: _Lines
    ys: _Lines
    header_rows: NonNegativeInt
    cells: list[_Cell]

    @model_validator(mode="after")
    def _has_its_lines_in_order(self) -> Self:
        if any(a >= b for lines in (self.xs, self.ys) for a, b in pairwise(lines)):
            raise ValueError("two of its lines cross or lie on each other")
        return self

    @property
    def box(self) -> Box:
        return self.xs[0], self.ys[0], self.xs[-1], self.ys[-1]

    def as_table(self) -> Table:
        """Raises `InvalidTable`."""
        cells = tuple(Cell(**dict(cell)) for cell in self.cells)
        table = Table(len(self.ys) - 1, len(self.xs) - 1, cells, self.header_rows)
        return with_cell_boxes(table, np.array(self.ys), np.array(self.xs))


def draft_of(table: Table, box: Box) -> dict[str, Any]:
    """For a predicted table that was read in this box."""
    warnings = table.warnings
    table = visible_grid(table) if table.cells else Table(1, 1, (Cell(0, 0),))
    left, top, right, bottom = (round(edge) for edge in box)
    width, height = right - left, bottom - top
    try:
        inner = with_boxes_moved(table, lambda own: moved(own, -left, -top))
        ys, xs = (axis.lines for axis in grid_axes(inner, width, height))
    except NoGrid:
        ys, xs = np.linspace(0, height, table.rows + 1), np.linspace(0, width, table.columns + 1)
    doubts = interpret(table).doubts
    return {
        "xs": (xs + left).round(2).tolist(),
        "ys": (ys + top).round(2).tolist(),
        "header_rows": table.header_rows,
        "cells": [
            {name: getattr(cell, name) for name in _Cell.model_fields} | {"doubt": doubts.get(cell)}
            for cell in table.cells
        ],
        "warnings": warnings,
    }
