"""All the tables of a document, read page by page."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from ml.reading.parsing import BadRecord
from ml.recipes.table.core.boxes import holds_middle, rounded, with_boxes_moved
from ml.recipes.table.core.found import FoundTable, Part
from ml.recipes.table.core.numbers import decimal_mark
from ml.recipes.table.core.table import Box, InvalidTable, Table
from ml.recipes.table.documents.cutting import Crop, cut_out
from ml.recipes.table.documents.finding import find_tables
from ml.recipes.table.documents.joining import Piece, join
from ml.recipes.table.documents.ocr import require_ocr
from ml.recipes.table.documents.opening import Pages, choose_pages, open_document, page_ranges
from ml.recipes.table.documents.page import Page
from ml.recipes.table.inference.cell_text import Text, read_by_ocr, read_by_words

if TYPE_CHECKING:
    from ml.recipes.table.inference.model import TableModel

PASSWORD_VARIABLE = "TRAINWRIGHT_PDF_PASSWORD"
_CAPTION_ROOM = 0.09  # of the page's height
_ADVICE = {
    "If it is text, give its words": "If it is text, try --text ocr",
    " Crop it to the table": " Check that it is one",
}
"""What helps with an image, and what does instead with a document."""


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
    model: TableModel,
    source: Path | bytes,
    choices: Choices,
    warn: Callable[[str], None],
    on_page: Callable[[int, int, int], None] = lambda *_: None,
) -> list[FoundTable]:
    """Raises `BadRecord`. `on_page` hears a page's number, the pages done and their total."""
    pieces: list[Piece] = []
    with open_document(source, choices.password) as document:
        numbers, warning = choose_pages(choices.pages, len(document))
        if warning:
            warn(warning)
        for done, number in enumerate(numbers):
            on_page(number, done, len(numbers))
            try:
                pieces += _read_page(model, document.page(number), choices.text)
            except (BadRecord, InvalidTable) as error:
                raise BadRecord(f"page {number}: {error}") from None
    tables = join(pieces) if choices.join else [piece.table for piece in pieces]
    if slight := sorted({table.parts[0].page for table in tables if _is_slight(table)}):
        noun = "pages" if len(slight) > 1 else "page"
        pages = f"{noun} {', '.join(map(str, slight))}"
        warn(f"what seemed a table on {pages} has only one row or column, and is left out")
    tables = [table for table in tables if _has_text(table) and not _is_slight(table)]
    mark = decimal_mark(tables) or "."
    return [replace(table, _usual_mark=mark) for table in tables]


def _is_slight(table: Table) -> bool:
    return min(table.rows, table.columns) < 2 and _has_text(table)


def _has_text(table: Table) -> bool:
    return any(cell.text for cell in table.cells)


def _read_page(model: TableModel, given: Page, text: Text) -> list[Piece]:
    page, boxes = find_tables(given, model._detector)
    pieces = []
    for box in boxes:
        table, crop = _read_table(model, page, box, text)
        if table.cells:
            pieces.append(Piece(_on_page(table, crop, page), given.size, _words_above(page, box)))
    return pieces


def _read_table(model: TableModel, page: Page, box: Box, text: Text) -> tuple[Table, Crop]:
    if text in ("auto", "pdf"):
        crop = cut_out(page, box, for_reading=False)
        if text == "pdf" and not crop.words:
            raise BadRecord("its table has no words of the PDF's own. Read it with --text auto")
        if crop.words and (table := read_by_words(model, crop, text)):
            return table, crop
        if not crop.words:
            return model._read_one(crop.image), crop
    crop = cut_out(page, box, for_reading=True)
    return read_by_ocr(model, crop) if text == "ocr" else (model._read_one(crop.image), crop)


def _on_page(table: Table, crop: Crop, page: Page) -> FoundTable:
    cells = with_boxes_moved(table, lambda box: page.displayed(crop.on_page(box))).cells
    warnings = []
    for warning in table.warnings:
        for advice, instead in _ADVICE.items():
            warning = warning.replace(advice, instead)
        warnings.append(warning)
    part = Part(page.number, rounded(page.displayed(crop.box, enclosing=True)))
    return FoundTable(
        table.rows, table.columns, cells, table.header_rows, warnings=tuple(warnings), parts=(part,)
    )


def _words_above(page: Page, box: Box) -> str:
    room = 0, box[1] - _CAPTION_ROOM * page.size[1], page.size[0], box[1]
    return " ".join(word.text for word in page.words if holds_middle(room, word.box))
