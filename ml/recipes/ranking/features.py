"""From records to the network's inputs, and the `vocab` step that this needs."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice, pairwise
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ml.datasets.stored import read_rows
from ml.engine import Config, Context, InputError
from ml.nn.saved import load_settings
from ml.reading.parsing import BadRecord
from ml.reading.values import as_flag, as_list, as_name, as_number, is_missing
from ml.recipes.ranking.settings import Columns, VocabSettings

FEATURES = "features.json"
UNKNOWN = 0
_MEASURED = 200_000  # rows, for the quantiles
_LARGEST = 1e18  # beyond it, a float32 cannot hold the square that a norm takes


class Values(NamedTuple):
    numbers: list[float]
    """The continuous features, and then the binary ones."""
    categories: list[str]
    vectors: list[list[float]]


class Ramp(Config):
    """Rises from 0 to 1 across part of a feature's range (Gorishniy et al. 2022).

    A logarithm alone squeezes large values together, though a task may turn on just those.
    """

    feature: int
    start: float
    stop: float
    mean: float = 0.0

    def of(self, dense: np.ndarray) -> np.ndarray:
        risen = ((dense[:, self.feature] - self.start) / (self.stop - self.start)).clip(0, 1)
        return 2 * (risen - self.mean)


class Features(Config):
    columns: Columns
    categories: dict[str, tuple[str, ...]]
    widths: dict[str, int]
    ramps: tuple[Ramp, ...] = ()

    @classmethod
    def load(cls, folder: Path) -> Features:
        return cls.model_validate_json((folder / FEATURES).read_bytes())

    def encode(self, records: Iterable[Mapping[str, Any]]) -> tuple[np.ndarray, np.ndarray]:
        """(rows, numbers and vectors and ramps), and the ids (rows, categorical features)."""
        # Packed as they come: an array for each row would take several times the memory.
        dense, ids, rows = array("f"), array("q"), 0
        widths = [self.widths[name] for name in self.columns.vectors]
        for record in records:
            numbers, categories, vectors = read_features(record, self.columns, self.widths)
            for vector, width in zip(vectors, widths, strict=True):
                numbers += vector or [0.0] * width
            dense.extend(min(max(n, -_LARGEST), _LARGEST) if isfinite(n) else 0 for n in numbers)
            ids.extend(own.get(c, UNKNOWN) for own, c in zip(self._ids, categories, strict=True))
            rows += 1
        given = np.asarray(dense).reshape(rows, len(dense) // rows)
        ramps = [ramp.of(given) for ramp in self.ramps]
        return np.column_stack([given, *ramps]), np.asarray(ids).reshape(rows, len(self._ids))

    @cached_property
    def _ids(self) -> list[dict[str, int]]:
        known = (self.categories[name] for name in self.columns.categorical)
        return [{category: n for n, category in enumerate(names, 1)} for names in known]


def read_features(record: Mapping[str, Any], columns: Columns, widths: dict[str, int]) -> Values:
    """`widths` learns each vector's length from its first value."""
    vectors = []
    for name in columns.vectors:
        items = [] if is_missing(record[name]) else as_list(record[name], name)
        if items and widths.setdefault(name, len(items)) != len(items):
            raise BadRecord(f"'{name}' should have {widths[name]} values, and has {len(items)}")
        vectors.append([as_number(item, name) for item in items])
    numbers = [as_number(record[name], name, columns.decimal) for name in columns.continuous]
    numbers += [float(bool(as_flag(record[name], name))) for name in columns.binary]
    return Values(numbers, [as_name(record[name], name) for name in columns.categorical], vectors)


def read_labels(record: Mapping[str, Any], columns: Columns) -> list[bool]:
    labels = [as_flag(record[name], name) for name in columns.labels]
    if None in labels:
        raise BadRecord(f"its label '{columns.labels[labels.index(None)]}' is missing")
    return list(map(bool, labels))


def build_vocab(config: VocabSettings, context: Context) -> dict[str, float]:
    columns = load_settings(context.inputs["dataset"], Columns)
    widths: dict[str, int] = {}
    counts = {name: Counter[str]() for name in columns.categorical}
    outcomes: set[tuple[str, bool]] = set()
    rows = 0
    for record in context.progress(read_rows(context.inputs["dataset"], "train"), "counting"):
        rows += 1
        found = read_features(record, columns, widths).categories
        for count, category in zip(counts.values(), found, strict=True):
            count[category] += 1
        outcomes.update(zip(columns.labels, read_labels(record, columns), strict=True))
    for name in columns.labels:
        if not {(name, False), (name, True)} <= outcomes:
            raise InputError(f"the label '{name}' has the same value in every training row")
    if empty := [name for name in columns.vectors if name not in widths]:
        raise InputError(f"the vector '{empty[0]}' is empty in every training row")
    categories = {
        name: tuple(c for c, n in count.most_common(config.max_categories) if n >= config.min_count)
        for name, count in counts.items()
    }
    features = Features(columns=columns, categories=categories, widths=widths)
    sample = islice(read_rows(context.inputs["dataset"], "train"), 0, None, 1 + rows // _MEASURED)
    ramps = _ramps(features.encode(sample)[0], len(columns.continuous), config.ramps)
    features = Features(**{**dict(features), "ramps": tuple(ramps)})
    (context.output / FEATURES).write_text(features.model_dump_json(), "utf-8")
    kept = sum(map(len, categories.values()))
    return {"categories": kept, "rare_categories": sum(map(len, counts.values())) - kept}


def _ramps(dense: np.ndarray, features: int, count: int) -> Iterator[Ramp]:
    for feature in range(features):
        # Of the distinct values, or a feature that is mostly 0 would get a single ramp.
        edges = np.quantile(np.unique(dense[:, feature]), np.linspace(0, 1, count + 1))
        for start, stop in pairwise(np.unique(edges.astype("f4")).tolist()):
            ramp = Ramp(feature=feature, start=start, stop=stop)
            yield ramp.model_copy(update={"mean": float(ramp.of(dense).mean()) / 2})
