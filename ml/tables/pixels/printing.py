"""Where a level page has its lines of text and its rules, whatever colours they have.

Lengths are in pixels, at the scale at which the page's usual capital is `CAPITAL` high.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

CAPITAL = 11
_STROKE = 45  # the least change of grey at the edge of a letter
_FAINTEST = 4  # and at a rule, on clean paper
_ROUGH = 0.13
"""Of that change, from pixel to pixel along a rule. The edge of a line of text varies more."""
_SPACE = 9
_LOWEST, _TALLEST = 5, 60  # of a line of text
_ONE_LINE = 17
_VALLEY = 0.3  # of the ink of two lines, where they touch
_BODY = 0.4  # of a line's fullest row, down to its baseline
_SHORTEST_LEVEL, _SHORTEST_UPRIGHT, _SURELY_A_RULE = 24, 17, 50
_MOST = 6000  # of each kind; more are a picture's grain


@dataclass(frozen=True)
class Print:
    phrases: np.ndarray
    """The box of each stretch of text without a wide gap, and its baseline."""
    dashes: np.ndarray
    """The boxes of those that stand alone."""
    uprights: np.ndarray
    levels: np.ndarray
    """Both as a `Geometry` has them."""

    @classmethod
    def of(cls, grey: np.ndarray) -> Self:
        pixels = grey.astype(np.int16)
        across, down = np.zeros((2, *grey.shape), np.int16)
        across[:, 1:-1], down[1:-1] = pixels[:, 2:] - pixels[:, :-2], pixels[2:] - pixels[:-2]
        faintest = _FAINTEST + 2 * float(np.median(np.abs(down[::7, ::7])))
        levels = _runs(down, faintest, _SHORTEST_LEVEL)
        uprights = _runs(np.ascontiguousarray(across.T), faintest, _SHORTEST_UPRIGHT)
        uprights = uprights[_are_rules(uprights, levels)]
        walls = _painted(uprights, grey.shape[::-1], 1).T
        strokes = (np.abs(across) > _STROKE) & ~walls
        phrases = _phrases(strokes, walls)
        levels = levels[
            ~_lie_in(np.c_[levels[:, 1], levels[:, 0], levels[:, 2], levels[:, 0]], phrases)
        ]
        floors = _painted(levels, grey.shape, 1)
        dashes = _boxes(_smeared((np.abs(down) > _STROKE) & ~floors & ~walls))
        return cls(phrases, _lone_dashes(dashes, phrases), _as_rules(walls.T), _as_rules(floors))


def is_sideways(grey: np.ndarray) -> bool:
    """Letters run together along their lines sooner than across them."""

    def in_words(pixels: np.ndarray) -> int:
        strokes = np.abs(np.diff(pixels.astype(np.int16), axis=1)) > _STROKE
        strokes &= ~ndimage.binary_opening(strokes, np.ones((2 * CAPITAL, 1)))
        boxes = _boxes(ndimage.maximum_filter1d(strokes, 3, axis=1))
        widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
        return int(widths[(heights >= _LOWEST - 1) & (widths > 2 * heights)].sum())

    return in_words(grey.T) > 1.5 * in_words(grey)


def _runs(steps: np.ndarray, faintest: float, shortest: int) -> np.ndarray:
    """The row and both ends of each stretch along which the grey rises, or else falls."""
    smooth = steps[:, :-2] + steps[:, 1:-1] + steps[:, 2:]
    smooth = np.pad(smooth, ((0, 0), (1, 3)))
    found = [np.zeros((0, 3), int)]
    for mask in (smooth > 3 * faintest, smooth < -3 * faintest):
        places = np.flatnonzero(mask)
        firsts = np.flatnonzero(np.diff(places, prepend=-9) > 3)  # a crossing rule interrupts it
        if not len(firsts):
            continue
        starts, stops = places[firsts], places[np.roll(firsts, -1) - 1] + 1
        own, before = (smooth.ravel()[at].astype(np.int32) for at in (places, places - 2))
        roughness = np.add.reduceat(np.abs(own - before) - 2 * faintest, firsts)
        is_rule = (stops - starts >= shortest) & (
            roughness < _ROUGH * np.abs(np.add.reduceat(own, firsts))
        )
        rows, lefts = np.divmod(starts[is_rule], smooth.shape[1])
        found.append(np.c_[rows, lefts, lefts + (stops - starts)[is_rule]])
    runs = np.vstack(found)
    return runs[np.argsort(runs[:, 1] - runs[:, 2], kind="stable")[:_MOST]]


def _are_rules(uprights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """A short one may be a large letter's stem, or two stems, unless it joins long rules."""
    is_rule = uprights[:, 2] - uprights[:, 1] >= _SURELY_A_RULE
    y, left, right = levels[levels[:, 2] - levels[:, 1] >= _SURELY_A_RULE].T
    x, top, bottom = uprights[~is_rule].T[:, :, None]
    reaches = (left - 4 < x) & (x < right + 4)
    ends = [(reaches & (np.abs(y - end) < 4)).any(axis=1) for end in (top, bottom)]
    is_rule[~is_rule] = ends[0] & ends[1]
    return is_rule


def _painted(runs: np.ndarray, shape: tuple[int, ...], rim: int) -> np.ndarray:
    mask = np.zeros(shape, bool)
    for row, start, stop in runs.tolist():
        mask[max(0, row - rim) : row + rim + 1, start:stop] = True
    return mask


def _as_rules(mask: np.ndarray) -> np.ndarray:
    """One that is a little askew has runs in several rows."""
    x0, y0, x1, y1 = _boxes(mask).T
    return np.c_[(y0 + y1) / 2, x0, x1]


def _phrases(strokes: np.ndarray, walls: np.ndarray) -> np.ndarray:
    lines = _smeared(strokes) & ~walls
    labels = ndimage.label(lines)[0]
    found = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        if rows.stop - rows.start < _LOWEST:
            continue
        own = strokes[rows, columns] & (labels[rows, columns] == number)
        for top, bottom in _lines(own.sum(axis=1), 0, len(own)):
            inked = np.flatnonzero(own[top:bottom].any(axis=0))
            for part in np.split(inked, np.flatnonzero(np.diff(inked) > _SPACE + 2) + 1):
                if len(part) < 2:
                    continue
                profile = own[top:bottom, part[0] : part[-1] + 1].sum(axis=1)
                filled, body = (
                    np.flatnonzero(profile),
                    np.flatnonzero(profile > _BODY * profile.max()),
                )
                y, x = rows.start + top, columns.start
                found.append(
                    (
                        x + part[0] + 1,
                        y + filled[0],
                        x + part[-1],
                        y + filled[-1] + 1,
                        y + body[-1] + 1,
                    )
                )
    phrases = np.array(found, int).reshape(-1, 5)
    heights = phrases[:, 3] - phrases[:, 1]
    return phrases[(heights >= _LOWEST) & (heights <= _TALLEST)][:_MOST]


def _lines(profile: np.ndarray, top: int, bottom: int) -> list[tuple[int, int]]:
    """Lines that touch are parted where little ink lies between much."""
    if bottom - top > _ONE_LINE:
        own = profile[top:bottom]
        peaks = np.minimum(np.maximum.accumulate(own), np.maximum.accumulate(own[::-1])[::-1])
        depths = (own / peaks.clip(1))[_LOWEST:-_LOWEST]
        if depths.min() < _VALLEY:
            cut = top + _LOWEST + int(depths.argmin())
            return _lines(profile, top, cut) + _lines(profile, cut + 1, bottom)
    return [(top, bottom)]


def _smeared(mask: np.ndarray) -> np.ndarray:
    for step in (1, 3):  # to `_SPACE`
        wider = mask.copy()
        wider[:, step:] |= mask[:, :-step]
        wider[:, :-step] |= mask[:, step:]
        mask = wider
    return mask


def _lone_dashes(boxes: np.ndarray, phrases: np.ndarray) -> np.ndarray:
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    boxes = boxes[
        (heights <= _LOWEST) & (heights > 2) & (widths >= _SPACE + 2) & (widths < 3 * CAPITAL)
    ]
    boxes = boxes[:_MOST]
    x0, y0, x1, y1 = boxes.T[:, :, None]
    left, top, right, bottom, _ = phrases.T
    is_level = (top < y0) & (y1 < bottom)
    touches = (left < x1) & (x0 < right) & (top - 4 < y1) & (y0 < bottom + 4)
    return boxes[is_level.any(axis=1) & ~touches.any(axis=1)] + (_SPACE // 2, 0, -(_SPACE // 2), 0)


def _lie_in(boxes: np.ndarray, phrases: np.ndarray) -> np.ndarray:
    """The tops of letters run together, and pass for a rule."""
    x0, y0, x1, y1 = boxes.T[:, :, None]
    left, top, right, bottom, _ = phrases.T
    return ((left - 5 < x0) & (x1 < right + 5) & (top - 3 < y0) & (y1 < bottom + 3)).any(axis=1)


def _boxes(mask: np.ndarray) -> np.ndarray:
    found = ndimage.find_objects(ndimage.label(mask)[0])
    return np.array([(x.start, y.start, x.stop, y.stop) for y, x in found], int).reshape(-1, 4)
