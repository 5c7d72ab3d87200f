"""Which tokens may come next, so that whatever the models prefer, the result is a valid table."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ml.recipes.table.unitable.sequences import (
    EMPTY_CELL,
    EMPTY_END,
    END,
    FILLED_CELL,
    FILLED_END,
    OPEN_CELL,
    SPECIALS,
    TokenList,
)
from ml.tables.boxes import Box
from ml.tables.cells import Cell
from ml.tables.table import Table

_SPAN = re.compile(r' (rowspan|colspan)="(\d+)"')


class StructureGrammar:
    """The first row sets the width. Every later row must fill it, around the spans from above."""

    def __init__(self, vocabulary: TokenList) -> None:
        self._vocabulary = vocabulary
        matches = filter(None, map(_SPAN.fullmatch, vocabulary.tokens))
        self._spans = {match[0]: (match[1], int(match[2])) for match in matches}
        self._cells: list[tuple[Cell, bool, range]] = []
        self._busy_until: list[int] = []  # for each column, the first row that is free
        self._rows = self._header_rows = self._column = self._taken = self._cell_start = 0
        self._section: str | None = None
        self._closed: str | None = None
        self._in_row = False
        self._open: dict[str, int] | None = None

    def allowed(self) -> np.ndarray:
        mask = np.zeros(len(self._vocabulary), bool)
        mask[self._vocabulary.encode(list(self._choices()))] = True
        return mask

    def take(self, token: int) -> None:
        name = self._vocabulary.tokens[token]
        self._taken += 1
        if name in ("<thead>", "<tbody>"):
            self._section = name[1:-1]
        elif name in ("</thead>", "</tbody>"):
            self._closed = self._section
            self._section = None
        elif name == "<tr>":
            self._rows += 1
            self._column = 0
            self._in_row = True
            if self._section == "thead":
                self._header_rows += 1
        elif name == "</tr>":
            self._in_row = False
        elif name == OPEN_CELL:
            self._open = {}
        elif name in self._spans:
            attribute, span = self._spans[name]
            self._open = {**(self._open or {}), attribute: span}
        else:
            self._add_cell(name in (FILLED_CELL, FILLED_END))
        while self._in_row and self._column < len(self._busy_until) and not self._room():
            self._column += 1

    def result(self, chances: list[float]) -> tuple[Table, list[bool]]:
        """The table so far, with a cut-off row filled up, and which of its cells have text."""
        if not self._cells:
            return Table(0, 0, ()), []
        cells = {}
        for cell, filled, tokens in self._cells:
            rowspan = min(cell.rowspan, self._rows - cell.row)
            confidence = float(np.prod(chances[tokens.start : tokens.stop]))
            cells[replace(cell, rowspan=rowspan, confidence=confidence)] = filled
        for column, until in enumerate(self._busy_until):
            if until < self._rows:
                cells[Cell(self._rows - 1, column, confidence=0.0)] = False
        table = Table(self._rows, len(self._busy_until), tuple(cells), self._header_rows)
        return table, [cells[cell] for cell in table.cells]

    def _choices(self) -> Iterator[str]:
        if self._open is not None:
            if self._open:
                yield from (EMPTY_END, FILLED_END)
            room = self._room()
            for token, (name, span) in self._spans.items():
                if name not in self._open and (name == "rowspan" or span <= room):
                    yield token
        elif self._in_row:
            if self._room():
                yield from (EMPTY_CELL, FILLED_CELL, OPEN_CELL)
            if self._column == len(self._busy_until) > 0:
                yield "</tr>"
        else:
            whole = self._rows > 0 and max(self._busy_until) <= self._rows
            if self._section == "thead":
                yield from ("<tr>", "</thead>") if self._rows else ("<tr>",)
            elif self._section == "tbody":
                yield "<tr>"
                if whole and self._rows > self._header_rows:
                    yield "</tbody>"
            elif self._closed is None:  # models trained on FinTabNet write no sections
                yield from ("<tr>",) if self._rows else ("<tr>", "<thead>", "<tbody>")
            elif self._closed == "thead":
                yield "<tbody>"
            if whole and self._section is None:
                yield SPECIALS[END]

    def _room(self) -> float:
        """How many slots are free from here to the right."""
        if self._rows == 1:
            return np.inf
        ahead = self._busy_until[self._column :]
        return next((n for n, until in enumerate(ahead) if until >= self._rows), len(ahead))

    def _add_cell(self, filled: bool) -> None:
        spans = self._open or {}
        self._open = None
        cell = Cell(self._rows - 1, self._column, spans.get("rowspan", 1), spans.get("colspan", 1))
        end = self._column + cell.colspan
        self._busy_until[self._column : end] = [cell.row + cell.rowspan] * cell.colspan
        self._cells.append((cell, filled, range(self._cell_start, self._taken)))
        self._column = end
        self._cell_start = self._taken


class BoxGrammar:
    """Whole boxes, inside the image, that do not end before they start."""

    def __init__(self, vocabulary: TokenList, image: tuple[int, int]) -> None:
        places = [int(t[5:]) if t.startswith("bbox-") else -1 for t in vocabulary.tokens]
        self._places = np.array(places)
        self._image = image
        self._values: list[int] = []

    def allowed(self) -> np.ndarray:
        side = len(self._values) % 4
        lowest = self._values[-2] if side >= 2 else 0
        mask = (lowest <= self._places) & (self._places <= self._image[1 - side % 2])
        mask[END] = side == 0
        return mask

    def take(self, token: int) -> None:
        self._values.append(int(self._places[token]))

    def result(self, size: tuple[int, int]) -> list[Box]:
        """In the pixels of a picture of this width and height."""
        whole = np.array(self._values[: len(self._values) // 4 * 4]).reshape(-1, 4)
        scaled = whole * np.tile(np.divide(size, self._image[::-1]), 2)
        return [(x0, y0, x1, y1) for x0, y0, x1, y1 in scaled.round(1).tolist()]


class TextGrammar:
    def __init__(self, mask: np.ndarray) -> None:
        self._mask = mask

    def allowed(self) -> np.ndarray:
        return self._mask

    def take(self, token: int) -> None:
        pass
