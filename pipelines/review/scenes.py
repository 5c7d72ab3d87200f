"""A table with all that is around it, upright: what is shown, and what a label is cut from."""

from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from ml.tables.boxes import Box, holds_middle, moved
from ml.tables.cells import Cell, with_boxes_moved
from ml.tables.exports.pictures import open_image
from ml.tables.grid.recogniser import GridRecogniser, ready_recogniser
from ml.tables.model import TableModel
from ml.tables.pages.crop import Crop, cut_out
from ml.tables.pages.document import open_document
from ml.tables.pages.page import Page
from ml.tables.pages.words import LOWER, RAISE
from ml.tables.pixels.images import text_height, text_height_within_limits, window_of
from ml.tables.pixels.skew import View, measure_skew
from ml.tables.regions.detector import as_read
from ml.tables.table import Table
from ml.tables.text.cell_text import read_by_words
from ml.tables.text.proofreading import are_sound
from ml.tables.text.word_breaks import without_leaders
from ml.tables.tokens import UNREADABLE
from ml.tables.words.placement import fill_from_words


@dataclass(frozen=True)
class Scene:
    """It holds no pixels, so that a large pile of documents takes little memory."""

    file: Path
    page: int | None
    """None for the image of one table."""
    quarters: int = 0

    def open(self, password: str | None) -> Crop:
        if self.page is None:
            return _straightened(open_image(self.file), self.quarters)
        with open_document(self.file, password) as document:
            return turned_to(whole_page(as_read(document.page(self.page))), self.quarters)


def whole_page(page: Page) -> Crop:
    return cut_out(page, (0, 0, *page.size), for_reading=True)


def turned_to(crop: Crop, quarters: int) -> Crop:
    return crop.turned((quarters - crop.quarters) % 4)


def read_table(model: TableModel, scene: Crop, box: Box) -> Table:
    """With its boxes in the scene."""
    own = _part(scene, box)
    table = read_by_words(model.recogniser, own, "auto") if own.words else None
    table = table or model.recogniser.read(own.image, is_upright=True)
    return with_boxes_moved(table, lambda inner: moved(inner, *own.box[:2]))


def read_cells(model: TableModel, scene: Crop, box: Box, table: Table) -> list[Cell]:
    """The text in each cell's box, for a table in that box of the scene."""
    own = _part(scene, box)
    table = with_boxes_moved(table, lambda outer: moved(outer, -own.box[0], -own.box[1]))
    words = without_leaders(own.words)
    if words and are_sound(words, own.image):
        blank = replace(table, cells=tuple(replace(c, text="", marks=()) for c in table.cells))
        filled = fill_from_words(blank, [word.plain for word in words], own.image)
        return [_without_indices(cell) for cell in filled.cells]
    grey = own.image.convert("L")
    reader = (
        model.recogniser if isinstance(model.recogniser, GridRecogniser) else ready_recogniser()
    )
    seen = reader.read_boxes(grey, text_height(grey), [c.box or box for c in table.cells])
    return [cell or Cell(0, 0) for cell in seen]


def _without_indices(cell: Cell) -> Cell:
    text = cell.text.replace(RAISE, "").replace(LOWER, "")
    return replace(cell, text=text, marks=(), confidence=float(UNREADABLE not in text))


def _part(scene: Crop, box: Box) -> Crop:
    window = window_of(box, scene.image)
    inside = (word for word in scene.words if holds_middle(window, word.box))
    words = [word.moved(lambda own: moved(own, -window[0], -window[1])) for word in inside]
    return Crop(scene.image.crop(window), words, window)


def _straightened(image: Image.Image, quarters: int) -> Crop:
    image = image.rotate(90 * quarters, expand=True)
    view = View(image.convert("L"))
    height = text_height_within_limits(view.image)
    if slope := measure_skew(view.image, height, far=True):
        view.straighten(slope, height)
        image = view.image
    return Crop(image, [], (0, 0, *image.size))
