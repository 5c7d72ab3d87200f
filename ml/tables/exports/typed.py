"""Exports in which numbers are numbers, and the cells that a person should look at."""

from __future__ import annotations

import json
import warnings
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from ml.tables.amounts import is_nil
from ml.tables.cells import Cell, CellGrid
from ml.tables.exports import text as as_text
from ml.tables.numbers import Numbers, find_numbers
from ml.tables.tokens import UNREADABLE
from ml.tables.warnings import TableWarning

if TYPE_CHECKING:
    import pandas as pd


DOUBTFUL = 0.8
"""The confidence below which a cell with text is marked."""


def numbers_of(table: CellGrid) -> Numbers:
    return find_numbers(table, table.usual_mark)


def doubts_of(table: CellGrid, numbers: Numbers) -> dict[Cell, str]:
    doubts = {}
    for cell in table.cells:
        if cell in numbers.flags:
            doubts[cell] = f"Kept as text: {numbers.flags[cell]}."
        elif cell in numbers.guesses:
            doubts[cell] = f"{numbers.guesses[cell]}."
        elif UNREADABLE in cell.text:
            doubts[cell] = f"{UNREADABLE} stands for what could not be read."
        elif cell.text and cell.confidence is not None and cell.confidence < DOUBTFUL:
            doubts[cell] = f"The model is {cell.confidence:.0%} sure of its place and its text."
    return doubts


def flag_warnings(numbers: Numbers) -> list[TableWarning]:
    """At most one, which names the first flagged cell."""
    if not numbers.flags:
        return []
    cell = min(numbers.flags, key=lambda cell: (cell.row, cell.column))
    facts: dict[str, Any] = {"text": cell.text, "row": cell.row + 1, "column": cell.column + 1}
    more = f", as do {len(numbers.flags) - 1:,} more" if len(numbers.flags) > 1 else ""
    return [TableWarning.of("kept_as_text", **facts, more=more, reason=numbers.flags[cell])]


def to_csv(table: CellGrid) -> str:
    """A number is plain, with a point, and a dash among numbers is an empty field."""
    numbers = numbers_of(table)
    numeric = {cell.column for cell in numbers.amounts}

    def write(cell: Cell) -> str:
        if cell in numbers.amounts:
            return f"{numbers.amounts[cell].value:f}"
        is_empty = cell.row >= table.header_rows and cell.column in numeric and is_nil(cell.text)
        return "" if is_empty else as_text.csv_field(cell)

    return as_text.to_csv(table, write)


def to_frame(table: CellGrid) -> pd.DataFrame:
    """A column with any text that is no number stays text, so that nothing in it is lost."""
    import pandas as pd

    frame = with_unique_names(as_text.to_frame(table))
    numbers = numbers_of(table)
    for warning in flag_warnings(numbers):
        warnings.warn(warning, stacklevel=3)
    columns: list[list[Any]] = [[None] * len(frame) for _ in frame.columns]
    textual = set()
    for cell in table.cells:
        if cell in numbers.amounts:
            columns[cell.column][cell.row - table.header_rows] = plain(numbers.amounts[cell].value)
        elif cell.row >= table.header_rows and cell.text.strip() and not is_nil(cell.text):
            textual.add(cell.column)
    for column in {cell.column for cell in numbers.amounts} - textual:
        frame[frame.columns[column]] = pd.Series(columns[column])
    return frame


def with_unique_names(frame: pd.DataFrame) -> pd.DataFrame:
    """Headings above each other are joined. A name that is taken gets a number."""
    names: dict[str, None] = {}
    for number, headings in enumerate(frame.columns, 1):
        parts = headings if isinstance(headings, tuple) else [headings]
        base = " ".join(part for part in parts if isinstance(part, str) and part)
        name = base = base or f"column {number}"
        count = 1
        while name in names:
            count += 1
            name = f"{base} ({count})"
        names[name] = None
    return frame.set_axis(list(names), axis="columns")


def typed_fields(table: CellGrid) -> dict[str, Any]:
    """Its JSON, in which each cell also has a `value` if it is a number, and a `doubt`."""
    numbers = numbers_of(table)
    doubts = doubts_of(table, numbers)
    values = {cell: plain(amount.value) for cell, amount in numbers.amounts.items()}
    fields = json.loads(table.to_json())
    for own, cell in zip(fields["cells"], table.cells, strict=True):
        own |= {"value": values.get(cell), "doubt": doubts.get(cell)}
    return fields


def plain(value: Decimal) -> int | float:
    return int(value) if value.as_tuple().exponent == 0 else float(value)
