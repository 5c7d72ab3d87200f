"""What a page of any document offers, the page that is an image, and one that is turned level."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from PIL import Image

from ml.tables.boxes import Box, common, grown, middle, moved, scaled
from ml.tables.pages.words import PageWord
from ml.tables.pixels.images import paper_colour
from ml.tables.pixels.skew import measure_skew

OVERVIEW_SIDE = 1100
"""Pixels. Lines of small print are still apart at this size."""

Window = tuple[int, int, int, int]
"""A box in whole pixels of a scaled page."""

_LEVEL = math.tan(math.radians(0.1))
_TEXT_HEIGHT = 9  # pixels, as is usual in an overview


class Page:
    """Its boxes are in its own unit, from the top left of the page as it is displayed."""

    number: int
    size: tuple[float, float]
    sharp_scale = 1.0
    """The pixels to a unit at which it shows all that it has."""

    @property
    def words(self) -> Sequence[PageWord]:
        return ()

    @cached_property
    def agreed(self) -> Counter[object]:
        """How often each shape of a glyph was seen to be what it is named, in its document."""
        return Counter()

    def render(self, scale: float, window: Window, in_colour: bool = False) -> Image.Image:
        raise NotImplementedError

    def displayed(self, box: Box, enclosing: bool = False) -> Box:
        """Where a box lies for the user. Only a levelled page differs."""
        return box

    def as_levelled(self, box: Box) -> Box:
        """The other way."""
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


def levelled(page: Page) -> Page:
    slope = measure_skew(page.overview, _TEXT_HEIGHT, far=True)
    return _LevelledPage(page, math.atan(slope)) if abs(slope) > _LEVEL else page


class _LevelledPage(Page):
    def __init__(self, given: Page, angle: float) -> None:
        self._given = given
        cosine, sine = math.cos(angle), math.sin(angle)
        self._back = np.array([[cosine, -sine], [sine, cosine]])
        width, height = (np.abs(self._back) @ given.size).tolist()
        self.number = given.number
        self.sharp_scale = given.sharp_scale
        self.size = (width, height)
        self._shift = np.divide(given.size, 2) - self._back @ self.size / 2

    @cached_property
    def words(self) -> Sequence[PageWord]:
        return [word.moved(self.as_levelled) for word in self._given.words]

    def render(self, scale: float, window: Window, in_colour: bool = False) -> Image.Image:
        needed = grown(self.displayed(scaled(window, 1 / scale), enclosing=True), 2 / scale)
        source = self._given.window(scale, needed)
        picture = self._given.render(scale, source)
        shift = self._back @ window[:2] + self._shift * scale - source[:2]
        return picture.transform(
            (window[2] - window[0], window[3] - window[1]),
            Image.Transform.AFFINE,
            np.column_stack([self._back, shift]).flatten().tolist(),
            Image.Resampling.BICUBIC,
            fillcolor=paper_colour(picture),
        )

    def displayed(self, box: Box, enclosing: bool = False) -> Box:
        """A box moves with its middle. With `enclosing`, it grows to hold its turned corners."""
        sides = np.subtract(box[2:], box[:2])
        across, down = ((np.abs(self._back) @ sides if enclosing else sides) / 2).tolist()
        x, y = (self._back @ middle(box) + self._shift).tolist()
        return common((x - across, y - down, x + across, y + down), (0, 0, *self._given.size))

    def as_levelled(self, box: Box) -> Box:
        centre = np.array(middle(box))
        return moved(box, *(self._back.T @ (centre - self._shift) - centre).tolist())
