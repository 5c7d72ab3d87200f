"""Where a page has tables.

The network marks each table's core: its box less a narrow band, so that two that touch stay apart.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image
from scipy import ndimage

from ml.tables.boxes import Box, area, common, enclose, holds_middle, middle, moved, scaled, turned
from ml.tables.networks import PARTS, Network
from ml.tables.pages.page import Page, levelled
from ml.tables.pages.pdf import PdfPage
from ml.tables.pages.sheets import parts_of
from ml.tables.pages.words import PageWord
from ml.tables.phrases.finder import Region, grid_in, has_pictures, regions_in, regions_on
from ml.tables.phrases.grouping import LayoutNetworks
from ml.tables.phrases.scans import Scan
from ml.tables.pixels.images import on_light_paper
from ml.tables.regions.layout import Layout, is_sideways
from ml.tables.regions.repairs import snap, united

STRIDE = 4
BAND = 4.0
"""In pixels of the scaled page."""
_SURE = 0.7
"""The least mean chance over a table's core."""
_SHARED = 0.1  # of the smaller box
_NARROWEST = 5  # places of the map
_STRAY_WORDS = 12  # of a caption or a stamp


@dataclass(frozen=True)
class Detector:
    network: Network
    side: int
    layout: LayoutNetworks | None = None
    """For pages with text of their own. Without it, those too are known by their pictures."""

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


def as_read(page: Page) -> Page:
    return page if isinstance(page, PdfPage) and page.is_typeset else levelled(page)


class Found(NamedTuple):
    page: Page
    """Levelled, if it is a scan."""
    regions: list[Region]
    """In reading order."""
    words: Sequence[PageWord]
    """The page's own, or else those that were read to find its tables."""


def find_tables(page: Page, detector: Detector, areas: Sequence[Box] | None = None) -> Found:
    """`areas` are in the page as it is displayed, and take the place of finding them."""
    page, layout = as_read(page), detector.layout
    if areas is not None:
        regions = [_region_of(page, page.as_levelled(box), detector) for box in areas]
        return Found(page, regions, page.words)
    if layout and isinstance(page, PdfPage) and (own := regions_on(page, layout)) is not None:
        if has_pictures(page):
            is_wanted = partial(_is_a_picture, page=page, others=own)
            own = own + list(
                map(Region, filter(is_wanted, _boxes_by_picture(page, detector, is_wanted)))
            )
        return Found(page, _in_reading_order(own), page.words)
    if layout and (scan := Scan.of(page)) and (own := regions_in(scan, layout)) is not None:
        return Found(page, _in_reading_order(own), page.words or scan.words)
    regions = [Region(box) for box in _boxes_by_picture(page, detector)]
    return Found(page, _in_reading_order(regions), page.words)


def _region_of(page: Page, box: Box, detector: Detector) -> Region:
    """For a box that a person has called a table."""
    layout = detector.layout
    return Region(box, grid_in(page, box, layout) if layout and isinstance(page, PdfPage) else None)


def _is_a_picture(box: Box, page: Page, others: list[Region]) -> bool:
    shown = sum(holds_middle(box, word.box) for word in page.words if not word.is_hidden)
    return shown <= _STRAY_WORDS and not any(holds_middle(box, other.box) for other in others)


def _boxes_by_picture(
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
    overview = page.overview

    @cache
    def layout(quarters: int) -> Layout:
        return Layout.of(overview.rotate(90 * quarters, expand=True))

    boxes = []
    for rough in detector.find(overview):
        if not is_wanted(scaled(rough, 1 / page.overview_scale)):
            continue
        quarters = int(is_sideways(overview.crop(rough)))
        if box := snap(turned(rough, overview.size, quarters), layout(quarters)):
            size = overview.size[::-1] if quarters else overview.size
            boxes.append(turned(box, size, -quarters))
    if len(boxes) > 1:
        boxes = united(boxes, layout(0))
    return [common(scaled(box, 1 / page.overview_scale), (0, 0, *page.size)) for box in boxes]


def _in_reading_order(regions: list[Region]) -> list[Region]:
    """From the top, and from the left among those that start side by side."""
    bands: list[list[Region]] = []
    for region in sorted(regions, key=lambda region: region.box[1]):
        if bands and region.box[1] < middle(bands[-1][0].box)[1]:
            bands[-1].append(region)
        else:
            bands.append([region])
    return [region for band in bands for region in sorted(band, key=lambda own: own.box)]
