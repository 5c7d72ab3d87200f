"""Cuts each cell's text out of the image, as one strip of fixed height.

Rules and shading are taken away, and the lines of a wrapped cell are laid end to end. Training and
prediction share this code, so the reader needs no labels for single lines.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy import ndimage

from ml.tables.boxes import Box
from ml.tables.pixels.images import inked_area, resize
from ml.tables.table import Table

STRIP_HEIGHT = 20
_CAPITAL = 11  # the height in pixels that a capital is scaled to
INK = 60  # the least that counts as ink, once the table's darkest strokes are 255
_PAD = 4
_SPECK = 4  # pixels
_DOT = 4  # pixels across
_LONGEST_PIECE = 4000  # pixels, or about 600 characters
_WIDEST_GAP = 12  # pixels


@dataclass(frozen=True)
class Strip:
    pixels: np.ndarray  # (STRIP_HEIGHT, width) uint8, with ink high
    text_box: Box
    ink: np.ndarray
    """The whole cell's, before it was parted into lines."""

    @property
    def may_be_turned(self) -> bool:
        """Whether it is high enough to be two letters or more on their side."""
        return bool(np.count_nonzero((self.ink > INK).any(axis=1)) >= 1.1 * _CAPITAL)

    def turned(self, quarters: int) -> np.ndarray | None:
        """Its pixels, had the cell been turned that far against the clock."""
        strip = _cut(np.rot90(self.ink, quarters), 0, 0, 1, closely=True)
        return None if strip is None else strip.pixels


def cut_strips(
    grey: Image.Image, text_height: float, boxes: Sequence[Box], closely: bool = False
) -> list[Strip | None]:
    """One strip for each box, or None where it holds no ink.

    `closely` also finds light text on a middling fill, and closes up wide gaps. A reader must get
    its strips cut as they were in its training.
    """
    ink, windows, scale = _ink_in_cells(grey, text_height, boxes, closely)
    return [_cut(ink[y, x], x.start, y.start, scale, closely) for y, x in windows]


def _ink_in_cells(
    grey: Image.Image, text_height: float, boxes: Sequence[Box], closely: bool
) -> tuple[np.ndarray, list[tuple[slice, slice]], float]:
    """The strokes of the whole image, each box's window on them, and their scale."""
    scale = _CAPITAL / text_height
    darkness = 255 - np.asarray(resize(grey, scale, scale))
    x0, y0, x1, y1 = inked_area(grey)  # or the margin would pass for part of the outer cells
    inside = np.array(boxes).reshape(-1, 4).clip([x0, y0, x0, y0], [x1, y1, x1, y1])
    scaled = np.round(inside * scale).astype(int)
    windows = [(slice(y0, y1), slice(x0, x1)) for x0, y0, x1, y1 in scaled.tolist()]
    for window in windows:
        cell = darkness[window]
        is_negative = _has_light_text(cell) if closely else _is_dark(cell)
        if is_negative:
            cell[...] = 255 - cell
    return _strokes(darkness), windows, scale


def table_ink(grey: Image.Image, text_height: float) -> tuple[np.ndarray, float]:
    """The strokes of all the text, for when the cells are not known yet, and their scale."""
    scale = _CAPITAL / text_height
    darkness = 255 - np.asarray(resize(grey, scale, scale))
    x0, _, x1, _ = (round(side * scale) for side in inked_area(grey))
    if x1 > x0:
        mostly_dark = (darkness[:, x0:x1] > 140).mean(axis=1) > 0.5
        filled = ndimage.binary_opening(mostly_dark, np.ones(_CAPITAL))
        darkness[filled] = 255 - darkness[filled]
        darkness[filled, : x0 + 4] = darkness[filled, max(0, x1 - 4) :] = 0
    return _strokes(darkness), scale


def text_lines(ink: np.ndarray) -> list[tuple[int, int]]:
    """The pixel rows of each line of text in a `table_ink`."""
    return _lines((ink > INK).sum(axis=1))


def with_text_boxes(table: Table, grey: Image.Image, text_height: float) -> Table:
    """Gives each cell with text a `text_box` that hugs the ink in its `box`.

    Dot leaders stay outside it. They would leave a grid line no room, and a model that is trained
    on that learns to pass over wide gaps.
    """
    boxes = [cell.box or (0, 0, 0, 0) for cell in table.cells]
    ink, windows, scale = _ink_in_cells(grey, text_height, boxes, closely=False)
    erase_leaders(ink)
    strips = [_cut(ink[y, x], x.start, y.start, scale, closely=False) for y, x in windows]
    cells = (
        replace(cell, text_box=strip.text_box if strip and cell.text.strip() else None)
        for cell, strip in zip(table.cells, strips, strict=True)
    )
    return replace(table, cells=tuple(cells))


def erase_leaders(ink: np.ndarray) -> None:
    """Wherever dots follow each other for longer than in an ellipsis."""
    numbers, _ = ndimage.label(ink > INK, np.ones((3, 3)))
    spots = ndimage.find_objects(numbers)
    is_dot = [False, *(y.stop - y.start <= _DOT and x.stop - x.start <= 2 * _DOT for y, x in spots)]
    dots = np.array(is_dot)[numbers]
    chains = ndimage.maximum_filter(dots, (3, 3 * _DOT))
    ink[dots & ndimage.grey_opening(chains, (1, 10 * _DOT))] = 0


def has_text(grey: Image.Image, text_height: float) -> bool:
    """False for a blank page, and for one with only rules on it."""
    return any(cut_strips(grey, text_height, [(0, 0, *grey.size)]))


def in_pieces(pixels: np.ndarray) -> list[np.ndarray]:
    """A very long strip is cut in the widest gaps between its words. Any other stays whole."""
    pieces = []
    while pixels.shape[1] > _LONGEST_PIECE + 2 * _CAPITAL:
        first = _LONGEST_PIECE // 2
        profile = pixels[:, first:_LONGEST_PIECE].sum(axis=0, dtype=float)
        cut = first + int(ndimage.gaussian_filter1d(profile, _PAD).argmin())
        pieces.append(pixels[:, :cut])
        pixels = pixels[:, cut:]
    return [*pieces, pixels]


def _is_dark(cell: np.ndarray) -> bool:
    return bool(np.count_nonzero(cell > 140) > 0.6 * cell.size)


def _has_light_text(cell: np.ndarray) -> bool:
    if np.count_nonzero(cell > 60) <= 0.55 * cell.size:
        return False
    inner = cell[3:-3, 3:-3] if min(cell.shape) > 10 else cell  # without rules and neighbours
    fill = float(np.median(inner))
    lighter, darker = np.count_nonzero(inner < fill - 45), np.count_nonzero(inner > fill + 45)
    return bool(lighter > darker) if lighter or darker else _is_dark(cell)


def _strokes(darkness: np.ndarray) -> np.ndarray:
    """What is left after all that runs further than a letter does, across or down."""
    ink = darkness - ndimage.grey_opening(darkness, size=(1, 3 * _CAPITAL))
    ink -= ndimage.grey_opening(ink, size=(_CAPITAL * 7 // 4, 1))
    strong = ink[ink > 40]
    darkest = max(90.0, float(np.percentile(strong, 90))) if strong.size else 255.0
    return (np.arange(256) * 255 / darkest).clip(0, 255).astype(np.uint8)[ink]


def _cut(ink: np.ndarray, left: int, top: int, scale: float, closely: bool) -> Strip | None:
    marked = ink > INK
    lines = _lines(marked.sum(axis=1))
    if not lines:
        return None
    pieces = []
    x0, x1 = ink.shape[1], 0
    for start, stop in lines:
        first, last = _extent(marked[start:stop].sum(axis=0))
        x0, x1 = min(x0, first), max(x1, last)
        line = ink[max(start - 1, 0) : stop + 1, max(first - 1, 0) : last + 1]
        if closely:
            line = _without_wide_gaps(line)
        if len(line) > STRIP_HEIGHT:
            line = np.asarray(resize(Image.fromarray(line), 1, STRIP_HEIGHT / len(line)))
        piece = np.zeros((STRIP_HEIGHT, line.shape[1] + 2 * _PAD), np.uint8)
        above = (STRIP_HEIGHT - len(line)) // 2
        piece[above : above + len(line), _PAD:-_PAD] = line
        pieces.append(piece)
    y0, y1 = top + lines[0][0], top + lines[-1][1]
    box = (left + x0) / scale, y0 / scale, (left + x1) / scale, y1 / scale
    return Strip(np.hstack(pieces), box, ink)


def _without_wide_gaps(line: np.ndarray) -> np.ndarray:
    """So that a currency sign set far apart is seen together with its number."""
    inked = line.max(axis=0) > INK // 2
    return line[:, ndimage.maximum_filter1d(inked, _WIDEST_GAP + 1)]


def _extent(profile: np.ndarray) -> tuple[int, int]:
    """Where a line starts and ends, not counting specks of dust that lie apart from its text."""
    columns = np.flatnonzero(profile)
    clusters = np.split(columns, np.flatnonzero(np.diff(columns) > 0.8 * _CAPITAL) + 1)
    text = [cluster for cluster in clusters if profile[cluster].sum() > _SPECK] or clusters
    return int(text[0][0]), int(text[-1][-1]) + 1


def _lines(profile: np.ndarray) -> list[tuple[int, int]]:
    """The pixel rows of each line of text, from the count of inked pixels in each row."""
    edges = np.flatnonzero(np.diff(profile > 0, prepend=False, append=False)).tolist()
    bands: list[tuple[int, int]] = []
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        # Dots, accents and the bars of an equals sign join the band beside them.
        if bands and start - bands[-1][1] <= 3 and stop - bands[-1][0] <= 1.5 * _CAPITAL:
            start = bands.pop()[0]
        bands.append((start, stop))
    tall = [band for band in bands if band[1] - band[0] >= _CAPITAL / 2]
    # With no tall band the cell may hold a dash; specks and the ends of rules do not count.
    dashes = [
        (start, stop)
        for start, stop in bands
        if profile[start:stop].max() >= 3 and start > 1 and stop < len(profile) - 1
    ]
    return [line for band in tall or dashes[:1] for line in _part(profile, *band)]


def _part(profile: np.ndarray, start: int, stop: int) -> list[tuple[int, int]]:
    """Lines that touch are parted where the least ink crosses."""
    least = int(0.8 * _CAPITAL)
    lines = []
    bands = [(start, stop)]
    while bands:
        start, stop = bands.pop()
        if stop - start < 2.1 * _CAPITAL:
            lines.append((start, stop))
        else:
            cut = start + least + int(profile[start + least : stop - least].argmin())
            bands += [(cut, stop), (start, cut)]
    return lines
