"""A model's scores on a test set, and how sure a gain over another's is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

START_PREFIX = "start/"
"""A recipe may score its starting model itself, under this prefix."""
_RESAMPLES = 4000
_MANY = 2000
"""From this many samples on, the resampled means are normal, and are drawn as such."""


@dataclass(frozen=True)
class Scores:
    metrics: Mapping[str, float]
    by_sample: Mapping[str, Mapping[str, float]]
    """By metric, and then by sample."""
    tested: int | None
    folder: Path | None = None

    def samples(self, metric: str) -> int | None:
        """How many the score rests on, if the recipe says so in any of its three ways."""
        if not self.metrics:
            return 0
        counts = [] if self.tested is None else [self.tested]
        if metric in self.by_sample:
            counts.append(len(self.by_sample[metric]))
        if counts:
            return min(counts)
        stated = self.metrics.get("samples")
        return None if stated is None else int(stated)

    def of_start(self) -> Scores:
        def own(values: Mapping[str, Any]) -> dict[str, Any]:
            return {
                name.removeprefix(START_PREFIX): value
                for name, value in values.items()
                if name.startswith(START_PREFIX)
            }

        return Scores(own(self.metrics), own(self.by_sample), self.tested)


class Bootstrap:
    """How sure a gain is, from the gain on each sample.

    A plain bootstrap is too sure of itself on few samples, which often miss the rare large loss. So
    one more loss and one more gain, each as large as the largest that was seen, join the samples.
    They matter among ten samples, and hardly among hundreds.
    """

    def __init__(self, gains: Sequence[float] | np.ndarray) -> None:
        rng = np.random.default_rng(0)
        largest = np.abs(gains).max()
        pool = np.append(np.sort(gains), [-largest, largest])
        if len(pool) < _MANY:
            self._means = rng.choice(pool, (_RESAMPLES, len(pool))).mean(axis=1)
        else:
            self._means = rng.normal(pool.mean(), pool.std() / len(pool) ** 0.5, _RESAMPLES)
        self._mean = float(np.mean(gains))

    def interval(self) -> tuple[float, float]:
        """At 95%."""
        low, high = np.quantile(self._means, [0.025, 0.975]).tolist()
        return min(low, self._mean), max(high, self._mean)

    def confidence(self) -> float:
        """That there is any gain at all."""
        return float(np.mean(self._means > 0))
