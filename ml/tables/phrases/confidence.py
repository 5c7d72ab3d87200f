"""From the layout network's doubts to the chance that a cell, or a whole table, is right.

The curves are fitted to held-out publishers and tables. Those had too few wrong edges for a fit,
so that curve is set lower by hand.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from ml.tables.phrases.grouping import Placed
from ml.tables.table import Table

_RULED = 0.2  # what is left of a doubt, where the rules have decided
_OF_A_CELL = 1.7, -1.25
_OF_EDGES = 1.5, -1.1
_OF_LINES = 1.4, -1.15
"""Log odds, as a line over the logarithm of the doubt."""


def chances_of(placed: Placed) -> list[float]:
    """That each phrase is in the right cell."""
    return _chance(placed.doubts * (_RULED if placed.is_ruled else 1), _OF_A_CELL).round(4).tolist()


def with_confidences(grid: Table, placed: Placed) -> Table:
    edges = float(_chance(np.array(placed.doubt_of_extent), _OF_EDGES))
    lines = float(_chance(placed.doubts.max() * (_RULED if placed.is_ruled else 1), _OF_LINES))
    return replace(grid, grid_confidence=edges * lines)


def _chance(doubt: np.ndarray, curve: tuple[float, float]) -> np.ndarray:
    return expit(curve[0] + curve[1] * np.log(doubt + 1e-3))
