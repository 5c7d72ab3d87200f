"""A model's scores on a test set, and how surely they differ from another's."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from ml.engine.base.file_names import SAMPLE_SCORES, TESTED_ON
from ml.engine.base.files import read_json

START_PREFIX = "start/"
"""A recipe may score its starting model itself, under this prefix."""
_FAR = 2.5
"""Standard errors. Chance puts one part of a test set in 160 that far above the whole."""
_ROUNDING = 1e-9
_RESAMPLES = 4000
_MANY = 2000
"""From this many samples on, the resampled means are normal, and are drawn as such."""


@dataclass(frozen=True)
class Scores:
    metrics: Mapping[str, float]
    by_sample: Mapping[str, Mapping[str, float]]
    """By metric, and then by sample."""
    tested: frozenset[str] | None = None
    """The ids of the samples, if the recipe lists them. One may have several."""
    folder: Path | None = None

    @staticmethod
    def read(folder: Path, metrics: Mapping[str, float]) -> Scores:
        file = folder / TESTED_ON
        tested = frozenset(file.read_text("utf-8").splitlines()) if file.exists() else None
        return Scores(metrics, read_json(folder / SAMPLE_SCORES, {}), tested, folder)

    def samples(self, metric: str) -> int | None:
        """How many the score rests on, if the recipe says so in any of its three ways."""
        if not self.metrics:
            return 0
        counts = [len(own) for own in (self.tested, self.by_sample.get(metric)) if own is not None]
        if counts:
            return min(counts)
        stated = self.metrics.get("samples")
        return None if stated is None else int(stated)

    def ids(self, metric: str) -> frozenset[str]:
        return frozenset(self.by_sample.get(metric, ())) if self.tested is None else self.tested

    def without(self, ids: Collection[str], metric: str) -> Scores | None:
        """In that metric. None unless the recipe has scored each sample under its id."""
        own = self.by_sample.get(metric)
        if not own or not own.keys() <= self.ids(metric):
            return None
        rest = {sample: score for sample, score in own.items() if sample not in ids}
        return Scores({metric: fmean(rest.values())} if rest else {}, {metric: rest})

    def of_start(self, prefix: str = START_PREFIX) -> Scores:
        def own(values: Mapping[str, Any]) -> dict[str, Any]:
            return {
                name.removeprefix(prefix): value
                for name, value in values.items()
                if name.startswith(prefix)
            }

        return Scores(own(self.metrics), own(self.by_sample), self.tested)


@dataclass(frozen=True)
class Difference:
    first: float
    second: float
    gain: float
    """Of the second. Above 0 is better, whichever way the metric runs."""
    samples: int | None = None
    interval: tuple[float, float] | None = None
    """At 95%. Like the rest, it takes a score for each sample."""
    confidence: float | None = None
    """That there is any gain at all."""
    bounds: tuple[float, float] | None = None
    """The gain is 90% sure to be above the first, and as sure to be below the second."""
    spread: float = 0.0
    """The standard deviation of the second's own scores."""

    @staticmethod
    def between(first: Scores, second: Scores, metric: str, better: str | None) -> Difference:
        totals = first.metrics[metric], second.metrics[metric]
        pairs = list(paired(first, second, metric).values())
        return Difference.of(totals, better, pairs, second.samples(metric))

    @staticmethod
    def of(
        totals: tuple[float, float],
        better: str | None,
        pairs: Sequence[tuple[float, float]] = (),
        samples: int | None = None,
    ) -> Difference:
        def gain_of(first: float, second: float) -> float:
            return second - first if better == "higher" else first - second

        gain = gain_of(*totals)
        if not pairs:
            return Difference(*totals, gain, samples)
        gains = [gain_of(*pair) for pair in pairs]
        means = _resampled_means(gains)
        low, floor, ceiling, high = np.quantile(means, [0.025, 0.1, 0.9, 0.975]).tolist()
        interval = min(low, fmean(gains)), max(high, fmean(gains))
        confidence, spread = float(np.mean(means > 0)), float(np.std([own for _, own in pairs]))
        return Difference(*totals, gain, samples, interval, confidence, (floor, ceiling), spread)

    @property
    def verdict(self) -> str:
        if abs(self.gain) < _ROUNDING:
            return "same"
        if self.interval and self.interval[0] <= 0 <= self.interval[1]:
            return "unclear"
        return "better" if self.gain > 0 else "worse"

    @property
    def at_worst(self) -> float:
        return self.bounds[0] if self.bounds else self.gain

    @property
    def is_clear_gain(self) -> bool:
        return self.at_worst >= _ROUNDING

    @property
    def is_clear_loss(self) -> bool:
        return (self.bounds[1] if self.bounds else self.gain) <= -_ROUNDING

    def stands_out_from(self, whole: Difference, better: str | None) -> bool:
        """Whether the second does far better on these samples than on the rest of `whole`."""
        if not (whole.spread and self.samples and whole.samples and self.samples < whole.samples):
            return False
        lead = Difference.of((whole.second, self.second), better).gain
        return lead > _FAR * whole.spread * (1 / self.samples - 1 / whole.samples) ** 0.5


def paired(first: Scores, second: Scores, metric: str) -> dict[str, tuple[float, float]]:
    """Both scores of each sample. Empty unless the two were scored on the same ones."""
    ours, theirs = first.by_sample.get(metric, {}), second.by_sample.get(metric, {})
    if ours.keys() != theirs.keys():
        return {}
    return {sample: (ours[sample], theirs[sample]) for sample in ours}


def _resampled_means(gains: Sequence[float]) -> np.ndarray:
    """A bootstrap. A plain one is too sure of few samples, which often miss the rare large loss.

    So one more loss and one more gain, each as large as the largest that was seen, join the
    samples. They matter among ten, and hardly among hundreds.
    """
    rng = np.random.default_rng(0)
    largest = np.abs(gains).max()
    pool = np.append(np.sort(gains), [-largest, largest])
    if len(pool) < _MANY:
        return rng.choice(pool, (_RESAMPLES, len(pool))).mean(axis=1)
    return rng.normal(pool.mean(), pool.std() / len(pool) ** 0.5, _RESAMPLES)
