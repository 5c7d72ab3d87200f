"""From rows of cells, as HTML and its relatives list them, to a grid."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ml.reading.parsing import BadRecord, composed
from ml.tables.cells import Cell
from ml.tables.limits import MAX_SLOTS, MAX_SPAN
from ml.tables.table import Table
from ml.tables.tokens import style_runs, tag_runs


def parse_spans(attributes: Mapping[str, str | None]) -> tuple[int, int]:
    """A cell's rowspan and colspan."""
    spans = {name: (attributes.get(name) or "").strip() or "1" for name in ("rowspan", "colspan")}
    for name, value in spans.items():
        if not re.fullmatch(r"[0-9]{1,9}", value) or not 0 < int(value) <= MAX_SPAN:
            raise BadRecord(f'{name}="{value:.20}" is not a usable span; the limit is {MAX_SPAN:,}')
    return int(spans["rowspan"]), int(spans["colspan"])


def require_size(rows: int, columns: int) -> None:
    if rows * columns == 0:
        raise BadRecord("it has no cells")
    if rows * columns > MAX_SLOTS:
        raise BadRecord(f"its {rows:,} × {columns:,} cells are above the limit of {MAX_SLOTS:,}")


def place_rows(rows: Sequence[Sequence[Cell]], header_rows: int) -> Table:
    """As a browser does: each cell takes its row's first slot that no cell above reaches into."""
    placed = []
    widths = [0] * len(rows)
    busy_until: dict[int, int] = {}
    for row, cells in enumerate(rows):
        column = 0
        for cell in cells:
            while busy_until.get(column, 0) > row:
                column += 1
            where = f"the cell at row {row + 1}, column {column + 1}"
            end = column + cell.colspan
            require_size(len(rows), end)
            if row + cell.rowspan > len(rows):
                raise BadRecord(f"{where} spans {cell.rowspan} rows, past the last row")
            if any(busy_until.get(slot, 0) > row for slot in range(column, end)):
                raise BadRecord(f"{where} overlaps a cell that spans down from above")
            busy_until |= dict.fromkeys(range(column, end), row + cell.rowspan)
            for covered in range(row, row + cell.rowspan):
                widths[covered] += cell.colspan
            placed.append(replace(cell, row=row, column=column))
            column = end
    require_size(len(rows), max(widths, default=0))
    usual = Counter(filter(None, widths)).most_common(1)[0][0]
    for row, width in enumerate(widths):
        if width != usual:  # which cell is missing cannot be told
            raise BadRecord(
                f"its rows are ragged: row {row + 1} has cells for {width} columns, and row "
                f"{widths.index(usual) + 1} for {usual}"
            )
    return Table(len(rows), usual, tuple(placed), header_rows)


def with_accents_joined(table: Table) -> Table:
    """macOS stores them apart from their letters, which would make two labels of one text."""

    def joined(cell: Cell) -> Cell:
        if composed(cell.text) == cell.text:
            return cell
        runs = style_runs(cell.text, cell.marks)
        text, marks = tag_runs((composed(run), styles) for run, styles in runs)
        return replace(cell, text=text, marks=marks)

    if all(cell.text.isascii() for cell in table.cells):
        return table
    return replace(table, cells=tuple(map(joined, table.cells)))


def without_columns(table: Table, hidden: set[int]) -> Table:
    if not hidden:
        return table
    shown = [column for column in range(table.columns) if column not in hidden]
    require_size(table.rows, len(shown))
    cells = []
    for cell in table.cells:
        start, stop = (bisect_left(shown, x) for x in (cell.column, cell.column + cell.colspan))
        if start < stop:
            cells.append(replace(cell, column=start, colspan=stop - start))
    return replace(table, columns=len(shown), cells=tuple(cells))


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


def as_printed(table: Table) -> Table:
    """For a table whose cells a person has typed."""
    return with_accents_joined(replace(table, cells=tuple(map(_with_plain_spaces, table.cells))))


def _with_plain_spaces(cell: Cell) -> Cell:
    """No image shows the spaces around a value, or that a space is a no-break one."""
    text = cell.text.strip().replace("\xa0", " ").replace("\u202f", " ")
    lost = len(cell.text) - len(cell.text.lstrip())
    marks = tuple((min(max(0, offset - lost), len(text)), tag) for offset, tag in cell.marks)
    return cell if text == cell.text else replace(cell, text=text, marks=marks)
