"""A table in a CSV file. Its text is taken as typed; it has no spans, and marks no header."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter

from ml.reading.parsing import BadRecord, Notes, decode_text
from ml.recipes.table.core.table import Cell, Table
from ml.recipes.table.formats.placing import require_size

_NAMES = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
_QUOTED = re.compile(r'"[^"]*"')
Rows = dict[int, list[str]]
"""Each row by the line that it ends on."""


def parse_csv(data: bytes, notes: Notes) -> Table:
    text = decode_text(data, notes).rstrip("\x1a")
    if "\0" in text:
        raise BadRecord("it is not a text file")
    if declared := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):  # Excel's own convention
        rows = _rows(text[declared.end() - 1 :], declared[1])
    else:
        rows = _detect(text, notes)
    slots = list(rows.values())
    require_size(len(slots), len(slots[0]) if slots else 0)
    cells = (Cell(r, c, text=v.strip()) for r, row in enumerate(slots) for c, v in enumerate(row))
    return Table(len(slots), len(slots[0]), tuple(cells))


def _detect(text: str, notes: Notes) -> Rows:
    """The delimiter is the one that gives every row the same number of fields."""
    bare = _QUOTED.sub("q", text)
    present = [delimiter for delimiter in _NAMES if delimiter in bare]
    fitting, faults = {}, {}
    for delimiter in present or [","]:
        try:
            rows = _rows(text, delimiter)
            if not present or any(len(row) > 1 for row in rows.values()):
                fitting[delimiter] = rows
        except BadRecord as fault:
            faults[delimiter] = fault
    commas_are_in_numbers = not re.search(r"(?<!\d),|,(?!\d)", bare)
    if commas_are_in_numbers and len(present) > 1 and "," in fitting:
        # Rows such as 1,5;2,5 fit commas as well, and a ragged one must not be read by them.
        rival = next(delimiter for delimiter in present if delimiter != ",")
        if sum(rival in line for line in bare.split("\n")) * 2 >= len(fitting[","]):
            del fitting[","]
    if len(fitting) > 1 and "\t" not in fitting:
        raise BadRecord(
            f"its fields could be parted by {' or by '.join(_NAMES[d] for d in fitting)}; say "
            f"which with a first line such as sep={next(iter(fitting))}"
        )
    if fitting:
        return next(iter(fitting.values()))
    if not faults or (
        present == [","] and commas_are_in_numbers and "," not in bare.split("\n")[0]
    ):
        notes.add("it has no delimiter in its first line, so it is read as a single column")
        return _rows(text, "\t")
    raise faults[max(faults, key=lambda d: sum(d in line for line in bare.split("\n")))]


def _rows(text: str, delimiter: str) -> Rows:
    lines = io.StringIO(text)
    try:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    except (ValueError, TypeError):
        raise BadRecord(f"{delimiter!r} cannot be a delimiter", 1) from None
    rows, raw = {}, text.split("\n")
    try:
        for row in reader:
            if len(row) > 1 or raw[reader.line_num - 1].strip():
                rows[reader.line_num] = row
                require_size(len(rows), len(row))
    except csv.Error as error:
        raise BadRecord(f"not valid CSV ({error}); look at its quotes", reader.line_num) from None
    for usual, _ in Counter(map(len, rows.values())).most_common(1):
        for line, row in rows.items():
            if len(row) != usual:
                raise BadRecord(
                    f"its rows are ragged: this one has {len(row)} fields, and most have {usual}, "
                    f"parted by {_NAMES.get(delimiter, delimiter)}",
                    line,
                )
    return rows
