"""Peaks and their prominences as `scipy.signal` has them, which takes half a second to import."""

import numpy as np


def find_peaks(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle of each, and how far it stands above the higher of the lows on its two sides."""
    starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    levels = values[starts].astype(float)
    tops = np.flatnonzero((levels[1:-1] > levels[:-2]) & (levels[1:-1] > levels[2:])) + 1
    lows = np.maximum(_lows(levels), _lows(levels[::-1])[::-1])
    return (starts[tops] + starts[tops + 1] - 1) // 2, (levels - lows)[tops]


def _lows(levels: np.ndarray) -> np.ndarray:
    """For each level, the lowest since the last one that was higher."""
    lows = []
    higher: list[tuple[float, float]] = []
    for level in levels.tolist():
        low = level
        while higher and higher[-1][0] <= level:
            low = min(low, higher.pop()[1])
        higher.append((level, low))
        lows.append(low)
    return np.array(lows)
