"""A table's numbers as arrays, for arithmetic."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ml.tables.amounts import YEAR, Amount, is_nil
from ml.tables.cells import Cell, CellGrid

SLACK = 1e-3
"""Of a printed step, for what floats lose."""
_MANY = 6
_ROUNDING = re.compile(r"\bround(ing|ed)|rundung|gerundet|arrondi|redonde|arredond", re.IGNORECASE)


@dataclass(frozen=True)
class Figures:
    """Each array has an entry for each slot of the grid."""

    values: np.ndarray
    """0 where there is no number."""
    steps: np.ndarray
    """What one in the last printed digit is worth, or 0 where there is no number."""
    grains: np.ndarray
    """The same for the last digit that is not 0. Round numbers agree more often by chance."""
    is_percent: np.ndarray
    is_unknown: np.ndarray
    """It has digits, and yet no value."""
    are_rounded: bool
    """Its notes say so."""

    @classmethod
    def of(cls, table: CellGrid, texts: Mapping[Cell, str], amounts: Mapping[Cell, Amount]) -> Self:
        values, steps, grains, is_percent, is_unknown = np.zeros((5, table.rows, table.columns))
        filled = np.zeros(table.columns)
        years = np.zeros(table.columns)
        for cell in amounts:
            filled[cell.column] += cell.colspan == 1
            years[cell.column] += YEAR.fullmatch(texts[cell]) is not None
        has_years = (years > 1) & (years >= filled)
        for cell, text in texts.items():
            slot = cell.row, cell.column
            if (amount := amounts.get(cell)) and not has_years[cell.column]:
                if cell.colspan > 1:  # it stands under the numbers that it spans
                    own = filled[cell.column : cell.column + cell.colspan]
                    slot = cell.row, cell.column + int(own.argmax())
                value = amount.value
                values[slot] = value
                steps[slot] = 10.0 ** int(value.as_tuple().exponent)
                grains[slot] = 10.0 ** int(value.normalize().as_tuple().exponent)
                is_percent[slot] = "%" in amount.before + amount.after + amount.implied
            else:
                is_unknown[slot] = any(map(str.isdigit, text)) and not is_nil(text)
        # Whole numbers that all end in 0 are rounded to tens.
        least = np.where(values != 0, grains, np.inf).min(axis=0, initial=np.inf)
        is_coarse = (steps == 1) & ((np.abs(values) >= 100 * least).sum(axis=0) >= _MANY)
        steps = np.where(is_coarse, np.maximum(steps, least), steps)
        are_rounded = any(_ROUNDING.search(note) for note in table.notes)
        return cls(values, steps, grains, is_percent > 0, is_unknown > 0, are_rounded)

    @property
    def transposed(self) -> Self:
        arrays = self.values, self.steps, self.grains, self.is_percent, self.is_unknown
        values, steps, grains, is_percent, is_unknown = (array.T for array in arrays)
        return type(self)(values, steps, grains, is_percent, is_unknown, self.are_rounded)
