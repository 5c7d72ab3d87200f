"""A table in a CSV file. Its text is taken as typed; it has no spans, and marks no header."""

from __future__ import annotations

import re
from collections import Counter
from itertools import takewhile

from ml.reading.delimited import DELIMITERS, read_rows
from ml.reading.parsing import BadRecord, Notes, decode_text, quoted, require_text
from ml.recipes.table.core.table import Cell, Table
from ml.recipes.table.formats.extent import CAPTION, FOOTNOTE, Entry, find_table
from ml.recipes.table.formats.placing import require_size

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
    lines = _without_asides(lines, text.split("\n"), notes)
    rows = _trimmed(_evened(lines, delimiter, notes), notes)
    cells = (Cell(r, c, text=v) for r, row in enumerate(rows) for c, v in enumerate(row))
    return Table(len(rows), len(rows[0]), tuple(cells))


def _without_markdown(lines: Lines) -> Lines:
    """Markdown rules off its header, and frames its rows with bars."""
    rule = re.compile(r"\|?(:?-+:?\|)+(:?-+:?)?")
    second = [line for line, row in lines.items() if len(row) > 1][1:2]
    if not (second and "--" in (text := "|".join(lines[second[0]])) and rule.fullmatch(text)):
        return lines
    is_framed = text.startswith("|") and text.endswith("|")
    rows = ((line, row) for line, row in lines.items() if line != second[0])
    return {line: row[1:-1] if is_framed and len(row) > 2 else row for line, row in rows}


def _without_asides(lines: Lines, typed: list[str], notes: Notes) -> Lines:
    """Titles above and notes below. `typed` has the file's lines, the blank ones too."""
    widths = Counter(len(row) for row in lines.values() if len(row) > 1)
    if not widths:
        return lines
    usual = max(widths, key=lambda width: (widths[width], width))
    # A sentence has a space after each comma. In some files every row does.
    spaced = {line for line in lines if re.fullmatch(r"[^,]*(, [^,]*)+", typed[line - 1])}
    sentences = spaced if 2 * len(spaced) <= widths.total() else set()
    first_usual = next(line for line, row in lines.items() if len(row) == usual)
    gap = max((n for n in range(1, first_usual) if not typed[n - 1].strip()), default=0)

    def is_title(line: int) -> bool:
        row = lines[line]
        is_marked = CAPTION.match(row[0]) or not "".join(typed[line : line + 1]).strip()
        is_sentence = line in sentences and (len(row) != usual or is_marked)
        return len(row) == 1 or (line < gap and len(row) < usual) or bool(is_sentence)

    def is_note(line: int) -> bool:
        row = lines[line]
        is_apart = not typed[line - 2].strip()
        is_sentence = line in sentences and (is_apart or FOOTNOTE.match(row[0]))
        return len(row) == 1 or bool(is_sentence or (is_apart and FOOTNOTE.match(row[0])))

    outside = {*takewhile(is_title, lines), *takewhile(is_note, reversed(lines))}
    if not outside or len(outside) == len(lines):
        return lines
    texts = quoted([typed[line - 1] for line in sorted(outside)])
    notes.add(f"lines above or below the table are left out: {texts}")
    return {line: row for line, row in lines.items() if line not in outside}


def _evened(lines: Lines, delimiter: str, notes: Notes) -> list[list[str]]:
    """A short row is filled up. A long one may hide a delimiter in a field, and is refused."""
    (first, header), *_ = lines.items()
    for line, row in lines.items():
        if any(row[len(header) :]):
            raise BadRecord(
                f"its rows are ragged: this one has {len(row)} fields, and line {first} has "
                f"{len(header)}. Put quotes around a field that holds "
                f'{DELIMITERS.get(delimiter, delimiter)}, as in "1{delimiter}200", '
                "or an empty line below a title",
                line,
            )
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
