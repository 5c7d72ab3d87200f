"""Joins a table that runs on over pages, and drops its repeated header."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from statistics import median

from rapidfuzz import fuzz

from ml.tables.amounts import YEAR, is_amount
from ml.tables.boxes import Box, enclose, turned
from ml.tables.cells import Cell, Word, quarters_of
from ml.tables.limits import MAX_SLOTS
from ml.tables.table import Table
from ml.tables.warnings import TableWarning

_LOW, _HIGH = 0.72, 0.25
"""Shares of a page's height: a long table ends below the one, and goes on above the other."""
_LOW_WITH_HEADER, _HIGH_WITH_HEADER = 0.6, 0.45
_ALIKE = 85  # per cent of a header's letters
_DEEPEST_HEADER = 6
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_MARGIN, _FOOT = 0.07, 0.1  # of a page's height
_SMALLER = 1.1  # times the height of a cell's text, which often has no descender
_CONTINUED = re.compile(
    r"\bcont(inu|'d|’d|d|\.|\))|Fortsetzung|vervolg|segue|(carried|brought) f|Übertrag"
    r"|suite(?! (#|\w-?)? ?\d)",  # French, unlike "Suite 200" in an address
    re.I,
)
_PAGE = r"\b(?:page|p\.|seite|blatt|sheet|p[aá]gina|pag\.|sida|side|strona)\s*:?\s*"
_OF = r"\s*(?:of|von|de|sur|van|di|av|/)\s*\d{1,4}"
_PAGE_NUMBER = re.compile(
    rf"{_PAGE}\d+(?:{_OF})?|\b\d{{1,4}}{_OF}$|"
    rf"(?:^|[|·•–—] ?|- )\d{{1,3}}(?:$| ?[|·•–—]| -)|^[A-Z]-\d+$",
    re.I,
)
_FIRST_PAGE = re.compile(rf"{_PAGE}1\b", re.I)
_NOTE = re.compile(r"[*†‡\x0e]|\(?\w\)|\d\b")


@dataclass(frozen=True)
class Piece:
    """A table on one page."""

    table: Table
    page_size: tuple[float, float]
    around: Sequence[Word] = ()
    """The words of its page that are in no table. Of a scan, all only if it may be joined."""

    @property
    def page(self) -> int:
        return self.table.parts[0].page

    @cached_property
    def quarters(self) -> int:
        return quarters_of(self.table)

    def upright(self, box: Box) -> Box:
        """In shares of the page, turned as the table is read."""
        width, height = self.page_size
        shares = box[0] / width, box[1] / height, box[2] / width, box[3] / height
        return turned(shares, (1, 1), self.quarters)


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
    if piece.page != last.page + 1 or _ends_in_a_total(last.table) or _is_parted(last, piece):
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


def may_be_joined(piece: Piece) -> bool:
    return piece.upright(piece.table.parts[0].box)[1] <= _HIGH_WITH_HEADER or ends_low(piece)


def ends_low(piece: Piece) -> bool:
    return piece.upright(piece.table.parts[0].box)[3] >= _LOW_WITH_HEADER


def _is_parted(last: Piece, piece: Piece) -> bool:
    """Between the pieces of one table there is nothing but what both their pages say.

    A letterhead comes again word for word. A heading or another invoice's number is new.
    """
    end, start = (
        last.upright(last.table.parts[0].box)[3],
        piece.upright(piece.table.parts[0].box)[1],
    )
    before, after = _phrases(last), _phrases(piece)
    above = [(text, box) for text, box in after if box[3] <= start]
    if any(_FIRST_PAGE.search(text) for text, _ in above):
        return True
    below = [(text, box) for text, box in before if box[1] >= end]
    is_continued = any(_CONTINUED.search(text) for text, _ in (*above, *below))
    known = {token for text, _ in before for token in _tokens(text)}
    for text, box in above:
        # Left and right pages may have different running heads.
        is_free = is_continued or box[3] < _MARGIN
        new = [token for token in _tokens(text) if not _is_among(token, known)]
        if any(
            not is_free or any(map(str.isdecimal, token)) for token in new
        ) and not _CONTINUED.search(text):
            return True
    # Notes in smaller print stand under each page of a table.
    usual = _text_height(last)
    known = {token for text, _ in after for token in _tokens(text)}
    return not is_continued and any(
        not _is_among(token, known)
        for text, box in below
        if box[1] < 1 - _FOOT and box[3] - box[1] > _SMALLER * usual and not _NOTE.match(text)
        for token in _tokens(text)
    )


def _phrases(piece: Piece) -> list[tuple[str, Box]]:
    """Upright, in shares of the page. Each is as high as most of its words are."""
    phrases: list[list[Word]] = []
    width, height = piece.page_size[:: -1 if piece.quarters % 2 else 1]
    for word in (Word(word.text, piece.upright(word.box)) for word in piece.around):
        last = phrases[-1][-1].box if phrases else word.box
        is_near = (
            word.box[0] > last[0]
            and (word.box[0] - last[2]) * width < 2 * (last[3] - last[1]) * height
        )
        if is_near and word.box[1] < last[3] and last[1] < word.box[3]:
            phrases[-1].append(word)
        else:
            phrases.append([word])
    return [
        (" ".join(word.text for word in own), enclose(word.box for word in own)) for own in phrases
    ]


def _text_height(piece: Piece) -> float:
    boxes = [piece.upright(cell.text_box) for cell in piece.table.cells if cell.text_box]
    return sorted(box[3] - box[1] for box in boxes)[len(boxes) // 2] if boxes else 0


def _tokens(text: str) -> list[str]:
    return re.findall(r"\w+", _PAGE_NUMBER.sub(" ", text).casefold())


def _is_among(token: str, known: set[str]) -> bool:
    """A scan's letters may be misread."""
    if token in known or any(map(str.isdecimal, token)):
        return token in known
    return len(token) < 3 or any(fuzz.ratio(token, other) >= _ALIKE for other in known)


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
    if piece.quarters % 2:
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


def _rest_of_a_row(above: list[Cell], last: int, later: Table, row: int) -> dict[Cell, Cell]:
    """The last row's cells with their texts completed, if the page broke in the middle of it.

    What is left of it has only prose, and lacks the first column, which every other row fills.
    """
    before = {cell.column: cell for cell in above if cell.row == last}
    own = [cell for cell in later.cells if cell.row == row]
    keys = [cell for cell in later.cells if cell.row > row and cell.column == 0]
    filled = [cell for cell in own if cell.text]
    if not (keys and 0 in before and all(cell.text for cell in (*keys, before[0]))):
        return {}
    if own[0].text or _has_values(_texts(later, row)) or any(cell.rowspan > 1 for cell in own):
        return {}
    starts = [before.get(cell.column) for cell in filled]
    pairs = [(a, b) for a, b in zip(starts, filled, strict=True) if a and a.colspan == b.colspan]
    if len(pairs) < len(filled) or not all(" " in start.text for start, _ in pairs):
        return {}
    return {
        start: replace(
            start,
            text=f"{start.text} {end.text}",
            marks=start.marks + tuple((at + len(start.text) + 1, tag) for at, tag in end.marks),
            confidence=min(start.confidence or 0, end.confidence or 0),
        )
        for start, end in pairs
    }


def _stacked(tables: list[Table]) -> Table:
    first, *others = tables
    cells = list(first.cells)
    parts = list(first.parts)
    rows = first.rows
    for table in others:
        dropped = _repeated_rows(first, table)
        if rest := _rest_of_a_row(cells, rows - 1, table, dropped):
            cells = [rest.get(cell, cell) if cell.row == rows - 1 else cell for cell in cells]
            dropped += 1
        kept = (cell for cell in table.cells if cell.row >= dropped)
        cells += [replace(cell, row=cell.row - dropped + rows) for cell in kept]
        parts.append(replace(table.parts[0], first_row=rows))
        rows += table.rows - dropped
    warnings = tuple(dict.fromkeys(warning for table in tables for warning in table.warnings))
    return replace(
        first,
        rows=rows,
        cells=tuple(cells),
        parts=tuple(parts),
        warnings=warnings,
        grid_confidence=math.prod(table.grid_confidence for table in tables),
        unit=next((table.unit for table in tables if table.unit), None),
        notes=tuple(dict.fromkeys(note for table in tables for note in table.notes)),
    )
