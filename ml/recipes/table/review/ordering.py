"""Which tables teach the most: those that the model doubts, and that are unlike each other."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from ml.recipes.table.core.table import Table


def by_worth(tables: Sequence[Table]) -> list[int]:
    """The tables' numbers, in the order of review.

    Each turn takes the table with the highest product of its doubt and its distance from the
    nearest table that was already taken.
    """
    if not tables:
        return []
    doubts = rankdata([_doubt(table) for table in tables]) / len(tables)
    traits = np.array([_traits(table) for table in tables])
    traits = traits / (traits.std(axis=0) + 1e-6)
    distances = np.full(len(tables), 1e6)
    order: list[int] = []
    waiting = np.ones(len(tables), bool)
    while waiting.any():
        # Tables that are all alike still go by their doubt.
        worth = np.where(waiting, doubts * (distances + 0.1), -1)
        chosen = int(worth.argmax())
        order.append(chosen)
        waiting[chosen] = False
        distances = np.minimum(distances, np.linalg.norm(traits - traits[chosen], axis=1))
    return order


def _doubt(table: Table) -> float:
    """Between the share of the cells that may be wrong and their number: each costs a look."""
    chances = [0 if cell.confidence is None else 1 - cell.confidence for cell in table.cells]
    return sum(chances) / np.sqrt(len(chances)) if chances else 1.0


def _traits(table: Table) -> list[float]:
    count = max(1, len(table.cells))
    text = "".join(cell.text for cell in table.cells)
    boxes = np.array([cell.box for cell in table.cells if cell.box] or [(0, 0, 1, 1)])
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).clip(1).T
    return [
        np.log1p(table.rows),
        np.log1p(table.columns),
        min(table.header_rows, 4),
        np.sqrt(sum(cell.colspan > 1 for cell in table.cells) / count),
        np.sqrt(sum(cell.rowspan > 1 for cell in table.cells) / count),
        sum(not cell.text for cell in table.cells) / count,
        sum(map(str.isdigit, text)) / max(1, len(text)),
        np.log1p(len(text) / count),
        np.log(np.median(widths) / np.median(heights)),
        np.log(heights).std(),
    ]
