"""How well the found boxes of a page agree with the true ones."""

from collections.abc import Sequence
from typing import NamedTuple

from ml.tables.boxes import Box, overlap

LEAST_OVERLAP = 0.6


class Matches(NamedTuple):
    matched: int
    found: int
    true: int

    @property
    def f1(self) -> float:
        """1 for a page that rightly gets no box."""
        total = self.found + self.true
        return 2 * self.matched / total if total else 1.0


def match(found: Sequence[Box], true: Sequence[Box], least: float = LEAST_OVERLAP) -> Matches:
    free = list(found)
    for box in true:
        best = max(free, key=lambda other: overlap(box, other), default=None)
        if best and overlap(box, best) >= least:
            free.remove(best)
    return Matches(len(found) - len(free), len(found), len(true))
