"""The structure and text of a synthetic table, before it has a look."""

from dataclasses import replace
from random import Random

from ml.recipes.table.synthetic import text
from ml.tables.cells import Cell
from ml.tables.table import Table

_SHORT_WORDS = [w.title() for w in text.BASIC_WORDS if 3 <= len(w) <= 6 and w.isascii()]


def invent_table(rng: Random) -> Table:
    columns = rng.choices(range(2, 10), [2, 4, 5, 5, 3, 2, 1, 1])[0]
    grouped = columns > 2 and rng.random() < 0.15
    weights = [1, 14, 6 if columns > 2 else 0, 1 if columns > 4 else 0]
    header_rows = rng.choices([0, 1, 2, 3], weights)[0]
    cells = _header(rng, header_rows, columns)
    body, rows = _body(rng, header_rows, columns, grouped)
    return Table(rows, columns, (*cells, *body), header_rows)


def invent_simple_table(rng: Random) -> Table:
    """Small, and of short texts, which a sequence decoder can learn in minutes."""
    rows, columns = rng.randint(3, 7), rng.randint(2, 5)
    merged = rng.randrange(1, columns - 1) if columns > 2 and rng.random() < 0.2 else columns
    cells = [
        Cell(0, column, colspan=2 if column == merged else 1, text=rng.choice(_SHORT_WORDS))
        for column in range(columns)
        if column != merged + 1
    ]
    for row in range(1, rows):
        cells.append(Cell(row, 0, text=rng.choice(_SHORT_WORDS)))
        for column in range(1, columns):
            number = f"{rng.uniform(10, 1000):.{rng.choice([0, 1])}f}"
            cells.append(Cell(row, column, text="" if rng.random() < 0.05 else number))
    return Table(rows, columns, tuple(cells), header_rows=1)


def unmerge_empty(table: Table) -> Table:
    """Only rules can show that empty slots are one cell."""
    cells = [cell for cell in table.cells if cell.text]
    for cell in table.cells:
        if not cell.text:
            rows = range(cell.row, cell.row + cell.rowspan)
            columns = range(cell.column, cell.column + cell.colspan)
            cells += [Cell(row, column) for row in rows for column in columns]
    return replace(table, cells=tuple(cells))


def _header(rng: Random, rows: int, columns: int) -> list[Cell]:
    if rows == 0:
        return []
    stub = Cell(0, 0, rowspan=rows, text="" if rng.random() < 0.15 else text.heading(rng))
    return [stub, *headings(rng, range(rows), range(1, columns), must_span=True)]


def headings(rng: Random, rows: range, columns: range, must_span: bool = False) -> list[Cell]:
    """A tree of headings: a group has its members below it, and a lone heading reaches down."""
    cells = []
    start = columns.start
    while start < columns.stop:
        room = columns.stop - start
        fewest = 2 ** (len(rows) - 1) if must_span else 2
        if len(rows) > 1 and room >= fewest and (must_span or rng.random() < 0.7):
            width = rng.randint(fewest, min(room, fewest + 2))
            cells.append(Cell(rows.start, start, colspan=width, text=text.heading(rng)))
            cells += headings(rng, rows[1:], range(start, start + width), must_span)
        else:
            width = 1
            cells.append(Cell(rows.start, start, rowspan=len(rows), text=text.heading(rng)))
        start += width
        must_span = False
    return cells


def _body(rng: Random, first_row: int, columns: int, grouped: bool) -> tuple[list[Cell], int]:
    """`grouped` tables have a first column whose cells each stand for several rows."""
    longest = rng.choice([1, 2, 3, 3, 7])
    writers = [text.figures(rng) for _ in range(columns)]
    for column in range(2 if grouped else 1):
        if rng.random() < 0.85:
            writers[column] = lambda: text.phrase(rng, 1, longest)
    if columns < 6 and rng.random() < 0.15:
        writers[rng.randrange(1, columns)] = lambda: text.phrase(rng, 1, 10)
    empty_share = rng.choice([0, 0, 0.05, 0.2])
    sectioned = not grouped and rng.random() < 0.2

    cells = []
    first_column = 1 if grouped else 0
    row = first_row
    last_row = first_row + rng.choices([rng.randint(2, 10), rng.randint(10, 24)], [3, 1])[0]
    while row < last_row:
        if sectioned:
            cells.append(Cell(row, 0, colspan=columns, text=text.phrase(rng, 1, 4)))
            row += 1
        run = rng.randint(2 if sectioned else 1, 4)
        if grouped:
            cells.append(Cell(row, 0, rowspan=run, text=writers[0]()))
        for _ in range(run):
            kept = {first_column, rng.randrange(1, columns)}
            for column in range(first_column, columns):
                empty = column not in kept and rng.random() < empty_share
                cells.append(Cell(row, column, text="" if empty else writers[column]()))
            row += 1
    return cells, row
