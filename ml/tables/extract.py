"""All the tables of a document. Each page goes one way, through these stages:

open        `open_document` gives a `Page` for each page of a PDF, a TIFF or an image
find        `find_tables` gives the boxes of a page's tables
structure   the recogniser splits the image in a box into a grid, with its spans and header rows
read        `read_table` gives that grid its text, and so makes a `Table`
join        `join` makes one table of those that run on over pages
interpret   `decimal_mark` says how the document writes numbers; `numbers.py` then gives values
export      a `Table` writes itself, and `files/` writes all those of a document
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

from ml.reading.parsing import BadRecord
from ml.tables.boxes import rounded
from ml.tables.cells import InvalidTable, Part, with_boxes_moved
from ml.tables.continuations import Piece, join, may_be_joined
from ml.tables.numbers import decimal_mark
from ml.tables.pages.crop import Crop
from ml.tables.pages.document import Pages, choose_pages, open_document, page_ranges
from ml.tables.pages.page import Page
from ml.tables.recogniser import Recogniser
from ml.tables.regions.detector import Detector, find_tables
from ml.tables.table import Table
from ml.tables.text.cell_text import Text, read_table
from ml.tables.text.ocr import require_ocr
from ml.tables.text.surroundings import words_around
from ml.tables.warnings import TableWarning

PASSWORD_VARIABLE = "TRAINWRIGHT_PDF_PASSWORD"


@dataclass(frozen=True)
class Choices:
    """Raises `ValueError` for one that cannot be followed."""

    pages: Pages = None
    join: bool = True
    text: Text = "auto"
    password: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.password is None:
            object.__setattr__(self, "password", os.environ.get(PASSWORD_VARIABLE) or None)
        if self.text not in get_args(Text):
            raise ValueError(
                f"text should be one of {', '.join(get_args(Text))}, not {self.text!r}"
            )
        if self.text == "ocr":
            require_ocr()
        if isinstance(self.pages, str):
            page_ranges(self.pages)


def extract(
    source: Path | bytes,
    detector: Detector,
    recogniser: Recogniser,
    choices: Choices,
    warn: Callable[[TableWarning], None],
    on_page: Callable[[int, int, int], None] = lambda *_: None,
) -> list[Table]:
    """Raises `BadRecord`. `on_page` hears a page's number, the pages done and their total."""
    pieces: list[Piece] = []
    with open_document(source, choices.password) as document:
        numbers, warning = choose_pages(choices.pages, len(document))
        to_join = choices.join and len(numbers) > 1
        if warning:
            warn(warning)
        for done, number in enumerate(numbers):
            on_page(number, done, len(numbers))
            try:
                page = document.page(number)
                pieces += read_page(page, detector, recogniser, choices.text, to_join)
            except (BadRecord, InvalidTable) as error:
                raise BadRecord(f"page {number}: {error}") from None
    return finish(pieces, to_join, warn)


def finish(pieces: list[Piece], to_join: bool, warn: Callable[[TableWarning], None]) -> list[Table]:
    """The stages that need all the pages. `review` gives it corrected pieces too."""
    tables = join(pieces) if to_join else [piece.table for piece in pieces]
    tables = _without_slight_ones(tables, warn)
    mark = decimal_mark(tables) or "."
    return [replace(table, usual_mark=mark) for table in tables]


def read_page(
    given: Page, detector: Detector, recogniser: Recogniser, text: Text, to_join: bool = False
) -> list[Piece]:
    page, boxes = find_tables(given, detector)
    pieces = []
    for box in boxes:
        table, crop = read_table(page, box, recogniser, text)
        if table.cells:
            pieces.append(Piece(_on_page(table, crop, page), given.size))
    if to_join and any(map(may_be_joined, pieces)):
        around = words_around(page, boxes)
        pieces = [replace(piece, around=around) for piece in pieces]
    return pieces


def _on_page(table: Table, crop: Crop, page: Page) -> Table:
    return replace(
        with_boxes_moved(table, lambda box: page.displayed(crop.on_page(box))),
        unplaced=(),
        warnings=tuple(TableWarning.of(each.kind, True, **each.facts) for each in table.warnings),
        parts=(Part(page.number, rounded(page.displayed(crop.box, enclosing=True))),),
    )


def _without_slight_ones(tables: list[Table], warn: Callable[[TableWarning], None]) -> list[Table]:
    tables = [table for table in tables if any(cell.text for cell in table.cells)]
    if slight := sorted({t.parts[0].page for t in tables if min(t.rows, t.columns) < 2}):
        noun = "pages" if len(slight) > 1 else "page"
        warn(TableWarning.of("too_slight", pages=f"{noun} {', '.join(map(str, slight))}"))
    return [table for table in tables if min(table.rows, table.columns) > 1]
