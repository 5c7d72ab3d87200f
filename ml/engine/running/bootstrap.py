"""How sure a gain is, from the gain on each sample: a paired bootstrap.

A plain bootstrap is too sure of itself on few samples, which often miss the rare large loss. So one
more loss and one more gain, each as large as the largest that was seen, join the samples. They
matter among ten samples, and hardly among hundreds.
"""

from collections.abc import Sequence

import numpy as np

_RESAMPLES = 4000
_MANY = 2000
"""From this many samples on, the resampled means are normal, and are drawn as such."""


class Bootstrap:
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
