"""What the stages of `extract` make of a page, of a box on it, and of given cells."""

from dataclasses import dataclass, replace

from ml.reading.parsing import BadRecord
from ml.tables.boxes import Box, scaled
from ml.tables.cells import with_boxes_moved
from ml.tables.continuations import Piece
from ml.tables.extract import finish, read_page
from ml.tables.model import TableModel
from ml.tables.pages.crop import cut_out
from ml.tables.pages.page import ImagePage, Page
from ml.tables.regions.finding import as_read
from ml.tables.table import Table
from ml.tables.text.cell_text import read_by_words
from ml.tables.text.known_grid import KnownGrid
from pipelines.review.documents import Document, frame_of
from pipelines.review.drafts import Draft, DraftCell, Sheet, cell_of, doubts_of, draft_of_prediction
from pipelines.review.order import Profile, profile_of


@dataclass(frozen=True)
class Reading:
    """It holds no pixels, so that a large pile takes little memory."""

    frame: Sheet
    """Without its tables."""
    tables: list[Table]
    """With their boxes in its picture."""
    profiles: list[Profile]
    pieces: list[Piece]
    """For the document's workbook."""

    @property
    def sheet(self) -> Sheet:
        drafts = [draft_of_prediction(table, self.frame.size) for table in self.tables]
        return self.frame.model_copy(update={"tables": drafts})


def read_whole(model: TableModel, document: Document, number: int) -> Reading:
    """An image in which `extract` finds no table may be one, and is then read whole."""
    with document.open(number) as given:
        pieces = read_page(given, model.detector, model.recogniser, "auto", document.pages > 1)
        page = as_read(given)
        size, scale = frame_of(page)
        tables = [_in_picture(own, page, scale) for own in finish(pieces, False, lambda _: None)]
        if not tables and isinstance(given, ImagePage) and document.pages == 1:
            whole = _read_in(model, given, (0, 0, *page.size), scale)
            tables = list(filter(_is_one_table, whole))
    frame = Sheet(name=document.name, size=size, scale=scale, tables=[])
    return Reading(frame, tables, list(map(profile_of, tables)), pieces)


def read_box(model: TableModel, page: Page, sheet: Sheet, box: Box) -> Draft:
    """The box is in the sheet's picture."""
    if not (tables := _read_in(model, page, scaled(box, 1 / sheet.scale), sheet.scale)):
        raise BadRecord("there is no text in that box")
    return draft_of_prediction(tables[0], sheet.size)


def read_cells(model: TableModel, page: Page, sheet: Sheet, draft: Draft) -> list[DraftCell]:
    """Its cells in reading order, each with the text that lies between its lines."""
    page = as_read(page)

    def on_page(box: Box) -> Box:
        return sheet.on_page(draft, box)

    def read(by_words: bool) -> Table | None:
        crop = cut_out(page, scaled(draft.box_in(sheet.size), 1 / sheet.scale), not by_words)
        crop = crop.turned((draft.quarters - crop.quarters) % 4)
        grid = KnownGrid(
            with_boxes_moved(blank, lambda box: crop.in_image(on_page(box))), model.recogniser
        )
        return read_by_words(grid, crop, "auto") if by_words else grid.read(crop.image)

    given = draft.as_table()
    cells = (
        replace(cell, text="", marks=(), text_box=None, confidence=1.0) for cell in given.cells
    )
    blank = replace(given, cells=tuple(cells))
    table = (read(by_words=True) if page.words else None) or read(by_words=False)
    assert table
    doubts = doubts_of(table)
    return [cell_of(cell, doubts.get(cell)) for cell in table.cells]


def _read_in(model: TableModel, given: Page, box: Box, scale: float) -> list[Table]:
    """As `extract --area` does, but the box is on the page as it is levelled."""
    page = as_read(given)
    pieces = read_page(given, model.detector, model.recogniser, "auto", areas=[page.displayed(box)])
    return [_in_picture(piece.table, page, scale) for piece in pieces]


def _is_one_table(table: Table) -> bool:
    is_prose = any(warning.kind == "like_a_page" for warning in table.warnings)
    return min(table.rows, table.columns) > 1 and not is_prose


def _in_picture(table: Table, page: Page, scale: float) -> Table:
    return with_boxes_moved(table, lambda box: scaled(page.as_levelled(box), scale))
