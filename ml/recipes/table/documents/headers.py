"""A table's header rows. Word tags every first row as one and others none, so the page decides."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ml.recipes.table.documents.tags import TaggedCell
from ml.tables.boxes import scaled
from ml.tables.cells import Cell
from ml.tables.pages.page import Page

LONGEST_HEADING = 40  # characters
_NAME = re.compile(r"[^\W\d_]{2}|[\u3000-\ud7af]|^(19|20)\d\d$|^\D*[^\W\d_]\D*$")
_COMPARED_ROWS = 8
_OTHER_SHADE = 12  # grey levels


class _Look(NamedTuple):
    """Of a cell, or as means over cells."""

    shade: float
    length: float
    bold: float
    named: float
    centred: float
    in_capitals: float
    without_digits: float


def is_a_name(text: str) -> bool:
    """It has a word, or letters and no digit, or is a year, unlike a figure."""
    return bool(_NAME.search(text))


def header_rows(tagged: Sequence[TaggedCell], cells: Sequence[Cell], page: Page) -> int:
    """The first `cells` are those that are `tagged`, and the others are empty."""
    rows = max(cell.row + cell.rowspan for cell in cells)
    first = min(cell.row for cell in cells if cell.text)
    # The first column may stand out in every row.
    filled = [(own, cell) for own, cell in zip(tagged, cells, strict=False) if cell.column]
    as_tagged = min((cell.row for own, cell in filled if not own.is_header), default=first)
    looks = defaultdict(list)
    pixels = np.asarray(page.overview)
    for own, cell in filled:
        if cell.row < first + _COMPARED_ROWS:
            looks[cell.row].append(_look_of(own, cell, pixels, page.overview_scale))
    head = looks.pop(first, [])
    if not (head and looks and _stands_out(head, list(looks.values()), as_tagged > first)):
        return 0
    count = max(as_tagged, first + 1)
    while count < rows and any(_heads_more(cell, count, cells) for cell in cells):
        count += 1
    return count if count < min(rows, first + _COMPARED_ROWS) else first + 1


def _look_of(own: TaggedCell, cell: Cell, pixels: np.ndarray, scale: float) -> _Look:
    box, text = cell.box or own.box, cell.text
    x0, y0, x1, y1 = map(round, scaled(box, scale))
    greys = np.bincount(pixels[y0 : y1 + 1 : 2, x0 : x1 + 1 : 2].ravel(), minlength=1)
    left, right = own.box[0] - box[0], box[2] - own.box[2]
    return _Look(
        shade=int(greys.argmax()),
        length=len(text),
        bold=own.is_bold,
        named=is_a_name(text),
        centred=abs(left - right) < 3 and left > 8,
        in_capitals=text.isupper(),
        without_digits=not any(map(str.isdigit, text)),
    )


def _stands_out(first: list[_Look], below: list[list[_Look]], is_tagged: bool) -> bool:
    """By its shade, its weight, or as names above figures. Or by two weaker signs."""
    rows = np.array([np.mean(row, axis=0) for row in below])
    head, body = _Look(*np.mean(first, axis=0)), _Look(*rows.mean(axis=0))
    more = _Look(*np.subtract(head, body))
    if head.named < 0.5:
        return is_tagged and more.bold > 0.5
    is_shaded = head.shade < 250 and np.mean(np.abs(rows[:, 0] - head.shade) > _OTHER_SHADE) > 0.7
    if is_shaded or more.bold > 0.45:
        return True
    if head.length > 1.5 * LONGEST_HEADING:
        return False
    if len(first) == 1:  # as in a list of properties and their values
        return more.named > 0.95 and head.length < LONGEST_HEADING
    signs = [is_tagged, head.length < 0.6 * body.length, more.named > 0.2]
    signs += [own > 0.35 for own in (more.centred, more.in_capitals, more.without_digits)]
    return more.named > 0.7 or (head.without_digits > 0.5 and sum(signs) > 1)


def _heads_more(cell: Cell, count: int, cells: Sequence[Cell]) -> bool:
    """Whether it reaches below that many rows, or spans columns that the next row names."""
    stop = cell.row + cell.rowspan
    if stop != count or not (cell.colspan > 1 and cell.text):
        return cell.row < count < stop and bool(cell.text)
    columns = range(cell.column, cell.column + cell.colspan)
    below = [other.text for other in cells if other.row == count and other.column in columns]
    starts_data = sum(c.column == 0 and c.row <= count and bool(c.text) for c in cells) > 1
    return cell.column > 0 and sum(map(is_a_name, below)) > 1 and not starts_data
