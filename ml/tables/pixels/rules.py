"""The cells that a table's rules enclose. The edge of a fill counts as a rule too."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from ml.tables.cells import Cell, InvalidTable
from ml.tables.limits import MAX_SLOTS
from ml.tables.pixels.grid_lines import cell_boxes
from ml.tables.pixels.images import inked_area, resize
from ml.tables.table import Table

_TEXT = 9  # the most pixels of text height that it works at
_STEP = 9  # the least change of grey across a rule; a spreadsheet's are very pale
_SHORTEST_ACROSS, _SHORTEST_DOWN = 1.7, 1.4  # text heights
_UNBROKEN = 2.2  # text heights, which no letter or bracket has
_TEXT_STEP = 40  # the least change of grey at the edge of a letter
_LETTER = 6  # the fewest pixels with such a change that count as text
_OUTSIDE = 0.8  # the most text heights by which ink may reach out of the rules
_FRAME_GAP = 4  # the most text heights between a table and the frame of its totals
_LONE_RULE = 5  # the most pixels that a thin rule takes up
_CUT = 0.1  # the most of the row names' ink that may lie level with a rule

Extent = tuple[slice, slice]


@dataclass(frozen=True)
class RuledGrid:
    table: Table
    """Without text or header."""
    ys: np.ndarray
    xs: np.ndarray
    _text: np.ndarray
    _scale: float

    def lone_rules(self, along: int) -> np.ndarray:
        """The places of lines that only one cell starts at. A tall letter can pass for such."""
        starts = np.bincount([cell.column if along else cell.row for cell in self.table.cells])
        return (self.xs if along else self.ys)[1:-1][starts[1:] == 1]

    def parts_text(self, along: int, place: float) -> bool:
        """Whether a line there has text on both sides, in most filled cells that it crosses.

        `along` is 0 for a line between rows, and 1 for one between columns.
        """
        text = self._text.T if along else self._text
        cut = round(place * self._scale)
        sides: list[int] = []
        for box in cell_boxes(self.table, self.ys * self._scale, self.xs * self._scale):
            left, top, right, bottom = map(round, box)
            if along:
                left, top, right, bottom = top, left, bottom, right
            if top < cut < bottom:
                halves = text[top:cut, left:right], text[cut:bottom, left:right]
                sides.append(sum(int(half.sum()) >= _LETTER for half in halves))
        return sides.count(2) > sides.count(1) / 2


def ruled_grid(grey: Image.Image, text_height: float) -> RuledGrid | None:
    """None unless rules part the image, and all that is in it, into at least 2 × 2 rectangles."""
    scale = min(1.0, _TEXT / text_height)
    pixels = np.asarray(resize(grey, scale, scale) if scale < 1 else grey, np.int16)
    height = text_height * scale
    framed = _lattice(pixels, height, np.multiply(inked_area(grey), scale))
    if framed is None:
        return None
    lattice, (down, across) = framed
    regions, _ = ndimage.label(~lattice)
    rooms = [
        (y.start, y.stop, x.start, x.stop)
        for y, x in ndimage.find_objects(regions)
        if min(y.stop - y.start, x.stop - x.start) >= 0.6 * height  # no gap in a double rule
    ]
    if not 4 <= len(rooms) <= MAX_SLOTS:
        return None
    tops, bottoms, lefts, rights = np.array(rooms).T
    ys, rows, rowspans = _bands(tops, bottoms, down, height)
    xs, columns, colspans = _bands(lefts, rights, across, height)
    if min(len(ys), len(xs)) < 3:
        return None
    try:
        cells = map(Cell, rows.tolist(), columns.tolist(), rowspans.tolist(), colspans.tolist())
        table = Table(len(ys) - 1, len(xs) - 1, tuple(cells))
    except InvalidTable:
        return None
    edges = np.abs(np.diff(pixels, axis=1, append=pixels[:, -1:])) > _TEXT_STEP
    text = edges & ~ndimage.maximum_filter(lattice, 3)
    return RuledGrid(table, ys / scale, xs / scale, text, scale)


def _lattice(
    pixels: np.ndarray, height: float, inked: np.ndarray
) -> tuple[np.ndarray, Extent] | None:
    """The largest net of rules, closed by a frame, and its extent, if that takes in all the ink.

    It may be larger: rules that are too pale to count as ink still make empty rows and columns.
    """
    left, top, right, bottom = inked
    down = _rule_runs(pixels.T, _SHORTEST_DOWN * height).T
    if down.sum(axis=0).max() <= (bottom - top) / 2:
        return None
    down |= _unbroken_strokes(pixels, _UNBROKEN * height)
    nets, _ = ndimage.label(down | _rule_runs(pixels, _SHORTEST_ACROSS * height))
    largest = int(np.bincount(nets.ravel())[1:].argmax()) + 1
    extents = ndimage.find_objects(nets)
    net, (y, x) = nets == largest, extents[largest - 1]
    # One rule that runs on alone, with no text beside it, makes no column.
    end = int(np.flatnonzero(net.sum(axis=0) > _LONE_RULE).max(initial=0)) + 1
    runs_on = right - x.stop <= _OUTSIDE * height < x.stop - end
    if runs_on and _ink(pixels[:, end:]).sum() < _LETTER:
        x = slice(x.start, end)
        right = end
    if bottom - y.stop > _OUTSIDE * height:
        y = _join_frame_below(net, (y, x), nets, extents, height)
    if x.start - left > _OUTSIDE * height:
        x = _take_in_row_names(net, (y, x), pixels, int(left), height)
    if max(x.start - left, y.start - top, right - x.stop, bottom - y.stop) > _OUTSIDE * height:
        return None
    lattice = np.ones(pixels.shape, bool)
    inner = slice(y.start + 2, y.stop - 2), slice(x.start + 2, x.stop - 2)
    lattice[inner] = net[inner]
    return lattice, (y, x)


def _join_frame_below(
    net: np.ndarray, frame: Extent, nets: np.ndarray, extents: list[Extent], height: float
) -> slice:
    """Adds totals in a frame of their own to `net`, and gives the rows that it then takes up."""
    y, x = frame
    for label, (own_y, own_x) in enumerate(extents, 1):
        is_close = 0 <= own_y.start - y.stop < _FRAME_GAP * height
        is_under = abs(own_x.stop - x.stop) < height
        is_wide = own_x.stop - own_x.start > (x.stop - x.start) / 2
        if is_close and is_under and is_wide and own_y.stop - own_y.start > height:
            net |= nets == label
            net[y.stop - 2 : own_y.start + 2, x] = True
            return slice(y.start, own_y.stop)
    return y


def _take_in_row_names(
    net: np.ndarray, frame: Extent, pixels: np.ndarray, left: int, height: float
) -> slice:
    """Carries the rules of `net` on to the left, unless that cuts text. Gives its columns."""
    y, x = frame
    is_rule = net[:, x].mean(axis=1) > 0.9
    ink = _ink(pixels[:, left : x.start])
    rows = ndimage.label(~is_rule)[0]
    is_named = (np.bincount(rows, ink) >= _LETTER)[np.bincount(rows) >= height]
    cuts_text = ink[ndimage.binary_erosion(is_rule)].sum() > _CUT * ink.sum()
    if cuts_text or not is_named.any() or is_named.mean() < 0.5:
        return x
    start = max(left - 2, 0)
    net[is_rule, start:] |= net[is_rule, start:].cumsum(axis=1) == 0
    net[y, x.start : x.start + 3] = True
    return slice(start, x.stop)


def _ink(pixels: np.ndarray) -> np.ndarray:
    """How many edges of letters each pixel row has. A level rule has none."""
    return (np.abs(np.diff(pixels, axis=1)) > _TEXT_STEP).sum(axis=1)


def _unbroken_strokes(pixels: np.ndarray, length: float) -> np.ndarray:
    """Thin and upright. Unlike its edges, a rule's darkness goes on where text runs across it."""
    length = int(length) | 1
    lightest = ndimage.maximum_filter1d(pixels, length, axis=0)
    is_stroke = ndimage.grey_closing(lightest, (1, 5)) - lightest > _TEXT_STEP
    return ndimage.maximum_filter(is_stroke, (length, 3))


def _rule_runs(pixels: np.ndarray, length: float) -> np.ndarray:
    """Where the grey rises, or else falls, from one pixel row to the next for so far across."""
    steps = np.diff(pixels, axis=0, append=pixels[-1:])
    length = int(length) | 1
    runs = np.zeros(pixels.shape, bool)
    for changes in (steps > _STEP, steps < -_STEP):
        runs |= ndimage.minimum_filter1d(changes, length, axis=1)
    # A little longer than they were, since a crossing rule interrupts the change.
    return ndimage.maximum_filter(runs, (3, length + 4))


def _bands(
    starts: np.ndarray, stops: np.ndarray, frame: slice, height: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lines along one axis, and each room's first band and span."""
    ordered = np.unique(starts)
    firsts = ordered[np.diff(ordered, prepend=-np.inf) > 0.6 * height]
    bands = firsts.searchsorted(starts, side="right") - 1
    ends = firsts.searchsorted(stops - 0.3 * height)
    lines = [frame.start + 1.0]  # the runs reach a little past the frame
    for band in range(1, len(firsts)):
        before = stops[ends == band]
        lines.append((firsts[band] + (before.max() if len(before) else firsts[band])) / 2 + 0.5)
    return np.array([*lines, frame.stop - 1]), bands, ends - bands
