"""The order in which tables teach the most."""

from collections.abc import Iterator, Sequence

import numpy as np

from ml.tables.table import Table

Profile = list[float]
"""The model's doubt about a table, and then its traits."""


def profile_of(table: Table) -> Profile:
    return [_doubt(table), *_traits(table)]


def by_worth(waiting: Sequence[Profile], taken: Sequence[Profile] = ()) -> Iterator[int]:
    """The numbers of those that wait.

    Each turn takes the table with the highest product of its doubt and its distance from the
    nearest table that was already taken.
    """
    if not waiting:
        return
    profiles = np.array([*waiting, *taken])
    traits = profiles[:, 1:] / (profiles[:, 1:].std(axis=0) + 1e-6)
    traits, earlier = traits[: len(waiting)], traits[len(waiting) :]
    doubts = profiles[: len(waiting), 0]
    ordered = np.sort(doubts)
    ranks = (ordered.searchsorted(doubts) + ordered.searchsorted(doubts, "right") + 1) / 2
    distances = np.full(len(waiting), 1e6)
    for _ in waiting:
        for other in earlier:
            distances = np.minimum(distances, np.linalg.norm(traits - other, axis=1))
        # Tables that are all alike still go by their doubt.
        chosen = int((ranks * (distances + 0.1)).argmax())
        yield chosen
        ranks[chosen], earlier = -1, traits[chosen, None]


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
