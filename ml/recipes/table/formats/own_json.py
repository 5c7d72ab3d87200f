"""The JSON that `predict`, `extract` and `review` write, as a label with its boxes."""

import re
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
)

from ml.reading.parsing import BadRecord, Notes, decode_text, parse_json
from ml.recipes.table.formats.grids import as_printed, require_size
from ml.tables.boxes import Box
from ml.tables.cells import Cell
from ml.tables.table import Table

OWN_KEYS = re.compile(r'"(header_rows|text_box|parts)"\s*:')
"""One of these is near the start of such a file, however an editor has ordered its keys."""
_LEVEL = 2.0  # the most, in a box's own unit, that the edges along one line differ


class _Fields(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Cell(_Fields):
    row: NonNegativeInt
    column: NonNegativeInt
    rowspan: PositiveInt = 1
    colspan: PositiveInt = 1
    text: str | None
    marks: Annotated[
        tuple[tuple[NonNegativeInt, str], ...],
        Field(validation_alias=AliasChoices("tags", "marks")),
    ] = ()
    """Beside `tags`, the key `marks` has footnote marks, which are part of the text."""
    box: Box | None = None
    text_box: Box | None = None
    page: PositiveInt | None = None

    def as_cell(self) -> Cell:
        text = self.text or ""
        # A person who shortens a text leaves its marks where they were.
        marks = tuple((min(offset, len(text)), tag) for offset, tag in self.marks)
        text_box = self.text_box if text.strip() else None
        place = self.row, self.column, self.rowspan, self.colspan
        return Cell(*place, text, marks if text else (), self.box, text_box)


class _Part(_Fields):
    page: PositiveInt
    box: Box


class TableFields(_Fields):
    rows: NonNegativeInt
    columns: NonNegativeInt
    header_rows: NonNegativeInt = 0
    cells: list[_Cell]
    use: Literal["train", "test"] | None = None
    document: Annotated[str, Field(pattern="^([0-9a-f]{32})?$")] = ""
    """The start of the SHA-256 of the file that `review` took it from."""

    def as_table(self) -> Table:
        require_size(self.rows, self.columns)
        cells = tuple(cell.as_cell() for cell in self.cells)
        return as_printed(Table(self.rows, self.columns, cells, self.header_rows))


class FoundFields(TableFields):
    parts: Annotated[list[_Part], Field(min_length=1)]


class DocumentFields(_Fields):
    tables: list[FoundFields]


def parse_own_json(data: bytes, notes: Notes) -> TableFields | DocumentFields:
    values = parse_json(decode_text(data, notes))
    is_document = isinstance(values, dict) and "tables" in values
    try:
        return (DocumentFields if is_document else TableFields).model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the whole file"
        raise BadRecord(f"{place}: {first['msg'].removeprefix('Input ')}") from None


def with_sound_boxes(table: Table) -> Table:
    """Without the boxes that a correction has outdated, or that are of a turned image."""
    cells = table.cells
    if all(cell.box for cell in cells) and not _is_upright_grid(table):
        cells = tuple(replace(cell, box=None, text_box=None) for cell in cells)
    if any(cell.text.strip() and not cell.text_box for cell in cells):
        cells = tuple(replace(cell, text_box=None) for cell in cells)
    if not all(cell.box for cell in cells):
        cells = tuple(replace(cell, box=None) for cell in cells)
    return replace(table, cells=cells)


def _is_upright_grid(table: Table) -> bool:
    boxes = np.array([cell.box for cell in table.cells])
    lines = np.array(
        [(c.column, c.row, c.column + c.colspan, c.row + c.rowspan) for c in table.cells]
    )
    for along in (0, 1):
        numbers, edges = lines[:, along::2].ravel(), boxes[:, along::2].ravel()
        own = [edges[numbers == number] for number in np.unique(numbers)]
        if max(map(np.ptp, own)) > _LEVEL or (np.diff([each[0] for each in own]) <= 0).any():
            return False
    return True
