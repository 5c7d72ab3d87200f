"""The tables among the words and rules of a page, each with its grid."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

from ml.tables.boxes import Box, common, holds_middle, turned, turned_back
from ml.tables.cells import box_of, with_boxes_moved
from ml.tables.pages.pdf import PdfPage
from ml.tables.pages.words import PageWord, main_direction
from ml.tables.phrases.confidence import chances_of, with_confidences
from ml.tables.phrases.geometry import Geometry, geometry_of, legible_words, with_rules_in
from ml.tables.phrases.graph import MOST_PHRASES, graph_of, phrase_starts
from ml.tables.phrases.grouping import LayoutNetworks
from ml.tables.phrases.lines import as_grid
from ml.tables.phrases.scans import Scan
from ml.tables.table import Table

_FEWEST_TURNED = 12  # words that may be a table on its side, among upright ones
_MOST_TURNED = 0.6  # of a table's phrases, as its headings may be
_INK, _STROKES, _INKED_ROWS = 50, 24, 20
"""A picture of text has that many steps of that much grey, in that many of its rows of pixels."""


class Region(NamedTuple):
    box: Box
    grid: Table | None = None
    """If that is known already. It has no text, and its boxes are on the page."""


def regions_on(page: PdfPage, networks: LayoutNetworks) -> list[Region] | None:
    """None if the page has no words that show, or too many."""
    words = legible_words(page.words)
    regions: list[Region] = []
    directions = Counter(word.quarters or 0 for word in words).most_common()
    for quarters, count in directions:
        if count < min(_FEWEST_TURNED, directions[0][1]):
            break
        if (grids := _grids(page, words, quarters, networks)) is None:
            return None
        for region in _regions(grids, page.size):
            if not any(holds_middle(other.box, region.box) for other in regions):
                regions.append(region)
    return regions if words else None


def regions_in(scan: Scan, networks: LayoutNetworks) -> list[Region] | None:
    grids = _grids_of(scan.geometry, networks)
    return None if grids is None else _regions(grids, tuple(scan.geometry.size))


def grid_in(page: PdfPage, box: Box, networks: LayoutNetworks) -> Table | None:
    """Of all that a box holds."""
    words = [word for word in legible_words(page.words) if holds_middle(box, word.box)]
    grids = words and _grids(page, words, main_direction(words), networks, within=box)
    return grids[0] if grids else None


def _regions(grids: list[Table], size: tuple[float, float]) -> list[Region]:
    return [Region(common(box_of(grid), (0, 0, *size)), grid) for grid in grids]


def _grids(
    page: PdfPage,
    words: list[PageWord],
    quarters: int,
    networks: LayoutNetworks,
    within: Box | None = None,
) -> list[Table] | None:
    geometry = geometry_of(words, page.seen.background, page.seen.scale, quarters)
    if within:
        geometry = with_rules_in(geometry, turned(within, page.size, quarters))
    back = partial(turned_back, size=page.size, quarters=quarters)
    grids = _grids_of(geometry, networks, is_one_table=bool(within))
    return [with_boxes_moved(grid, back) for grid in grids] if grids and quarters else grids


def _grids_of(
    geometry: Geometry, networks: LayoutNetworks, is_one_table: bool = False
) -> list[Table] | None:
    if len(firsts := phrase_starts(geometry)) > MOST_PHRASES:
        return None
    graph = graph_of(geometry, firsts)
    return [
        with_confidences(as_grid(placed, graph, geometry, chances_of(placed)), placed)
        for placed in networks.tables_in(graph, is_one_table)
        if geometry.is_turned[firsts[placed.phrases]].mean() < _MOST_TURNED
    ]


def has_pictures(page: PdfPage) -> bool:
    """Whether it shows what may be text, beside its own: in an image, or as outlines."""
    grey = page.seen.background[::2]
    steps = np.maximum(grey[:, 1:], grey[:, :-1]) - np.minimum(grey[:, 1:], grey[:, :-1]) > _INK
    changing = np.count_nonzero(steps[1:] != steps[:-1], axis=1)  # unlike upright rules
    return bool(np.count_nonzero(changing > _STROKES) > _INKED_ROWS / 2)
