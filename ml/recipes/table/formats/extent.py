"""Where the table is on a sheet, or in a CSV file, that also holds a title, notes or remarks.

All that is left out is named in a note, and so is all that is kept though it is in doubt.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from ml.reading.parsing import Notes, quoted
from ml.tables.amounts import YEAR

Bounds = tuple[int, int, int, int]
"""The first column and row, and the last, from 1."""

CAPTION = re.compile(r"(tab(le|elle|leau|la|\.)|exhibit|figure|schedule) ?[A-Z]?\d", re.IGNORECASE)
FOOTNOTE = re.compile(r"(sources?|notes?|quellen?|fuente) ?:|[*†]+ ?\w", re.IGNORECASE)
_MOST_EMPTY_ROWS = 2
"""Between a table and its total."""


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


def find_table(entries: Sequence[Entry], notes: Notes, ends_at_borders: bool = False) -> Bounds:
    """With `ends_at_borders`, whole columns to the right of a ruled table are left out too."""
    kept = _without_outer_rows(_without_remarks(_without_outer_rows(list(entries))))
    kept = _without_captions(_without_unruled(kept, ends_at_borders), notes)
    note_left_out(set(entries) - set(kept), notes)
    if len(bands := _row_bands(kept)) > 1:
        notes.add(f"an empty row is kept as part of the table: row {_bounds(bands[0])[3] + 1}")
    return _bounds(kept)


def with_touching_rows(bounds: Bounds, entries: list[Entry]) -> Bounds:
    """An Excel table cannot hold merged headings, and its total is often typed below it."""
    left, top, right, bottom = bounds
    rows = _rows([entry for entry in entries if left <= entry.left <= right])

    def belongs(row: list[Entry]) -> bool:
        if CAPTION.match(row[0].text) or FOOTNOTE.match(row[0].text):
            return has_figures(_texts(row))
        return len(row) > 1 or row[0].may_span or has_figures(_texts(row))

    for row in reversed(rows):
        if row[0].top < top <= _bounds(row)[3] + 1 and belongs(row):
            top = row[0].top
    reach = max([bottom, *(e.bottom for row in rows for e in row if top <= e.top <= bottom)])
    for row in rows:
        if bottom < row[0].top <= reach + 1 and belongs(row):
            bottom = reach = max(reach, _bounds(row)[3])
    return left, top, right, bottom


def has_figures(texts: Iterable[str]) -> bool:
    """Years do not count, as they head columns."""
    return any(_is_number(text) and not YEAR.fullmatch(text) for text in texts)


def note_left_out(entries: set[Entry], notes: Notes) -> None:
    if entries:
        in_order = sorted(entries, key=lambda entry: (entry.top, entry.left))
        texts = quoted([entry.text or f"an empty cell in row {entry.top}" for entry in in_order])
        notes.add(f"what stands around the table is left out: {texts}")


def _without_outer_rows(entries: list[Entry]) -> list[Entry]:
    """Beyond an empty row: lines of one cell, and names with their values."""
    bands = _row_bands(entries)
    widths = [max(map(len, _rows(band))) for band in bands]
    if max(widths) == 1:
        return entries
    left = _bounds(entries)[0]
    widest = bands[widths.index(max(widths))]
    table_left, _, table_right, _ = _bounds(widest)
    lacks_header = has_figures(_texts(_rows(widest)[0]))

    def is_title(n: int) -> bool:
        band = bands[n]
        is_details = _bounds(band)[::2] == (left, left + 1) and 2 * len(band) < len(entries)
        is_header = lacks_header and len(band) == 2 and not band[0].text.endswith(":")
        return widths[n] == 1 or (is_details and max(widths) > 2 and not is_header)

    def is_note(n: int) -> bool:
        band = bands[n]
        is_far = band[0].top - _bounds(bands[n - 1])[3] - 1 > _MOST_EMPTY_ROWS
        is_marked = bool(FOOTNOTE.match(_rows(band)[0][0].text))
        is_ruled = any(entry.is_ruled and entry.left == entry.right for entry in band)
        if widths[n] > 1:
            is_small = widths[n] == 2 and 2 * len(band) < len(entries)
            return (
                is_small and (is_far or is_marked) and not (is_ruled or has_figures(_texts(band)))
            )
        is_total = any(table_left < e.left <= table_right and _is_number(e.text) for e in band)
        return is_far or is_marked or not (is_ruled or is_total)

    first = next(n for n in range(len(bands)) if not is_title(n))
    last = max((n for n in range(first + 1, len(bands)) if not is_note(n)), default=first)
    return [entry for band in bands[first : last + 1] for entry in band]


def _without_remarks(entries: list[Entry]) -> list[Entry]:
    """Beyond an empty column: cells in few of the rows, unless they are headed or name rows."""
    bands = _bands(entries, "left", "right")
    main = max(bands, key=len)
    height = len(_rows(main))
    left, top, _, bottom = _bounds(main)
    header = next((row for row in _rows(main) if len(row) > 1), main)

    def is_table(band: list[Entry]) -> bool:
        rows = len(_rows(band))
        has_heading = _bounds(band)[1] == _bounds(header)[1] and rows > 1
        names_rows = sum(e.left < left and top <= e.top <= bottom for e, *_ in _rows(band)) > 1
        return band is main or has_heading or names_rows or 2 * rows > height

    inner = [n for n, band in enumerate(bands) if is_table(band)]
    return [entry for band in bands[inner[0] : inner[-1] + 1] for entry in band]


def _without_unruled(entries: list[Entry], ends_at_borders: bool) -> list[Entry]:
    """Lone words above, below or to the right of a rectangle whose cells all have borders."""
    ruled = [entry for entry in entries if entry.is_ruled]
    if not ruled:
        return entries
    left, top, right, bottom = _bounds(ruled)
    area = sum((e.right - e.left + 1) * (e.bottom - e.top + 1) for e in ruled)
    if left == right or top == bottom or area < (right - left + 1) * (bottom - top + 1):
        return entries

    def is_words(entry: Entry) -> bool:
        return not (entry.is_ruled or entry.may_span or _is_number(entry.text))

    def is_aside(row: list[Entry]) -> bool:
        return len(row) == 1 and is_words(row[0]) and not top <= row[0].top <= bottom

    rows = _rows(entries)
    outside = {row[0] for end in (rows, rows[::-1]) for row in takewhile(is_aside, end)}
    beside = [entry for entry in entries if entry.left > right and entry not in outside]
    is_column = len(beside) > 1 and (_bounds(beside)[1] <= top or 2 * len(beside) > len(rows))
    # Borders around only a few of the rows, such as the header, do not show the table's width.
    is_framed = 2 * (bottom - top + 1) > len(rows) - len(outside)
    if (ends_at_borders and is_framed) or (all(map(is_words, beside)) and not is_column):
        outside.update(beside)
    return [entry for entry in entries if entry not in outside]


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
        # It heads a section if figures follow it, or if only the later sections have a heading.
        sections = [n for n in set(range(full[0], full[-1])) - set(full) if rows[n][0].left == left]
        if has_figures(_texts(header)) or (sections and full[0] + 1 not in sections):
            is_header = False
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


def _is_number(text: str) -> bool:
    return any(map(str.isdigit, text)) and not any(map(str.isalpha, text))


def _texts(entries: list[Entry]) -> list[str]:
    return [entry.text for entry in entries]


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
    return [sorted(rows[top]) for top in sorted(rows)]


def _bounds(entries: list[Entry]) -> Bounds:
    lefts, tops, rights, bottoms, *_ = zip(*entries, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)
