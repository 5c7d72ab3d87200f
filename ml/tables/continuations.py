"""Joins a table that runs on over pages, and drops its repeated header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import median

from rapidfuzz import fuzz

from ml.tables.amounts import YEAR, is_amount
from ml.tables.boxes import Box, enclose, middle, turned
from ml.tables.cells import Cell
from ml.tables.limits import MAX_SLOTS
from ml.tables.table import Table
from ml.tables.warnings import TableWarning

_LOW, _HIGH = 0.72, 0.25
"""Shares of a page's height: a long table ends below the one, and goes on above the other."""
_LOW_WITH_HEADER, _HIGH_WITH_HEADER = 0.6, 0.45
_ALIKE = 85  # per cent of a header's letters
_DEEPEST_HEADER = 6
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_CAPTION = re.compile(
    r"\b(?:Tab(?:le|elle|leau|la|ella|el|\.)|Exhibit|Schedule) ([A-Z]?[-.\d]*\d)", re.I
)
_CONTINUED = re.compile(r"\bcont(inu|'d|’d|d|\.|\))|Fortsetzung|suite|vervolg|segue", re.I)


@dataclass(frozen=True)
class Piece:
    """A table on one page."""

    table: Table
    page_size: tuple[float, float]
    above: str = ""
    """The page's own words just above it."""

    @property
    def page(self) -> int:
        return self.table.parts[0].page

    def upright(self, box: Box) -> Box:
        """In shares of the page, turned as the table is read."""
        width, height = self.page_size
        shares = box[0] / width, box[1] / height, box[2] / width, box[3] / height
        return turned(shares, (1, 1), quarters_of(self.table))


def quarters_of(table: Table) -> int:
    """How far to turn its image against the clock for its first cell to be at the top left."""
    boxes = [cell.box for cell in table.cells if cell.box]
    if table.rows < 2 or table.columns < 2:
        return 0
    (x0, y0), (x1, y1) = middle(boxes[0]), middle(boxes[-1])
    if y1 >= y0:
        return 0 if x1 >= x0 else 1
    return 3 if x1 >= x0 else 2


def join(pieces: Sequence[Piece]) -> list[Table]:
    """`pieces` are in the order of their pages."""
    chains: list[list[Piece]] = []
    rows = 0
    for piece in pieces:
        fitted = _continuation(chains[-1], piece) if chains else None
        if fitted and (rows + piece.table.rows) * fitted.table.columns <= MAX_SLOTS:
            chains[-1].append(fitted)
            rows += piece.table.rows
            continue
        if fitted:
            note = TableWarning.of("too_long_to_join", limit=MAX_SLOTS)
            piece = replace(
                piece, table=replace(piece.table, warnings=(*piece.table.warnings, note))
            )
        chains.append([piece])
        rows = piece.table.rows
    return [_stacked([piece.table for piece in chain]) for chain in chains]


def _continuation(chain: list[Piece], piece: Piece) -> Piece | None:
    """The piece with the chain's columns, if it goes on from there."""
    first, last = chain[0], chain[-1]
    if piece.page != last.page + 1 or _ends_in_a_total(last.table) or _is_new(first, piece):
        return None
    repeated = _repeated_rows(first.table, piece.table)
    low, high = (_LOW_WITH_HEADER, _HIGH_WITH_HEADER) if repeated else (_LOW, _HIGH)
    if last.upright(last.table.parts[0].box)[3] < low:
        return None
    if piece.upright(piece.table.parts[0].box)[1] > high:
        return None
    if repeated and piece.table.columns == first.table.columns:
        return piece
    if not repeated and _has_own_header(first.table, piece.table):
        return None
    places = _columns_under(first, piece)
    if places is None:
        return None
    return replace(piece, table=_spread(piece.table, places, first.table.columns))


def _is_new(first: Piece, piece: Piece) -> bool:
    caption = _CAPTION.findall(piece.above)[-1:]
    is_other = bool(caption) and caption != _CAPTION.findall(first.above)[-1:]
    return is_other and not _CONTINUED.search(piece.above)


def _ends_in_a_total(table: Table) -> bool:
    return any(_TOTAL.fullmatch(text) for text in _texts(table, table.rows - 1))


def _texts(table: Table, row: int) -> list[str]:
    return [cell.text for cell in table.cells if cell.row == row and cell.text]


def _has_values(texts: Sequence[str]) -> bool:
    return any(is_amount(text) for text in texts if not YEAR.fullmatch(text))


def _repeated_rows(first: Table, later: Table) -> int:
    """Letters may be misread, but digits must agree: 2023's table is not 2024's."""
    count = 0
    for row in range(min(first.rows, later.rows, _DEEPEST_HEADER)):
        own, other = _texts(first, row), _texts(later, row)
        texts = [_CONTINUED.sub("", "".join(each)).replace(" ", "") for each in (own, other)]
        is_header = row < first.header_rows or (row == 0 and not _has_values(own))
        has_same_digits = re.sub(r"\D", "", texts[0]) == re.sub(r"\D", "", texts[1])
        # Without a header, two rows of data may differ in one letter.
        least = _ALIKE if first.header_rows else 100
        if not (is_header and has_same_digits and fuzz.ratio(*texts) >= least):
            break
        count += 1
    while any(cell.row < count < cell.row + cell.rowspan for cell in later.cells):
        count -= 1
    return count


def _has_own_header(first: Table, later: Table) -> bool:
    """The model sees a header in most first rows, so their text decides."""
    numeric = {
        cell.column
        for cell in first.cells
        if cell.row >= first.header_rows and _has_values([cell.text])
    }
    if not numeric:
        return later.header_rows > 0
    top = [c.text for c in later.cells if c.row == 0 and c.column in numeric and c.text]
    return not _has_values(top) and any(character.isalnum() for character in "".join(top))


def _columns_under(first: Piece, piece: Piece) -> list[int] | None:
    """For each of its columns, the first piece's column that it stands in."""
    above = [_column(first, column, texts=False) for column in range(first.table.columns)]
    own = [_column(piece, column, texts=True) for column in range(piece.table.columns)]
    # Left and right pages may have different margins.
    for shift in (0, above[0][0] - _column(piece, 0, texts=False)[0]):
        places = [
            number
            for (start, end), (number, (left, right)) in product(own, enumerate(above))
            if left <= (start + end) / 2 + shift < right
        ]
        if len(set(places)) == len(places) == len(own) and 2 * len(own) > len(above):
            return places
    return None


def _column(piece: Piece, column: int, texts: bool) -> tuple[float, float]:
    """Its left and right, or with `texts` those of what is written in it."""
    cells = [c for c in piece.table.cells if c.column <= column < c.column + c.colspan]
    cells = [cell for cell in cells if cell.colspan == 1] or cells
    boxes = [cell.text_box for cell in cells if texts and cell.text_box]
    boxes = boxes or [cell.box for cell in cells if cell.box]
    left, _, right, _ = (median(edges) for edges in zip(*boxes, strict=True))
    top, bottom = enclose(boxes)[1::2]
    if quarters_of(piece.table) % 2:
        top, bottom = (median(box[side] for box in boxes) for side in (1, 3))
    return piece.upright((left, top, right, bottom))[::2]


def _spread(table: Table, places: list[int], columns: int) -> Table:
    """A column that is empty on this page, and so was not seen, is put back."""
    cells = []
    for cell in table.cells:
        left, right = places[cell.column], places[cell.column + cell.colspan - 1]
        cells.append(replace(cell, column=left, colspan=right - left + 1))
    covered = {
        slot
        for c in cells
        for slot in product(range(c.row, c.row + c.rowspan), range(c.column, c.column + c.colspan))
    }
    slots = product(range(table.rows), range(columns))
    cells += [Cell(row, column) for row, column in slots if (row, column) not in covered]
    return replace(table, columns=columns, cells=tuple(cells))


def _stacked(tables: list[Table]) -> Table:
    first, *others = tables
    cells = list(first.cells)
    parts = list(first.parts)
    rows = first.rows
    for table in others:
        dropped = _repeated_rows(first, table)
        kept = (cell for cell in table.cells if cell.row >= dropped)
        cells += [replace(cell, row=cell.row - dropped + rows) for cell in kept]
        parts.append(replace(table.parts[0], first_row=rows))
        rows += table.rows - dropped
    warnings = tuple(dict.fromkeys(warning for table in tables for warning in table.warnings))
    return replace(first, rows=rows, cells=tuple(cells), parts=tuple(parts), warnings=warnings)
