"""What a page of any document offers, and the page that is an image."""

import math
from collections.abc import Sequence
from functools import cached_property

from PIL import Image

from ml.recipes.table.core.boxes import scaled
from ml.recipes.table.core.table import Box
from ml.recipes.table.documents.words import PageWord

OVERVIEW_SIDE = 1100
"""Pixels. Lines of small print are still apart at this size."""

Window = tuple[int, int, int, int]
"""A box in whole pixels of a scaled page."""


class Page:
    """Its boxes are in its own unit, from the top left of the page as it is displayed."""

    number: int
    size: tuple[float, float]
    sharp_scale = 1.0
    """The pixels to a unit at which it shows all that it has."""

    @property
    def words(self) -> Sequence[PageWord]:
        return ()

    def render(self, scale: float, window: Window, in_colour: bool = False) -> Image.Image:
        raise NotImplementedError

    def displayed(self, box: Box, enclosing: bool = False) -> Box:
        """Where a box lies for the user. Only a levelled page differs."""
        return box

    def window(self, scale: float, box: Box | None = None) -> Window:
        width, height = (max(1, math.floor(side * scale)) for side in self.size)
        x0, y0, x1, y1 = scaled(box or (0, 0, *self.size), scale)
        left, top = min(max(0, int(x0)), width - 1), min(max(0, int(y0)), height - 1)
        right, bottom = min(math.ceil(x1), width), min(math.ceil(y1), height)
        return left, top, max(right, left + 1), max(bottom, top + 1)

    @property
    def overview_scale(self) -> float:
        """By its area, so that a long screenshot stays as legible as a sheet of paper."""
        width, height = self.size
        side = min(max(width, height), 1.4 * math.sqrt(width * height))
        return min(OVERVIEW_SIDE / side, 8 * OVERVIEW_SIDE / max(width, height))

    @cached_property
    def overview(self) -> Image.Image:
        return self.render(self.overview_scale, self.window(self.overview_scale))


class ImagePage(Page):
    def __init__(self, image: Image.Image, number: int = 1) -> None:
        self.number = number
        self.size = image.size
        self._image = image

    def render(self, scale: float, window: Window, in_colour: bool = False) -> Image.Image:
        image = self._image if in_colour else self._grey
        if scale == 1:
            return image.crop(window)
        size = window[2] - window[0], window[3] - window[1]
        x0, y0, x1, y1 = scaled(window, 1 / scale)
        box = x0, y0, min(x1, image.width), min(y1, image.height)
        return image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3.0)

    @cached_property
    def _grey(self) -> Image.Image:
        return self._image.convert("L")
