"""A labelled page as the detector trains on it: cut, turned and faded at random."""

import random
from typing import TypedDict

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch import Tensor

from ml.recipes.table.data.pages import boxes_of
from ml.recipes.table.data.shards import Samples
from ml.tables.boxes import Box, area, common, enclose, grown, moved, scaled, turned
from ml.tables.pixels.images import paper_colour
from ml.tables.regions.detector import BAND, STRIDE, as_canvas

# Shares of the examples.
_CUT_OUT = 0.06
_TURNED = 0.12
_ASKEW = 0.15
_BLURRED = 0.15

_NEAR_AN_EDGE = 10  # pixels of the canvas


class Example(TypedDict):
    ink: Tensor
    cores: Tensor
    """The share of each place that lies in a table's core."""
    weights: Tensor
    boxes: list[Box]


class PageExamples:
    def __init__(self, samples: Samples, side: int, varied: bool) -> None:
        self._samples, self._side, self._is_varied = samples, side, varied

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> Example:
        sample = self._samples[index]
        picture = sample.training_picture() if self._is_varied else sample.picture()
        page, boxes = picture.convert("L"), boxes_of(sample)
        scale = min(1.0, 1.5 * self._side / max(page.size))
        if scale < 1:
            page = page.resize((round(page.width * scale) or 1, round(page.height * scale) or 1))
            boxes = [scaled(box, scale) for box in boxes]
        if self._is_varied:
            page, boxes = _varied(page, boxes)
        ink, scale = as_canvas(page, self._side)
        boxes = [scaled(box, scale) for box in boxes]
        if self._is_varied:
            ink = ink ** random.uniform(0.7, 1.3) * random.uniform(0.7, 1.3)
        cores, edges = np.zeros((2, ink.shape[0] // STRIDE, ink.shape[1] // STRIDE), np.float32)
        for box in boxes:
            cores += _covered(grown(box, -BAND), cores.shape)
            edges += _covered(grown(box, _NEAR_AN_EDGE), cores.shape)
            edges -= _covered(grown(box, -_NEAR_AN_EDGE), cores.shape)
        return Example(
            ink=torch.from_numpy(ink),
            cores=torch.from_numpy(cores.clip(0, 1)),
            weights=torch.from_numpy(1 + 3 * edges),
            boxes=boxes,
        )


def _covered(box: Box, shape: tuple[int, ...]) -> np.ndarray:
    left, top, right, bottom = scaled(box, 1 / STRIDE)
    ys, xs = np.arange(shape[0]), np.arange(shape[1])
    down = (np.minimum(ys + 1, bottom) - np.maximum(ys, top)).clip(0)
    across = (np.minimum(xs + 1, right) - np.maximum(xs, left)).clip(0)
    return np.outer(down, across)


def _varied(page: Image.Image, boxes: list[Box]) -> tuple[Image.Image, list[Box]]:
    paper = paper_colour(page)
    if random.random() < _ASKEW:
        page = page.rotate(random.uniform(-1.2, 1.2), Image.Resampling.BILINEAR, fillcolor=paper)
    left, top, right, bottom = map(round, _window(page.size, boxes))
    cut = Image.new("L", (max(1, right - left), max(1, bottom - top)), paper)
    cut.paste(page, (-left, -top))
    shown = (common(box, (left, top, right, bottom)) for box in boxes)
    boxes = [moved(box, -left, -top) for box in shown if area(box)]
    if random.random() < _TURNED:
        quarters = random.choice([1, 1, 3, 3, 2])
        boxes = [turned(box, cut.size, quarters) for box in boxes]
        cut = cut.rotate(90 * quarters, expand=True)
    if random.random() < _BLURRED:
        cut = cut.filter(ImageFilter.BoxBlur(random.uniform(0.2, 0.8)))
    return cut, boxes


def _window(size: tuple[int, int], boxes: list[Box]) -> Box:
    """The page with other margins, or at times one table alone, as people cut it out."""
    width, height = size
    if boxes and random.random() < _CUT_OUT:
        return grown(random.choice(boxes), random.uniform(0, 0.04) * width)
    left, top, right, bottom = (random.uniform(-0.08, 0.12) for _ in range(4))
    window = left * width, top * height, (1 - right) * width, (1 - bottom) * height
    return enclose([window, *boxes])
