"""From columns to the network's inputs, and the `vocab` step that this needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.engine import Config, Context, InputError
from ml.nn.saved import load_settings
from ml.nn.starting import starting_model
from ml.reading.columns import Columns as Arrays
from ml.reading.columns import (
    Faults,
    as_flags,
    as_names,
    as_numbers,
    as_vectors,
    columns_of,
    distinct,
)
from ml.recipes.ranking.prepared import read_labels
from ml.recipes.ranking.rows import TRAIN, Rows
from ml.recipes.ranking.settings import FEATURES, Columns, VocabSettings

UNKNOWN = 0
_MEASURED = 200_000  # rows, for the quantiles
_LARGEST = 1e18  # beyond it, a float32 cannot hold the square that a norm takes


class Ramp(Config):
    """Rises from 0 to 1 across part of a feature's range (Gorishniy et al. 2022).

    A logarithm alone squeezes large values together, though a task may turn on just those.
    """

    feature: int
    start: float
    stop: float
    mean: float = 0.0


class Features(Config):
    columns: Columns
    categories: dict[str, tuple[str, ...]]
    widths: dict[str, int]
    ramps: tuple[Ramp, ...] = ()

    @classmethod
    def load(cls, folder: Path) -> Features:
        return cls.model_validate_json((folder / FEATURES).read_bytes())

    def encode(self, arrays: Arrays, faults: Faults) -> tuple[np.ndarray, np.ndarray]:
        """(rows, numbers and vectors), and the ids (rows, categorical features)."""
        columns = self.columns
        rows = len(arrays[columns.features[0]])
        vectors = [as_vectors(arrays[n], n, self.widths[n], faults).T for n in columns.vectors]
        numbers = [as_numbers(arrays[n], n, columns.decimal, faults) for n in columns.continuous]
        numbers += [as_flags(arrays[name], name, faults) for name in columns.binary]
        ids = np.empty((rows, len(columns.categorical)), np.int64)
        for place, name in enumerate(columns.categorical):
            names, places = distinct(as_names(arrays[name], name, faults))
            known = self._ids[name]
            ids[:, place] = np.array([known.get(own, UNKNOWN) for own in names.to_pylist()])[places]
        return _bounded(np.vstack([np.empty((0, rows)), *numbers, *vectors])).T, ids

    @cached_property
    def _ids(self) -> dict[str, dict[str, int]]:
        return {
            column: {name: number for number, name in enumerate(names, 1)}
            for column, names in self.categories.items()
        }


def build_vocab(config: VocabSettings, context: Context) -> dict[str, float]:
    dataset = context.inputs["dataset"]
    columns, rows = load_settings(dataset, Columns), Rows(dataset)
    if empty := [name for name in columns.vectors if name not in rows.widths]:
        raise InputError(f"the vector '{empty[0]}' is empty in every training row")
    start = _starting_features(rows, context)
    is_training = rows.splits == TRAIN
    total = int(is_training.sum())
    measured = () if start or not config.ramps else columns.continuous
    counts = {name: _Counts() for name in columns.categorical}
    positives, samples = np.zeros(len(columns.labels)), []
    tables = rows.tables(is_training, [*columns.labels, *columns.categorical, *measured])
    for _, table in context.progress(tables, "counting"):
        arrays = columns_of(table)
        positives += read_labels(arrays, columns, {}).sum(axis=0)
        for name, count in counts.items():
            count.add(as_names(arrays[name], name, {}))
        some = np.arange(0, len(table), 1 + total // _MEASURED)
        samples.append([as_numbers(arrays[n].take(some), n, columns.decimal, {}) for n in measured])
    for name, positive in zip(columns.labels, positives, strict=True):
        if positive in (0, total):
            raise InputError(f"the label '{name}' has the same value in every training row")
    categories = {
        name: count.kept(config, start.categories[name] if start else ())
        for name, count in counts.items()
    }
    values = (_bounded(np.concatenate(parts)) for parts in zip(*samples, strict=True))
    ramps = [ramp for n, own in enumerate(values) for ramp in _ramps(n, own, config.ramps)]
    features = Features(
        columns=columns,
        categories=categories,
        widths=rows.widths,
        ramps=start.ramps if start else tuple(ramps),
    )
    (context.output / FEATURES).write_text(features.model_dump_json(), "utf-8")
    rare = sum(count.others(categories[name]) for name, count in counts.items())
    return {"categories": sum(map(len, categories.values())), "rare_categories": rare}


def _starting_features(rows: Rows, context: Context) -> Features | None:
    start = starting_model(context)
    features = Features.load(start) if start else None
    return features if features and features.widths == rows.widths else None


class _Counts:
    """In Arrow, since a column of ids may have millions of categories."""

    def __init__(self) -> None:
        self._tables: list[pa.Table] = []

    def add(self, names: pa.Array) -> None:
        self._tables.append(pa.table(pc.value_counts(names).flatten(), ["name", "count"]))
        if sum(map(len, self._tables[1:])) > len(self._tables[0]) + 100_000:
            self._merge()

    def kept(self, config: VocabSettings, known: Sequence[str]) -> tuple[str, ...]:
        """A `known` category stays without rows, until today's need its place."""
        table = self._merge().filter(pc.field("count") >= config.min_count)
        table = table.sort_by([("count", "descending"), ("name", "ascending")])
        names = table["name"][: config.max_categories].to_pylist()
        return tuple(dict.fromkeys([*names, *known]))[: config.max_categories]

    def others(self, names: Sequence[str]) -> int:
        found = self._tables[0]["name"]
        return len(found) - len(found.filter(pc.is_in(found, pa.array(names, pa.string()))))

    def _merge(self) -> pa.Table:
        sums = pa.concat_tables(self._tables).group_by("name", False).aggregate([("count", "sum")])
        self._tables = [pa.table({"name": sums["name"], "count": sums["count_sum"]})]
        return self._tables[0]


def _bounded(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0).clip(-_LARGEST, _LARGEST).astype("f4")


def _ramps(feature: int, values: np.ndarray, count: int) -> Iterator[Ramp]:
    # Of the distinct values, or a feature that is mostly 0 would get a single ramp.
    edges = np.quantile(np.unique(values), np.linspace(0, 1, count + 1))
    for start, stop in pairwise(np.unique(edges.astype("f4")).tolist()):
        mean = float(((values - start) / (stop - start)).clip(0, 1).mean())
        yield Ramp(feature=feature, start=start, stop=stop, mean=mean)
