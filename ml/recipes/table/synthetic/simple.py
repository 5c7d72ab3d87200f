"""Small, clean tables of short texts, which a sequence decoder can learn in minutes."""

from __future__ import annotations

from random import Random

from ml.recipes.table.core.table import Cell, Table
from ml.recipes.table.synthetic.text import WORDS

_SHORT_WORDS = [word.title() for word in WORDS if 3 <= len(word) <= 6 and word.isascii()]


def invent_simple_table(rng: Random) -> Table:
    rows, columns = rng.randint(3, 7), rng.randint(2, 5)
    merged = rng.randrange(1, columns - 1) if columns > 2 and rng.random() < 0.2 else columns
    cells = [
        Cell(0, column, colspan=1 + (column == merged), text=rng.choice(_SHORT_WORDS))
        for column in range(columns)
        if column != merged + 1
    ]
    for row in range(1, rows):
        cells.append(Cell(row, 0, text=rng.choice(_SHORT_WORDS)))
        for column in range(1, columns):
            number = f"{rng.uniform(10, 1000):.{rng.choice([0, 1])}f}"
            cells.append(Cell(row, column, text="" if rng.random() < 0.05 else number))
    return Table(rows, columns, tuple(cells), header_rows=1)
