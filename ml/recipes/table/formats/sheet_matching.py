"""Which of a document's tables each sheet of a workbook is the label of."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import Indel

from ml.tables.table import Table

_PAGES = re.compile(r"\bpages? (\d{1,6})(?:\s*[-–]\s*(\d{1,6}))?", re.IGNORECASE)
_ENOUGH = 0.4  # the share of a found table's text that its sheet must have
_SAME_HEADER = 80  # of 100


def match_sheets(sheets: Mapping[str, Table], found: Sequence[Table]) -> dict[str, list[Table]]:
    """By their text, among the pages that a title names. `found` are not joined over pages."""
    matches: dict[str, list[Table]] = {title: [] for title in sheets}
    runs = {title: _runs(sheet) for title, sheet in sheets.items()}
    for piece in found:
        own = _runs(piece)
        shared = {
            title: (own & runs[title]).total() / max(1, own.total())
            for title in sheets
            if _may_be_on(title, piece.parts[0].page)
        }
        # Of two sheets that fit alike, the first one that has no table yet.
        best = max(shared, key=lambda t: (round(shared[t], 2), not matches[t]), default=None)
        if best is not None and shared[best] >= _ENOUGH:
            matches[best].append(piece)
    return matches


def part_sheet(sheet: Table, pieces: Sequence[Table]) -> list[Table]:
    """Its rows for each piece, under the header where a piece repeats that."""
    if len(pieces) == 1:
        return [sheet]
    rows = _row_texts(sheet)
    depth = max(1, sheet.header_rows)
    header = "".join(rows[:depth])
    texts = ["".join(_row_texts(piece)) for piece in pieces]
    repeats = [
        n > 0 and fuzz.ratio(header, text[: len(header)]) >= _SAME_HEADER
        for n, text in enumerate(texts)
    ]
    bodies = [
        text[len(header) :] if again else text for text, again in zip(texts, repeats, strict=True)
    ]
    owners = _owners(rows, bodies)
    parts = []
    for number, again in enumerate(repeats):
        own = [row for row, owner in enumerate(owners) if owner == number]
        header_rows = range(depth if again else 0)
        parts.append(take_rows(sheet, sorted({*header_rows, *own})))
    return parts


def take_rows(table: Table, rows: Sequence[int]) -> Table:
    """A cell that spans into other rows is cut short, and has its text where it starts."""
    places = {row: place for place, row in enumerate(rows)}
    cells = []
    for cell in table.cells:
        own = [places[row] for row in range(cell.row, cell.row + cell.rowspan) if row in places]
        if own:
            kept = cell if cell.row in places else replace(cell, text="", marks=(), text_box=None)
            cells.append(replace(kept, row=own[0], rowspan=len(own)))
    return Table(len(rows), table.columns, tuple(cells), sum(r < table.header_rows for r in rows))


def _owners(rows: Sequence[str], pieces: Sequence[str]) -> list[int]:
    """For each row, the piece that has most of its letters. The pieces follow each other."""
    row_of = np.repeat(np.arange(len(rows)), [len(text) for text in rows])
    piece_of = np.repeat(np.arange(len(pieces)), [len(text) for text in pieces])
    votes = np.zeros((len(rows), len(pieces)), int)
    for block in Indel.editops("".join(rows), "".join(pieces)).as_matching_blocks():
        a, b, size = block.a, block.b, block.size
        np.add.at(votes, (row_of[a : a + size], piece_of[b : b + size]), 1)
    return list(accumulate(votes.argmax(axis=1).tolist(), max))


def _may_be_on(title: str, page: int) -> bool:
    named = _PAGES.search(title)
    return not named or int(named[1]) <= page <= int(named[2] or named[1])


def _row_texts(table: Table) -> list[str]:
    texts = [""] * table.rows
    for cell in table.cells:
        texts[cell.row] += "".join(filter(str.isalnum, cell.text)).casefold()
    return texts


def _runs(table: Table) -> Counter[str]:
    """Of four letters, which outlast both a misread letter and a wrong grid."""
    text = "".join(_row_texts(table))
    return Counter(text[start : start + 4] for start in range(max(1, len(text) - 3)))
