"""A tagged page as a label. Tags lie, so each table and each page is verified, or says why not."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from ml.reading.parsing import composed
from ml.recipes.table.documents.edges import Edges
from ml.recipes.table.documents.grids import Grid, GridFinder, Unsound, in_frames
from ml.recipes.table.documents.headers import LONGEST_HEADING, header_rows, is_a_name
from ml.recipes.table.documents.tags import TaggedCell, TaggedPage, TaggedTable
from ml.recipes.table.documents.untagged import MARKER, in_columns, is_large, pictured
from ml.tables.boxes import Box, area, common, enclose, grown, holds_middle, rounded
from ml.tables.cells import Cell, InvalidTable, box_of
from ml.tables.pages.page import Page
from ml.tables.pages.words import (
    UNMAPPED,
    PageWord,
    main_direction,
    with_superscripts,
)
from ml.tables.regions.detector import Detector
from ml.tables.table import Table
from ml.tables.tokens import UNREADABLE

_CONTENTS = re.compile(r"(pages?|seite|p[áa]gina|頁|页)( no\.?| number)?", re.IGNORECASE)
_PAGE_NUMBER = re.compile(r"[0-9]{1,3}")
_MOST_IN_A_FOOT = 3  # cells
_TOUCHING = 9  # points


@dataclass
class PageLabel:
    tables: list[Table] = field(default_factory=list)
    """The sound ones. Their cells' boxes are in the page, and together are the table's box."""
    refused: list[tuple[Box, str]] = field(default_factory=list)
    """Each part that keeps the page from being a label, and why."""
    ragged: int = 0
    """How many of the sound tables were not rectangular as tagged."""


def label_page(page: Page, tagged: TaggedPage, detector: Detector) -> PageLabel:
    label = PageLabel()
    if tagged.tables:
        edges = Edges(page, (word.box for word in tagged.words if word.quarters is not None))
        label = _label_tables(page, tagged, edges)
    if not label.refused:
        contents = set(map(id, tagged.contents))
        boxes = [box_of(table) for table in label.tables]
        others = [word for word in _outside(tagged.words, boxes) if id(word) not in contents]
        if suspect := in_columns(others) or pictured(page, tagged.pictures, boxes, detector):
            label.refused.append((suspect, "what seems an untagged table"))
    return label


def _label_tables(page: Page, tagged: TaggedPage, edges: Edges) -> PageLabel:
    sound: dict[TaggedTable, tuple[Table, Grid]] = {}
    refused: dict[TaggedTable, str] = {}
    for table in tagged.tables:
        try:
            sound[table] = _verified(table, page, tagged, edges)
        except Unsound as error:
            refused[table] = str(error)
    # One that touches unsound rows may be a mere part of a table.
    near = [grown(_box_of_rows(t.rows), _TOUCHING) for t in refused if _has_columns(t.rows)]
    for table in [t for t in sound if any(area(common(box_of(sound[t][0]), b)) for b in near)]:
        del sound[table]
        refused[table] = "a table that is tagged in parts"
    label = PageLabel([table for table, _ in sound.values()])
    label.ragged = sum(grid.was_ragged for _, grid in sound.values())
    doubted = [cell for table in refused if not table.is_nested for cell in table.filled]
    for table in in_frames(doubted, edges, page.overview_scale):
        with suppress(Unsound):
            found, grid = _verified(table, page, tagged, edges)
            if grid.is_ruled:
                label.tables.append(found)
                label.ragged += 1
    boxes = [box_of(table) for table in label.tables]
    for table, reason in refused.items():
        rest = [[cell for cell in row if _outside(cell.words[:1], boxes)] for row in table.rows]
        # What is left may be a title, a note or a framed paragraph, which are no tables.
        if _has_columns(rest) or (table.is_nested and any(rest)):
            label.refused.append((_box_of_rows(rest), reason))
    return label


def _verified(
    table: TaggedTable, page: Page, tagged: TaggedPage, edges: Edges
) -> tuple[Table, Grid]:
    """Raises `Unsound`."""
    words = [word for cell in table.filled for word in cell.words]
    _require_legible(table, words, page)
    own = set(map(id, words))
    in_cells = (word for other in tagged.tables for cell in other.filled for word in cell.words)
    others = [word for word in (*tagged.prose, *in_cells) if id(word) not in own]
    boxes = np.reshape([word.box for word in others], (-1, 4)) * page.overview_scale
    grid = GridFinder(table, edges, page.overview_scale).find(boxes, tagged.untagged)
    found = _as_table(grid, page)
    if len(_outside(others, [box_of(found)])) < len(others):
        raise Unsound("a table with text in no cell")
    _require_data(found, grid)
    return found, grid


def _has_columns(rows: list[list[TaggedCell]]) -> bool:
    """Not a single line of text, as in the foot of a page."""
    filled = [own for row in rows if (own := [cell for cell in row if cell.words])]
    if len(filled) == 1 and all(c.box[3] - c.box[1] < 2 * c.words[0].height for c in filled[0]):
        return len(filled[0]) > _MOST_IN_A_FOOT
    return any(len(row) > 1 for row in filled)


def _box_of_rows(rows: list[list[TaggedCell]]) -> Box:
    return enclose(cell.box for row in rows for cell in row if cell.words)


def _outside(words: Sequence[PageWord], boxes: Sequence[Box]) -> list[PageWord]:
    return [word for word in words if not any(holds_middle(box, word.box) for box in boxes)]


def _require_legible(table: TaggedTable, words: Sequence[PageWord], page: Page) -> None:
    if table.is_nested:
        raise Unsound("a table in a table")
    if main_direction(words) or any(word.quarters is None for word in words):
        raise Unsound("a table with turned text")
    if sum(UNREADABLE in w.text or w.is_hidden for w in words) > UNMAPPED * len(words):
        raise Unsound("text that is not what it shows")
    if not all(holds_middle((0, 0, *page.size), word.box) for word in words):
        raise Unsound("a table that runs off its edge")
    pictures = (box for row in table.rows for cell in row for box in cell.pictures)
    if any(is_large(box, page) for box in pictures):
        raise Unsound("a table for layout")


def _as_table(grid: Grid, page: Page) -> Table:
    xs, ys = (lines / page.overview_scale for lines in grid.lines)
    places = [
        *grid.places.tolist(),
        *([x, y, x + 1, y + 1] for x, y in np.argwhere(grid.slots() < 0).tolist()),
    ]
    cells = []
    for number, (x0, y0, x1, y1) in enumerate(places):
        own = grid.cells[number] if number < len(grid.cells) else TaggedCell()
        text, marks = with_superscripts(composed(" ".join(word.text for word in own.words)))
        box = rounded((float(xs[x0]), float(ys[y0]), float(xs[x1]), float(ys[y1])))
        text_box = rounded(own.box) if own.words else None
        cells.append(Cell(y0, x0, y1 - y0, x1 - x0, text, marks, box, text_box))
    try:
        return Table(len(ys) - 1, len(xs) - 1, tuple(cells), header_rows(grid.cells, cells, page))
    except InvalidTable:
        raise Unsound("cells that overlap") from None


def _require_data(table: Table, grid: Grid) -> None:
    by_row = groupby((cell for cell in table.cells if cell.text), lambda cell: cell.row)
    rows = [list(cells) for _, cells in by_row]
    if rows[0][0].colspan == table.columns:
        raise Unsound("a title as a row")
    if rows[-1][0].colspan == table.columns and len(rows[-1][0].text) > LONGEST_HEADING:
        raise Unsound("a note as a row")
    last = [cell for row in rows for cell in row if cell.column + cell.colspan == table.columns]
    if len(rows) > 8 and len(last) == 1 and last[0] in rows[-1]:  # as a page's number is
        raise Unsound("a table with text outside its frame")
    full = [row for row in rows if len(row) > 1]
    if len(full) < 2:
        raise Unsound("a table for layout")
    numbers = [int(row[-1].text) for row in full if _PAGE_NUMBER.fullmatch(row[-1].text)]
    rises = np.diff(numbers)
    is_paged = len(numbers) > max(2, 0.6 * len(full)) and np.mean(rises >= 0) > 0.85 and rises.any()
    is_titled = np.mean([len(row[-2].text) > 5 and is_a_name(row[-2].text) for row in full]) > 0.7
    is_data = grid.is_ruled and table.header_rows
    if is_titled and ((is_paged and not is_data) or _CONTENTS.fullmatch(rows[0][-1].text)):
        raise Unsound("a table of contents")
    if grid.has_rules:
        return
    if np.mean([bool(MARKER.fullmatch(row[0].text)) for row in full]) > 0.7 and table.columns < 4:
        raise Unsound("a table for layout")
    figures = sum(not is_a_name(row[-1].text) for row in full)
    if not table.header_rows and (figures < len(full) / 2 or len(full) < 3):
        raise Unsound("a table for layout")
