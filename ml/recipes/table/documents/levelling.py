"""A scan that lies askew, turned about its middle so that its lines are level."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from PIL import Image

from ml.recipes.table.core.boxes import common, grown, middle, moved, scaled
from ml.recipes.table.core.table import Box
from ml.recipes.table.documents.page import Page, Window
from ml.recipes.table.documents.words import PageWord
from ml.recipes.table.imaging.images import paper_colour
from ml.recipes.table.imaging.skew import measure_skew

_LEVEL = math.tan(math.radians(0.3))
_TEXT_HEIGHT = 9  # pixels, as is usual in an overview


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
        return [word.moved(self._brought_in) for word in self._given.words]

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

    def _brought_in(self, box: Box) -> Box:
        centre = np.array(middle(box))
        return moved(box, *(self._back.T @ (centre - self._shift) - centre).tolist())
