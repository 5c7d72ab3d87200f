"""A table in a CSV file. Its text is taken as typed; it has no spans, and marks no header."""

from __future__ import annotations

from collections import Counter

from ml.reading.delimited import DELIMITERS, read_rows
from ml.reading.parsing import BadRecord, Notes, decode_plain_text
from ml.recipes.table.core.table import Cell, Table
from ml.recipes.table.formats.placing import require_size


def parse_csv(data: bytes, notes: Notes) -> Table:
    found, delimiter = read_rows(decode_plain_text(data, notes), (), notes)
    rows = {}
    for line, row in found:
        if isinstance(row, BadRecord):
            raise row
        rows[line] = row
        require_size(len(rows), len(row))
    widths = Counter(map(len, rows.values()))
    usual = max(widths, key=widths.__getitem__, default=0)
    require_size(len(rows), usual)
    for line, row in rows.items():
        if len(row) != usual:
            raise BadRecord(
                f"its rows are ragged: this one has {len(row)} fields, and most have {usual}, "
                f"parted by {DELIMITERS.get(delimiter, delimiter)}",
                line,
            )
    cells = (Cell(r, c, text=v) for r, row in enumerate(rows.values()) for c, v in enumerate(row))
    return Table(len(rows), usual, tuple(cells))
