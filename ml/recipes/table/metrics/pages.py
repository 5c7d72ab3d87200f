"""How the tables that were extracted from a page agree with its true ones."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image

from ml.tables.boxes import holds_middle
from ml.tables.cells import box_of
from ml.tables.table import Table


class PageScore(NamedTuple):
    right: list[bool]
    """For each true table: does a found one have every text in the same row and column?"""
    false: int
    """How many found tables lie where there is none."""

    @property
    def faults(self) -> int:
        return self.right.count(False) + self.false


class ShownPage(NamedTuple):
    name: str
    image: Image.Image
    found: list[Table]
    true: list[Table]
    score: PageScore


def score_page(found: Sequence[Table], true: Sequence[Table]) -> PageScore:
    read = [placed_texts(table) for table in found]
    false = sum(not any(coincide(table, other) for other in true) for table in found)
    return PageScore([placed_texts(table) in read for table in true], false)


def placed_texts(table: Table) -> dict[tuple[int, int], str]:
    """Each cell's letters and digits at its top left slot, less rows and columns without any."""
    texts = {
        (cell.row, cell.column): text
        for cell in table.cells
        if (text := "".join(filter(str.isalnum, unicodedata.normalize("NFKC", cell.text))))
    }
    rows, columns = (sorted({place[axis] for place in texts}) for axis in (0, 1))
    return {(rows.index(y), columns.index(x)): text for (y, x), text in texts.items()}


def coincide(one: Table, other: Table) -> bool:
    return holds_middle(box_of(one), box_of(other)) or holds_middle(box_of(other), box_of(one))
