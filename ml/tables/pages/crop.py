"""Cuts a table out of its page, with the page's words in it."""

import math
from dataclasses import dataclass, replace
from statistics import median
from typing import Self

from PIL import Image, ImageOps

from ml.reading.images import MAX_PIXELS
from ml.tables.boxes import Box, area, enclose, grown, holds_middle, moved, scaled, turned
from ml.tables.pages.page import Page
from ml.tables.pages.words import PageWord, are_ocr, main_direction
from ml.tables.pixels.images import paper_colour

_WORD_HEIGHT = 13  # pixels
_MARGIN = 6  # pixels of paper around it
_WATERMARK, _DIAGONAL_WATERMARK = 4, 2.5  # times the size of the table's glyphs


@dataclass(frozen=True)
class Crop:
    image: Image.Image
    words: list[PageWord]
    """In the image's pixels."""
    box: Box
    """On the page."""
    _scale: float = 1.0
    _corner: tuple[int, int] = (0, 0)
    quarters: int = 0

    def turned(self, quarters: int) -> Self:
        if not quarters:
            return self
        size = self.image.size
        words = [w.moved(lambda box: turned(box, size, quarters), quarters) for w in self.words]
        image = self.image.rotate(90 * quarters, expand=True)
        return replace(self, image=image, words=words, quarters=(self.quarters + quarters) % 4)

    def in_image(self, box: Box) -> Box:
        """From a box on the page."""
        size = self.image.size[::-1] if self.quarters % 2 else self.image.size
        unturned = moved(scaled(box, self._scale), -self._corner[0], -self._corner[1])
        return turned(unturned, size, self.quarters)

    def on_page(self, box: Box) -> Box:
        unturned = turned(box, self.image.size, -self.quarters)
        return scaled(moved(unturned, *self._corner), 1 / self._scale)


def cut_out(page: Page, box: Box, for_reading: bool) -> Crop:
    """It is turned so that most of its words are upright. Unless `for_reading`, it is smaller."""
    words = _without_watermarks([word for word in page.words if holds_middle(box, word.box)])
    if not are_ocr(words):
        words = [word for word in words if not word.is_hidden]
    box = enclose([box, *(word.box for word in words)])
    if words and not for_reading:
        scale = _WORD_HEIGHT / max(median(word.height for word in words), 0.5)
    else:
        scale = page.sharp_scale
    scale = min(scale, math.sqrt(MAX_PIXELS / 2 / max(area(box), 1)))
    window = page.window(scale, grown(box, 1 / page.overview_scale))
    image = page.render(scale, window)
    image = ImageOps.expand(image, _MARGIN, paper_colour(page.overview))
    left, top = window[0] - _MARGIN, window[1] - _MARGIN
    words = [word.moved(lambda own: moved(scaled(own, scale), -left, -top)) for word in words]
    return Crop(image, words, box, scale, (left, top)).turned(main_direction(words))


def _without_watermarks(words: list[PageWord]) -> list[PageWord]:
    def size_of(word: PageWord) -> float:
        return max(max(x1 - x0, y1 - y0) for _, (x0, y0, x1, y1), *_ in word.glyphs)

    sizes = [size_of(word) for word in words]
    usual = median(sizes) if sizes else 0
    return [
        word
        for word, size in zip(words, sizes, strict=True)
        if size <= usual * (_DIAGONAL_WATERMARK if word.quarters is None else _WATERMARK)
    ]
