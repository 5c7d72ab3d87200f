"""Where a page's picture has tables.

The network marks each table's core: its box less a narrow band, so that two that touch stay apart.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image
from scipy import ndimage

from ml.tables.boxes import (
    Box,
    area,
    common,
    enclose,
    grown,
    holds_middle,
    moved,
    scaled,
    turned,
    turned_back,
)
from ml.tables.networks import PARTS, Network
from ml.tables.pages.page import Page
from ml.tables.pages.sheets import parts_of
from ml.tables.phrases.grouping import LayoutNetworks
from ml.tables.pixels.images import on_light_paper
from ml.tables.pixels.printing import CAPITAL, Print, is_sideways

STRIDE = 4
BAND = 4.0
"""In pixels of the scaled page."""
_SURE = 0.7
"""The least mean chance over a table's core."""
_SHARED = 0.1  # of the smaller box
_HELD = 0.45  # of a phrase's width and height
_NARROWEST = 5  # places of the map


@dataclass(frozen=True)
class Detector:
    network: Network
    side: int
    layout: LayoutNetworks | None = None
    """For pages whose words can be had. Without it, those too are known by their pictures."""
    gives_grids: bool = True
    """A `layout` that is another model's only finds, or it would overrule this one's structure."""

    @classmethod
    def load(cls, model: Path, network: Network, layout: LayoutNetworks | None = None) -> Self:
        settings = model / PARTS["detect"] / "settings.json"
        return cls(network, json.loads(settings.read_bytes())["side"], layout)

    def find(self, page: Image.Image) -> list[Box]:
        """In the page's pixels."""
        ink, scale = as_canvas(page, self.side)
        boxes = np.reshape(boxes_in(self.network(ink=ink)["chances"]), (-1, 4)) / scale
        return [tuple(box) for box in boxes.clip(0, page.size * 2).tolist()]


def as_canvas(page: Image.Image, side: int) -> tuple[np.ndarray, float]:
    """Its ink, in the top left of an upright or a lying sheet, and the scale that makes it fit."""
    width, height = (side, side * 3 // 4) if page.width > page.height else (side * 3 // 4, side)
    scale = min(width / page.width, height / page.height)
    size = max(1, round(page.width * scale)), max(1, round(page.height * scale))
    grey = page.convert("L").resize(size, Image.Resampling.BILINEAR, reducing_gap=3.0)
    pixels = np.asarray(on_light_paper(grey), np.float32)
    paper = max(float(np.percentile(pixels[::4, ::4], 80)), 128)
    canvas = np.zeros((height, width), np.float32)
    canvas[: size[1], : size[0]] = (1 - pixels / paper).clip(0)
    return canvas, scale


def boxes_in(chances: np.ndarray) -> list[Box]:
    """In pixels of the canvas."""
    cores = ndimage.binary_opening(chances > 0.5, np.ones((2, 3)))  # without thin bridges
    boxes = []
    for rows, columns in ndimage.find_objects(ndimage.label(cores)[0]):
        top, bottom = _extent(chances[:, columns].mean(axis=1), rows)
        left, right = _extent(chances[rows].mean(axis=0), columns)
        core = chances[round(top) : round(bottom), round(left) : round(right)]
        if core.size and max(core.shape) >= _NARROWEST and core.mean() >= _SURE:
            x0, y0, x1, y1 = (edge * STRIDE for edge in (left, top, right, bottom))
            boxes.append((x0 - BAND, y0 - BAND, x1 + BAND, y1 + BAND))
    return [box for box in boxes if not any(_lies_in(box, other) for other in boxes)]


def _extent(profile: np.ndarray, around: slice) -> tuple[float, float]:
    """Where the profile rises to half of its height and falls again, between two places."""
    own = profile[around]
    high = np.flatnonzero(own >= own.max() / 2) + around.start
    first, last = int(high[0]), int(high[-1])
    shares = np.r_[0, profile / own.max(), 0].clip(0, 1)
    return first + 1 - shares[first : first + 2].sum(), last + shares[last + 1 : last + 3].sum()


def _lies_in(box: Box, other: Box) -> bool:
    return area(box) < area(other) and holds_middle(other, box)


def boxes_by_picture(
    page: Page, detector: Detector, is_wanted: Callable[[Box], bool] = bool
) -> list[Box]:
    boxes = _boxes_on(page, detector, is_wanted)
    if parts := parts_of(page):
        near = [moved(box, *part.corner) for part in parts for box in _boxes_on(part, detector)]
        # From afar, only what no part can hold is seen better.
        afar = [box for box in boxes if any(map(float.__gt__, _sides(box), parts[0].size))]
        boxes = _merged(near + afar)
    return boxes


def _sides(box: Box) -> tuple[float, float]:
    return float(box[2] - box[0]), float(box[3] - box[1])


def _merged(boxes: list[Box]) -> list[Box]:
    """Parts of a sheet overlap, so each may have a piece of one table."""
    for one, other in combinations(boxes, 2):
        if area(common(one, other)) > _SHARED * min(area(one), area(other)):
            return _merged([*(b for b in boxes if b not in (one, other)), enclose([one, other])])
    return boxes


def _boxes_on(page: Page, detector: Detector, is_wanted: Callable[[Box], bool] = bool) -> list[Box]:
    overview, boxes = page.overview, []

    @cache
    def printed(quarters: int) -> Print:
        return Print.of(np.rot90(np.asarray(overview), quarters))

    for rough in detector.find(overview):
        if is_wanted(scaled(rough, 1 / page.overview_scale)):
            quarters = int(is_sideways(np.asarray(overview.crop(rough))))
            if box := _snapped(turned(rough, overview.size, quarters), printed(quarters)):
                boxes.append(turned_back(box, overview.size, quarters))
    return [
        common(scaled(box, 1 / page.overview_scale), (0, 0, *page.size)) for box in _merged(boxes)
    ]


def _snapped(box: Box, seen: Print) -> Box | None:
    """To the whole of each phrase and rule that lies mostly in it. None if it has no text."""

    def held(boxes: np.ndarray, reach: float) -> list[Box]:
        x0, y0, x1, y1 = grown(box, reach)
        shared = np.minimum(boxes[:, 2:], (x1, y1)) - np.maximum(boxes[:, :2], (x0, y0))
        return list(boxes[(shared > _HELD * (boxes[:, 2:] - boxes[:, :2])).all(axis=1)].tolist())

    rules = np.r_[seen.uprights[:, [0, 1, 0, 2]], seen.levels[:, [1, 0, 2, 0]]]
    phrases = held(seen.phrases[:, :4], 0)
    return enclose(phrases + held(rules + np.array([-1, -1, 1, 1]), CAPITAL)) if phrases else None
