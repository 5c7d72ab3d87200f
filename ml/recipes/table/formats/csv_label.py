"""A table in a CSV file. Its text is taken as typed; it has no spans, and marks no header."""

from __future__ import annotations

import re
from collections import Counter
from itertools import pairwise, takewhile

from ml.reading.delimited import DELIMITERS, read_rows
from ml.reading.parsing import BadRecord, Notes, decode_text, quoted, require_text
from ml.recipes.table.formats.extent import CAPTION, FOOTNOTE, Entry, find_table, has_figures
from ml.recipes.table.formats.grids import require_size
from ml.tables.cells import Cell
from ml.tables.table import Table

Lines = dict[int, list[str]]
"""Each row by its first line."""


def parse_csv(data: bytes, notes: Notes) -> Table:
    text = require_text(decode_text(data, notes))
    found, delimiter = read_rows(text, (), notes)
    lines: Lines = {}
    width = 0
    for line, row in found:
        if isinstance(row, BadRecord):
            raise row
        lines[line] = row
        width = max(width, len(row))
        require_size(len(lines), width)
    require_size(len(lines), width)
    if delimiter == "|":
        lines = _without_markdown(lines)
    lines = _without_asides(lines, text.split("\n"), delimiter, notes)
    rows = _trimmed(_evened(lines, delimiter, notes), notes)
    cells = (Cell(r, c, text=v) for r, row in enumerate(rows) for c, v in enumerate(row))
    return Table(len(rows), len(rows[0]), tuple(cells))


def _without_markdown(lines: Lines) -> Lines:
    """Markdown rules off its header, and frames its rows with bars."""
    rule = re.compile(r"\|?(:?-+:?\|)+(:?-+:?)?")
    with_bars = [line for line, row in lines.items() if len(row) > 1]
    if len(with_bars) < 2:
        return lines
    second = with_bars[1]
    text = "|".join(lines[second])
    if not ("--" in text and rule.fullmatch(text)):
        return lines
    is_framed = text.startswith("|") and text.endswith("|")
    rows = ((line, row) for line, row in lines.items() if line != second)
    return {line: row[1:-1] if is_framed and len(row) > 2 else row for line, row in rows}


def _without_asides(lines: Lines, typed: list[str], delimiter: str, notes: Notes) -> Lines:
    """Titles above and notes below. `typed` has the file's lines, the blank ones too."""
    widths = Counter(len(row) for row in lines.values() if len(row) > 1)
    if not widths:
        return lines
    usual = max(widths, key=lambda width: (widths[width], width))
    # A sentence has a space after each comma. In some files every row does.
    spaced = {line for line in lines if re.fullmatch(r"[^,]*(, [^,]*)+", typed[line - 1])}
    sentences = spaced if delimiter == "," and 2 * len(spaced) <= widths.total() else set()
    apart = _after_gaps(lines, typed)
    first_usual = next(line for line, row in lines.items() if len(row) == usual)
    gap = max((line for line in apart if line <= first_usual), default=0)
    following = dict(pairwise(lines))
    with_figures = {line for line, row in lines.items() if has_figures(row)}

    def is_prose(line: int) -> bool:
        """Several words, and no figure in a table that has some."""
        return len(lines[line][0].split()) > 2 and bool(with_figures) and line not in with_figures

    def is_title(line: int) -> bool:
        row, below = lines[line], following.get(line)
        is_above_header = is_prose(line) and below not in with_figures
        is_marked = CAPTION.match(row[0]) or below in apart or is_above_header
        is_sentence = line in sentences and (len(row) != usual or is_marked)
        return len(row) == 1 or (line < gap and len(row) < usual) or bool(is_sentence)

    def is_note(line: int) -> bool:
        row = lines[line]
        is_marked = bool(FOOTNOTE.match(row[0]))
        is_sentence = line in sentences and (line in apart or is_marked or is_prose(line))
        return len(row) == 1 or is_sentence or (line in apart and is_marked)

    outside = {*takewhile(is_title, lines), *takewhile(is_note, reversed(lines))}
    if not outside or len(outside) == len(lines):
        return lines
    texts = quoted([typed[line - 1] for line in sorted(outside)])
    notes.add(f"lines above or below the table are left out: {texts}")
    return {line: row for line, row in lines.items() if line not in outside}


def _after_gaps(lines: Lines, typed: list[str]) -> set[int]:
    """The rows below a blank line, or below two where most rows have one, as from CR CR LF."""

    def below(blanks: int) -> set[int]:
        later = (line for line in lines if line > blanks)
        return {n for n in later if not "".join(typed[n - 1 - blanks : n - 1]).strip()}

    return below(2) if 3 * len(below(1) - {min(lines)}) > 2 * (len(lines) - 1) else below(1)


def _evened(lines: Lines, delimiter: str, notes: Notes) -> list[list[str]]:
    """A short row is filled up. A long one may hide a delimiter in a field, and is refused."""
    (first, header), *body = lines.items()
    # Some programs end every row with a delimiter. In only some rows, it is a shifted empty cell.
    is_even = len({len(row) for _, row in body if any(row)}) == 1
    for line, row in lines.items():
        if any(row[len(header) :]) or (len(row) > len(header) and any(row) and not is_even):
            raise BadRecord(
                f"its rows are ragged: this one has {len(row)} fields, and line {first} has "
                f"{len(header)}. Put quotes around a field that holds "
                f'{DELIMITERS.get(delimiter, delimiter)}, as in "1{delimiter}200", '
                "or an empty line below a title",
                line,
            )
    if any(len(row) > len(header) and row[len(header) - 1] for _, row in body):
        notes.add("every row has more fields than the first; they are empty, and are left out")
    if short := [str(line) for line, row in lines.items() if len(row) < len(header)]:
        notes.add(
            f"short rows are filled up with empty cells at their end: line {', '.join(short[:10])}"
        )
    return [(row + [""] * len(header))[: len(header)] for row in lines.values()]


def _trimmed(rows: list[list[str]], notes: Notes) -> list[list[str]]:
    """A spreadsheet writes every cell of its sheet, so that a title has delimiters too."""
    entries = [
        Entry(x, y, x, y, text, may_span=True)
        for y, row in enumerate(rows, 1)
        for x, text in enumerate(row, 1)
        if text
    ]
    if not entries:
        return rows
    left, top, right, bottom = find_table(entries, notes)
    margins = left - 1, top - 1, len(rows[0]) - right, len(rows) - bottom
    is_all_kept = all(left <= e.left <= right and top <= e.top <= bottom for e in entries)
    if any(margins) and is_all_kept:
        notes.add("empty rows and columns around the table are left out")
    return [row[left - 1 : right] for row in rows[top - 1 : bottom]]
