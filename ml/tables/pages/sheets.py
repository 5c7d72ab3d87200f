"""A sheet on which the text is too small to be seen at once, in parts of a page's usual size."""

import math
from itertools import product
from statistics import median

import numpy as np
from PIL import Image

from ml.tables.boxes import Box, holds_middle
from ml.tables.pages.page import OVERVIEW_SIDE, Page, Window
from ml.tables.pages.pdf import PdfPage
from ml.tables.pixels.images import contrast, text_height

_LARGE_PDF, _LARGE_IMAGE = 1300, 3600  # points and pixels: above A3, and above A4 at 300 dpi
_TOO_SMALL = 4.5  # pixels of an overview, for the height of the text
_USUAL = 8
_MEASURED = 4  # times an overview
_FEWEST_WORDS = 4
_MOST_ACROSS = 10  # parts


class PartOfSheet(Page):
    def __init__(self, sheet: Page, corner: tuple[float, float], size: tuple[float, float]) -> None:
        self._sheet, self.corner, self.size = sheet, corner, size

    @property
    def box(self) -> Box:
        return *self.corner, self.corner[0] + self.size[0], self.corner[1] + self.size[1]

    def render(self, scale: float, window: Window, in_colour: bool = False) -> Image.Image:
        x, y = (int(edge * scale) for edge in self.corner)
        shifted = window[0] + x, window[1] + y, window[2] + x, window[3] + y
        return self._sheet.render(scale, shifted, in_colour)


def parts_of(sheet: Page) -> list[PartOfSheet]:
    """Those that have anything on them, each half over the next. An ordinary page has none."""
    side = OVERVIEW_SIDE / sheet.overview_scale
    if side < (_LARGE_PDF if isinstance(sheet, PdfPage) else _LARGE_IMAGE):
        return []
    if sheet.words:
        height = median(word.height for word in sheet.words)
    else:
        scale = _MEASURED * sheet.overview_scale
        height = text_height(sheet.render(scale, sheet.window(scale))) / scale
    if height * sheet.overview_scale > _TOO_SMALL:
        return []
    side = max(OVERVIEW_SIDE * height / _USUAL, 2 * max(sheet.size) / (_MOST_ACROSS + 1))
    size = min(side, sheet.size[0]), min(side, sheet.size[1])
    xs, ys = (
        np.linspace(0, whole - own, math.ceil(2 * (whole - own) / own) + 1).tolist()
        for whole, own in zip(sheet.size, size, strict=True)
    )
    parts = [PartOfSheet(sheet, corner, size) for corner in product(xs, ys)]
    if not sheet.words:
        return [part for part in parts if contrast(part.overview).max() > 40]
    boxes = [word.box for word in sheet.words]
    return [p for p in parts if sum(holds_middle(p.box, box) for box in boxes) >= _FEWEST_WORDS]
