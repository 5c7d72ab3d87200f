"""A pandas frame of strings."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from ml.recipes.table.exports.text import first_slots, plain_text

if TYPE_CHECKING:
    from ml.recipes.table.table import Table


def to_frame(table: Table) -> pd.DataFrame:
    """A heading names every column that it spans. A value stands once, so that sums stay right."""
    slots, depth = first_slots(table, plain_text), table.header_rows
    for cell in (cell for cell in table.cells if cell.row < depth):
        slots[cell.row][cell.column : cell.column + cell.colspan] = [
            plain_text(cell)
        ] * cell.colspan
    names = pd.MultiIndex.from_arrays(slots[:depth]) if depth > 1 else slots[0] if depth else None
    return pd.DataFrame(slots[depth:], columns=names, dtype=str)
