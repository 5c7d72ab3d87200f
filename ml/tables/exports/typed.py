"""Exports in which numbers are numbers, and dates are dates."""

from __future__ import annotations

import json
import warnings
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from ml.tables.amounts import is_nil
from ml.tables.cells import Cell, CellGrid
from ml.tables.exports import text as as_text
from ml.tables.interpret.meaning import interpret

if TYPE_CHECKING:
    import pandas as pd


def to_csv(table: CellGrid) -> str:
    """A number is plain, with a point, a date is 2026-03-31, and a dash among them is empty."""
    meaning = interpret(table)
    fields = dict.fromkeys(meaning.gaps, "") | {c: as_field(v) for c, v in meaning.values.items()}
    return as_text.to_csv(table, lambda c: fields[c] if c in fields else as_text.csv_field(c))


def as_field(value: Decimal | date) -> str:
    return f"{value:f}" if isinstance(value, Decimal) else value.isoformat()


def to_frame(table: CellGrid, warns: bool = True) -> pd.DataFrame:
    """A column with any other text stays text, so that nothing in it is lost."""
    import pandas as pd

    frame = with_unique_names(as_text.to_frame(table))
    meaning = interpret(table)
    for warning in meaning.warnings if warns else ():
        warnings.warn(warning, stacklevel=3)
    columns: list[list[Any]] = [[None] * len(frame) for _ in frame.columns]
    kinds: list[set[type]] = [set() for _ in frame.columns]
    for cell, text in meaning.body.items():
        if (value := meaning.values.get(cell)) is not None:
            columns[cell.column][cell.row - table.header_rows] = plain(value)
            kinds[cell.column].add(type(value))
        elif text and not is_nil(text):
            kinds[cell.column].add(str)
    for name, values, kind in zip(frame.columns, columns, kinds, strict=True):
        if kind in ({Decimal}, {date}):
            frame[name] = pd.Series(values, dtype="datetime64[ms]" if date in kind else None)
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


def context_fields(table: CellGrid) -> dict[str, Any]:
    """All that is known of a table besides its cells."""
    meaning = interpret(table)
    return {
        "title": table.title,
        "section": table.section,
        "unit": table.unit,
        "notes": list(table.notes),
        "row_roles": meaning.roles,
        "row_levels": meaning.levels,
        "checks": [finding.check._asdict() for finding in meaning.findings],
    }


def typed_fields(table: CellGrid) -> dict[str, Any]:
    """Its JSON, in which each cell also has a `value`, its footnote `marks` and a `doubt`."""
    meaning = interpret(table)
    fields = json.loads(table.to_json())
    for own, cell in zip(fields["cells"], table.cells, strict=True):
        value = plain(meaning.values.get(cell))
        own |= {
            "tags": own["marks"],
            "marks": marks_of(table, cell),
            "value": value.isoformat() if isinstance(value, date) else value,
            "doubt": meaning.doubts.get(cell),
        }
    return fields | context_fields(table)


def marks_of(table: CellGrid, cell: Cell) -> list[str]:
    return list(interpret(table).bare[cell].marks) if cell.text else []


def plain(value: Decimal | date | None) -> int | float | date | None:
    if not isinstance(value, Decimal):
        return value
    return int(value) if value.as_tuple().exponent == 0 else float(value)
