"""Where the table is on a sheet, or in a CSV file, that also holds a title, notes or remarks.

All that is left out is named in a note, and so is all that is kept though it is in doubt.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ml.reading.parsing import Notes, quoted

Bounds = tuple[int, int, int, int]
"""The first column and row, and the last, from 1."""

CAPTION = re.compile(r"(tab(le|elle|leau|la|\.)|exhibit|figure|schedule) ?[A-Z]?\d", re.IGNORECASE)
FOOTNOTE = re.compile(r"(sources?|notes?|quellen?|fuente) ?:|[*†]+ ?\w", re.IGNORECASE)


class Entry(NamedTuple):
    """A cell that shows something: text, borders or a merge."""

    left: int
    top: int
    right: int
    bottom: int
    text: str
    is_ruled: bool = False
    may_span: bool = False
    """It is merged, or its format cannot say so."""


def find_table(entries: Sequence[Entry], notes: Notes) -> Bounds:
    kept = _without_outer_rows(_without_remarks(_without_outer_rows(list(entries))))
    kept = _without_captions(kept, notes)
    note_left_out(set(entries) - set(kept), notes)
    if len(bands := _row_bands(kept)) > 1:
        notes.add(f"an empty row is kept as part of the table: row {_bounds(bands[0])[3] + 1}")
    return _bounds(kept)


def note_left_out(entries: set[Entry], notes: Notes) -> None:
    if entries:
        in_order = sorted(entries, key=lambda entry: (entry.top, entry.left))
        texts = quoted([entry.text or f"an empty cell in row {entry.top}" for entry in in_order])
        notes.add(f"what stands around the table is left out: {texts}")


def _without_outer_rows(entries: list[Entry]) -> list[Entry]:
    """Beyond an empty row: lines of one cell, and above a wider table also names with values."""
    bands = _row_bands(entries)
    widths = [max(map(len, _rows(band))) for band in bands]
    if max(widths) == 1:
        return entries
    left = _bounds(entries)[0]

    def is_title(band: list[Entry], width: int) -> bool:
        is_details = _bounds(band)[::2] == (left, left + 1) and 2 * len(band) < len(entries)
        return width == 1 or (is_details and max(widths) > 2)

    first = next(n for n, band in enumerate(bands) if not is_title(band, widths[n]))
    last = max(n for n, width in enumerate(widths) if width > 1)
    return [entry for band in bands[first : last + 1] for entry in band]


def _without_remarks(entries: list[Entry]) -> list[Entry]:
    """Beyond an empty column: cells in few of the rows, unless a heading stands above them."""
    bands = _bands(entries, "left", "right")
    main = max(bands, key=len)
    height = len(_rows(main))
    header = next((row for row in _rows(main) if len(row) > 1), main)

    def is_table(band: list[Entry]) -> bool:
        rows = len(_rows(band))
        has_heading = _bounds(band)[1] == _bounds(header)[1] and rows > 1
        return band is main or has_heading or 2 * rows > height

    inner = [n for n, band in enumerate(bands) if is_table(band)]
    return [entry for band in bands[inner[0] : inner[-1] + 1] for entry in band]


def _without_captions(entries: list[Entry], notes: Notes) -> list[Entry]:
    """A title or a note that touches the table. Its words, or its place, must give it away."""
    rows = _rows(entries)
    full = [n for n, row in enumerate(rows) if len(row) > 1 or row[0].is_ruled]
    if len(full) < 2:
        return entries
    left, right = _bounds(entries)[::2]
    start, stop = 0, len(rows)
    if full[0] and rows[0][0].left == left:
        header = rows[full[0]]
        # Two columns may lack their second heading, so a figure below is no sign of a header.
        is_header = right - left > 1 or not any(re.search(r"\d", entry.text) for entry in header)
        lone = [row[0] for row in rows[: full[0]]]
        if CAPTION.match(lone[0].text) or (is_header and not any(e.may_span for e in lone)):
            start = full[0]
        elif lone[0].left == lone[0].right:
            notes.add(
                "a first row of one cell is kept (put an empty row below a title): "
                + quoted([lone[0].text])
            )
    footnotes = (n for n in range(full[-1] + 1, stop) if FOOTNOTE.match(rows[n][0].text))
    return [entry for row in rows[start : next(footnotes, stop)] for entry in row]


def _bands(entries: list[Entry], start: str, stop: str) -> list[list[Entry]]:
    """The groups that empty rows, or empty columns, part."""
    bands: list[list[Entry]] = []
    reach = -1
    for entry in sorted(entries, key=lambda entry: getattr(entry, start)):
        if getattr(entry, start) > reach + 1:
            bands.append([])
        bands[-1].append(entry)
        reach = max(reach, getattr(entry, stop))
    return bands


def _row_bands(entries: list[Entry]) -> list[list[Entry]]:
    return _bands(entries, "top", "bottom")


def _rows(entries: list[Entry]) -> list[list[Entry]]:
    rows = defaultdict(list)
    for entry in entries:
        rows[entry.top].append(entry)
    return [rows[top] for top in sorted(rows)]


def _bounds(entries: list[Entry]) -> Bounds:
    lefts, tops, rights, bottoms, *_ = zip(*entries, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)
