"""A table that was found in a document, with the places that it came from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ml.recipes.table.core.printed import Mark
from ml.recipes.table.core.table import Box, Cell, Table, mean_confidence

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, slots=True)
class Part:
    page: int
    """From 1."""
    box: Box
    """In the page as displayed, from its top left: points for a PDF, and pixels for an image."""
    first_row: int = 0


@dataclass(frozen=True, slots=True)
class FoundTable(Table):
    """Its cells' boxes are in their pages, as those of its `parts` are."""

    parts: tuple[Part, ...] = ()
    _usual_mark: Mark = field(default=".", repr=False)
    """The decimal mark of its document."""

    @property
    def confidence(self) -> float:
        """The mean over its cells with text."""
        return mean_confidence(self)

    def page_of(self, cell: Cell) -> int:
        return next(part.page for part in reversed(self.parts) if part.first_row <= cell.row)

    def to_pandas(self, typed: bool = False) -> pd.DataFrame:
        """As for any table, but each column has one name of its own, typed or not."""
        from ml.recipes.table.core.exports.typed import with_unique_names

        return with_unique_names(Table.to_pandas(self, typed))
