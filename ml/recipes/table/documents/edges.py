"""Where a page shows a rule, or the border of a fill. Axis 0 is x, and axis 1 is y."""

import math
from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from ml.tables.boxes import Box, scaled
from ml.tables.pages.page import Page

_STEP, _STRONG_STEP = 7, 110  # grey levels between two pixels
_LEAST_SEEN = 0.5  # a stretch counts as at least this long, however much of it words cover


class Edges:
    """From the page's overview, in its pixels. So what is clipped or covered is no rule."""

    def __init__(self, page: Page, covered: Iterable[Box]) -> None:
        """Nothing is known under the `covered` boxes, which are in the page's unit."""
        pixels = np.asarray(page.overview).astype(np.int16)
        seen = np.ones(pixels.shape, bool)
        for box in covered:
            x0, y0, x1, y1 = (max(0, edge) for edge in scaled(box, page.overview_scale))
            seen[int(y0) : math.ceil(y1) + 1, int(x0) : math.ceil(x1) + 1] = False
        self._seen = seen.T, seen
        self._steps = [_steps(own, known) for own, known in ((pixels.T, seen.T), (pixels, seen))]

    def frames(self) -> list[Box]:
        """The box of each set of edges that touch each other."""
        touching = ndimage.label(self._steps[0].T | self._steps[1], np.ones((3, 3)))[0]
        return [(xs.start, ys.start, xs.stop, ys.stop) for ys, xs in ndimage.find_objects(touching)]

    def rules(
        self, axis: int, places: range, start: float, stop: float, least: float, gap: float
    ) -> list[float]:
        """The places at which that share of the stretch is drawn. Those within `gap` are one."""
        drawn = np.flatnonzero(self.shares(axis, places, start, stop) >= least)
        parts = np.split(drawn, np.flatnonzero(np.diff(drawn) > gap) + 1)
        return [places.start + float(part[len(part) // 2]) for part in parts if len(part)]

    def shares(self, axis: int, places: range, start: float, stop: float) -> np.ndarray:
        """For each place on that axis: how much of the stretch across it is an edge."""
        window = np.s_[
            max(0, places.start) : max(0, places.stop), max(0, round(start)) : round(stop)
        ]
        seen = self._seen[axis][window].sum(axis=1)
        shares = self._steps[axis][window].sum(axis=1) / np.maximum(
            seen, _LEAST_SEEN * (stop - start) + 1
        )
        padded = np.zeros(len(places))
        padded[max(0, -places.start) :][: len(shares)] = shares
        return padded

    def along(self, axis: int, place: float) -> tuple[np.ndarray, np.ndarray]:
        """For each pixel of the line at that place: whether it is an edge, and whether it shows."""
        near = np.s_[max(0, round(place) - 2) : round(place) + 3]
        steps = np.asarray(self._steps[axis][near].any(axis=0))
        return steps, steps | self._seen[axis][near].all(axis=0)

    def reach(self, axis: int, place: float, start: float, stop: float) -> tuple[float, float]:
        """How far the rule at that place runs on beyond a stretch."""
        steps, seen = self.along(axis, place)
        gaps = np.r_[-1, np.flatnonzero(seen & ~steps), len(steps)]
        first, last = (gaps.searchsorted(min(end, len(steps) - 1)) for end in (start, stop))
        return min(start, gaps[max(0, first - 1)] + 2), max(stop, gaps[last] - 2)


def _steps(pixels: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Along the first axis. The dots of a dotted rule are joined."""
    steps = np.zeros_like(seen)
    change = np.abs(pixels[1:-1] - pixels[:-2])
    is_clear = seen[:-2] & seen[2:]  # of the blur around letters
    steps[1:-1] = seen[1:-1] & ((change > _STRONG_STEP) | (is_clear & (change > _STEP)))
    steps[:, 1:-1] = steps[:, :-2] | steps[:, 1:-1] | steps[:, 2:]
    return steps & seen
