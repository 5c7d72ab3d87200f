"""The structure and text of a synthetic table, before it has a look."""

from __future__ import annotations

from random import Random

from ml.recipes.table.core.table import Cell, Table
from ml.recipes.table.synthetic import text


def invent_table(rng: Random) -> Table:
    columns = rng.choices(range(2, 10), [2, 4, 5, 5, 3, 2, 1, 1])[0]
    grouped = columns > 2 and rng.random() < 0.15
    header_rows = rng.choices([0, 1, 2, 3], [1, 14, 6 * (columns > 2), 1 * (columns > 4)])[0]
    cells = _header(rng, header_rows, columns)
    body, rows = _body(rng, header_rows, columns, grouped)
    return Table(rows, columns, (*cells, *body), header_rows)


def _header(rng: Random, rows: int, columns: int) -> list[Cell]:
    if rows == 0:
        return []
    stub = Cell(0, 0, rowspan=rows, text="" if rng.random() < 0.15 else text.heading(rng))
    return [stub, *_headings(rng, range(rows), range(1, columns), must_span=True)]


def _headings(rng: Random, rows: range, columns: range, must_span: bool = False) -> list[Cell]:
    """A tree of headings: a group has its members below it, and a lone heading reaches down."""
    cells, start = [], columns.start
    while start < columns.stop:
        room = columns.stop - start
        fewest = 2 ** (len(rows) - 1) if must_span else 2
        if len(rows) > 1 and room >= fewest and (must_span or rng.random() < 0.7):
            width = rng.randint(fewest, min(room, fewest + 2))
            cells.append(Cell(rows.start, start, colspan=width, text=text.heading(rng)))
            cells += _headings(rng, rows[1:], range(start, start + width), must_span)
        else:
            width = 1
            cells.append(Cell(rows.start, start, rowspan=len(rows), text=text.heading(rng)))
        start, must_span = start + width, False
    return cells


def _body(rng: Random, first_row: int, columns: int, grouped: bool) -> tuple[list[Cell], int]:
    """`grouped` tables have a first column whose cells each stand for several rows."""
    longest = rng.choice([1, 2, 3, 3, 7])
    writers = [text.figures(rng) for _ in range(columns)]
    for column in range(1 + grouped):
        if rng.random() < 0.85:
            writers[column] = lambda: text.phrase(rng, 1, longest)
    if columns < 6 and rng.random() < 0.15:
        writers[rng.randrange(1, columns)] = lambda: text.phrase(rng, 1, 10)
    empty_share = rng.choice([0, 0, 0.05, 0.2])
    sectioned = not grouped and rng.random() < 0.2

    cells, row = [], first_row
    last_row = first_row + rng.choices([rng.randint(2, 10), rng.randint(10, 24)], [3, 1])[0]
    while row < last_row:
        if sectioned:
            cells.append(Cell(row, 0, colspan=columns, text=text.phrase(rng, 1, 4)))
            row += 1
        run = rng.randint(1 + sectioned, 4)
        if grouped:
            cells.append(Cell(row, 0, rowspan=run, text=writers[0]()))
        for _ in range(run):
            kept = {int(grouped), rng.randrange(1, columns)}
            for column in range(grouped, columns):
                empty = column not in kept and rng.random() < empty_share
                cells.append(Cell(row, column, text="" if empty else writers[column]()))
            row += 1
    return cells, row
