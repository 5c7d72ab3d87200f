"""The phrases and rules that a page's overview shows, whether it is typeset or scanned."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image
from scipy import ndimage

from ml.tables.pixels.rules import rule_runs

# All in pixels of an overview.
_SHORTEST_ACROSS, _SHORTEST_DOWN = 28, 22
_SPACE = 9
_LOWEST_LETTER = 4
_STROKE = 40  # a change of grey


@dataclass(frozen=True)
class Layout:
    """Each array has a box in each row."""

    phrases: np.ndarray
    across: np.ndarray
    """Level rules, and the edges of fills."""
    down: np.ndarray

    @classmethod
    def of(cls, grey: Image.Image) -> Self:
        pixels = np.asarray(grey, np.int16)
        across = rule_runs(pixels, _SHORTEST_ACROSS)
        down = rule_runs(pixels.T, _SHORTEST_DOWN).T
        strokes = np.abs(np.diff(pixels, axis=1, append=pixels[:, -1:])) > _STROKE
        smeared = ndimage.maximum_filter1d(strokes & ~down, _SPACE, axis=1)
        phrases = _boxes(smeared & ~down) + np.array([_SPACE // 2, 0, 1 - _SPACE // 2, 0])
        phrases[:, 2] = phrases[:, [0, 2]].max(axis=1)
        is_text = phrases[:, 3] - phrases[:, 1] >= _LOWEST_LETTER
        return cls(phrases[is_text], _outside(_boxes(across), phrases[is_text]), _boxes(down))


def is_sideways(grey: Image.Image) -> bool:
    """Letters run together along their lines sooner than across them."""
    pixels = np.asarray(grey, np.int16)
    counts = []
    for view in (pixels, pixels.T):
        strokes = np.abs(np.diff(view, axis=1, append=view[:, -1:])) > _STROKE
        strokes &= ~rule_runs(view.T, _SHORTEST_DOWN).T
        boxes = _boxes(ndimage.maximum_filter1d(strokes, 3, axis=1))
        widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
        counts.append(int(widths[(heights >= _LOWEST_LETTER) & (widths > 2 * heights)].sum()))
    return counts[1] > 1.5 * counts[0]


def _outside(rules: np.ndarray, phrases: np.ndarray) -> np.ndarray:
    """The tops of small, blurred letters run together, and pass for a rule."""
    lines = phrases[phrases[:, 3] - phrases[:, 1] < _SHORTEST_DOWN]
    starts_in = (rules[:, None, :2] >= lines[:, :2] - 2).all(axis=2)
    ends_in = (rules[:, None, 2:] <= lines[:, 2:] + 2).all(axis=2)
    return rules[~(starts_in & ends_in).any(axis=1)]


def _boxes(mask: np.ndarray) -> np.ndarray:
    found = ndimage.find_objects(ndimage.label(mask)[0])
    return np.array([(x.start, y.start, x.stop, y.stop) for y, x in found], float).reshape(-1, 4)
