"""A table with all that is around it, upright: what is shown, and what a label is cut from."""

from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from ml.recipes.table.core.boxes import holds_middle, moved, with_boxes_moved
from ml.recipes.table.core.pictures import open_image
from ml.recipes.table.core.table import Box, Cell, Table
from ml.recipes.table.core.tokens import UNREADABLE
from ml.recipes.table.documents.cutting import Crop, cut_out
from ml.recipes.table.documents.finding import as_read
from ml.recipes.table.documents.opening import open_document
from ml.recipes.table.documents.page import Page
from ml.recipes.table.documents.settling import without_leaders
from ml.recipes.table.documents.words import LOWER, RAISE
from ml.recipes.table.formats.words import fill_from_words
from ml.recipes.table.imaging.images import text_height, text_height_within_limits, window_of
from ml.recipes.table.imaging.skew import measure_skew
from ml.recipes.table.imaging.views import View
from ml.recipes.table.inference.cell_text import are_sound, read_by_words
from ml.recipes.table.inference.model import TableModel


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
    table = read_by_words(model, own, "auto") if own.words else None
    table = table or model._read_one(own.image, is_upright=True)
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
    seen = model._read_boxes(grey, text_height(grey), [c.box or box for c in table.cells])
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
