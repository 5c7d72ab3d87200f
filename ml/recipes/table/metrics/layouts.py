"""A page's geometry with the cell of each word, and which of its tables a network places right."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ml.tables.pages.page import Page
from ml.tables.pages.pdf import PdfPage
from ml.tables.pages.words import main_direction
from ml.tables.phrases.geometry import Geometry, geometry_of, legible_words
from ml.tables.phrases.grouping import Placed
from ml.tables.phrases.scans import Scan
from ml.tables.table import Table

TABLE, SLOTS, IS_HEADER = 0, slice(1, 5), 5
"""The columns of `cells`."""


@dataclass(frozen=True)
class LayoutLabel:
    geometry: Geometry
    cells: np.ndarray
    """For each word: its table or -1, its cell's slots as x0, y0, x1, y1, and if it is a header."""

    @classmethod
    def of(cls, geometry: Geometry, tables: Sequence[Table]) -> Self:
        """A word is in the cell whose box holds its middle."""
        cells = np.full((len(geometry.texts), 6), -1)
        x, y = ((geometry.boxes[:, :2] + geometry.boxes[:, 2:]) / 2).T[:, :, None]
        for number, table in enumerate(tables):
            if not (filled := [cell for cell in table.cells if cell.text and cell.box]):
                continue
            x0, y0, x1, y1 = np.array([cell.box for cell in filled]).T
            holds = (x0 <= x) & (x < x1) & (y0 <= y) & (y < y1)
            own = np.flatnonzero(holds.any(axis=1))
            slots = np.array(
                [(c.column, c.row, c.column + c.colspan, c.row + c.rowspan) for c in filled]
            )[holds[own].argmax(axis=1)]
            is_header = slots[:, 1] < table.header_rows
            for axis in (0, 1):  # without the rows and columns in which no text starts
                slots[:, axis::2] = np.unique(slots[:, axis]).searchsorted(slots[:, axis::2])
            cells[own] = np.c_[np.full(len(own), number), slots, is_header]
        return cls(geometry, cells)

    def to_dict(self) -> dict[str, Any]:
        return self.geometry.to_dict() | {"cells": self.cells.ravel().tolist()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(Geometry.from_dict(stored), np.array(stored["cells"], int).reshape(-1, 6))


def layout_field(page: Page, tables: Sequence[Table]) -> dict[str, Any]:
    """For a page's stored label. One without legible words has none, nor has one on its side."""
    if isinstance(page, PdfPage) and (words := legible_words(page.words)):
        if main_direction(words):
            return {}
        geometry = geometry_of(words, page.seen.background, page.seen.scale)
    elif scan := Scan.of(page):
        geometry = scan.geometry
    else:
        return {}
    return {"layout": LayoutLabel.of(geometry, tables).to_dict()}


def tables_of(cells: np.ndarray) -> list[np.ndarray]:
    """The phrases of each, from the `cells` of a page's phrases."""
    numbers = cells[:, TABLE]
    return [np.flatnonzero(numbers == number) for number in np.unique(numbers[numbers >= 0])]


def is_right(placed: Placed, cells: np.ndarray) -> bool:
    """Whether it has just the phrases of a true table, each in its row and column."""
    own = cells[placed.phrases]
    if own[0, TABLE] < 0 or not np.array_equal(
        placed.phrases, np.flatnonzero(cells[:, TABLE] == own[0, TABLE])
    ):
        return False
    true, found = (
        [np.unique(slots[:, axis], return_inverse=True)[1] for axis in (0, 1)]
        for slots in (own[:, SLOTS], placed.slots)
    )
    return np.array_equal(true, found)


def faults_of(found: Sequence[Placed], cells: np.ndarray) -> int:
    """The true tables that are not right, and the found ones where there is none."""
    false = sum((cells[each.phrases, TABLE] < 0).all() for each in found if each.slots[:, 1].any())
    return len(tables_of(cells)) - sum(is_right(each, cells) for each in found) + int(false)
