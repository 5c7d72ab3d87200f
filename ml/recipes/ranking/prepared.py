"""One file's rows, validated and given their ids. That is done once, for all runs that have it.

Its folder has the accepted rows as `0.parquet`, `1.parquet` and so on, with every column, so that a
champion that reads other ones can be scored on them.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel

from ml.datasets.digests import Digests, different
from ml.reading.batches import Batch
from ml.reading.columns import Columns as Arrays
from ml.reading.columns import Faults, as_flags, as_mask, as_names, as_numbers, as_vectors, distinct
from ml.reading.parsing import BadRecord, Notes, printable
from ml.recipes.ranking.settings import Columns

VERSION = 1
"""Raise it, and `dataset`'s, when a file would be prepared differently."""
_ABOUT = "about.json"
ARRAYS = {"ids": np.uint64, "units": np.uint64, "has_id": bool}
_TELLS_APART = 0.999
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # whose multiples spread evenly over all ids


class About(BaseModel):
    parts: list[int] = []
    """The number of rows in each."""
    rejected: dict[int, str] = {}
    """By line."""
    notes: list[str] = []
    lacking: dict[str, tuple[int, int]] = {}
    """By setting: how many rows have no value in its columns, and the line of the first."""
    widths: dict[str, int] = {}
    filled: dict[str, int] = {}
    """By feature, the rows that have a value."""
    repeats: bool = False
    """Its rows are often equal, so equal rows of another day are other events."""

    @classmethod
    def load(cls, folder: Path) -> About:
        return cls.model_validate_json((folder / _ABOUT).read_bytes())


def load_array(folder: Path, name: str) -> np.ndarray:
    """`ids`, `has_id` where that comes from the `id` column, or `units`, which decide splits."""
    return np.load(folder / f"{name}.npy", mmap_mode="r")


def prepare(
    batches: Iterable[Batch], notes: Notes, columns: Columns, folder: Path, threads: int
) -> None:
    """Raises `BadRecord` for a fault of the whole file."""
    folder.mkdir(parents=True, exist_ok=True)
    about, filled = About(), Counter[str]()
    arrays = {name: [np.zeros(0, kind)] for name, kind in ARRAYS.items()}
    for part, own in _prepared_parts(batches, columns, folder, threads):
        about.parts += part.parts
        about.rejected |= part.rejected
        for setting, (count, line) in part.lacking.items():
            before, first = about.lacking.get(setting, (0, line))
            about.lacking[setting] = before + count, first
        for name, width in part.widths.items():
            if about.widths.setdefault(name, width) != width:
                raise BadRecord(
                    f"'{name}' has {about.widths[name]} values at first, and then {width}"
                )
        filled.update(part.filled)
        for name, array in zip(arrays, own, strict=False):
            arrays[name].append(array)
    whole = {name: np.concatenate(parts) for name, parts in arrays.items()}
    about.repeats = not columns.id and len(different(whole["ids"])) < _TELLS_APART * len(
        whole["ids"]
    )
    if about.repeats and columns.test_days and not columns.unit_columns:
        # Or validation would take all rows of some kinds, and training would never see those.
        whole["units"] += np.arange(len(whole["units"]), dtype=np.uint64) * _GOLDEN_RATIO
    for name, array in whole.items():
        np.save(folder / f"{name}.npy", array)
    about.notes, about.filled = sorted(map(printable, notes)), dict(filled)
    (folder / _ABOUT).write_text(about.model_dump_json(), "utf-8")


def read_labels(arrays: Arrays, columns: Columns, faults: Faults) -> np.ndarray:
    """(rows, labels)."""
    labels = np.column_stack([as_flags(arrays[name], name, faults) for name in columns.labels])
    for row, place in np.argwhere(np.isnan(labels)).tolist():
        faults.setdefault(row, f"its label '{columns.labels[place]}' is missing")
    return labels == 1


def _prepared_parts(
    batches: Iterable[Batch], columns: Columns, folder: Path, threads: int
) -> Iterator[tuple[About, list[np.ndarray]]]:
    """Only a few batches are read ahead, however large the file is."""
    waiting: deque[Future[tuple[About, list[np.ndarray]]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for number, batch in enumerate(batches):
            waiting.append(pool.submit(_prepare_part, batch, columns, folder / f"{number}.parquet"))
            if len(waiting) >= threads + (threads > 1):
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _prepare_part(batch: Batch, columns: Columns, file: Path) -> tuple[About, list[np.ndarray]]:
    faults: Faults = {}
    about = _examine(batch.columns, columns, faults)
    rejected = batch.rejected | {int(batch.lines[row]): why for row, why in faults.items()}
    about.rejected = {line: printable(why) for line, why in sorted(rejected.items())}
    arrays, lines = batch.columns, np.delete(batch.lines, list(faults))
    if faults:
        kept = np.delete(np.arange(len(batch.lines)), list(faults))
        arrays = {name: column.take(kept) for name, column in arrays.items()}
    about.parts = [len(lines)]
    if not len(lines):
        return about, []
    texts = [name for name, column in arrays.items() if not pa.types.is_floating(column.type)]
    pq.write_table(
        pa.table(arrays), file, use_dictionary=texts, compression="lz4", write_statistics=False
    )

    digests = Digests(arrays)

    def keys(setting: str, names: tuple[str, ...]) -> np.ndarray:
        found = digests.keys(names, by_day=setting == "split_by")
        if names and not found.all():
            about.lacking[setting] = int((found == 0).sum()), int(lines[found == 0][0])
        return found

    ids = keys("id", columns.id_columns)
    units = keys("split_by" if columns.split_by else "group", columns.unit_columns)
    has_id = ids > 0
    units = np.where(units, units, ids)
    if not has_id.all():
        features = digests.ids(columns.features)
        ids = np.where(has_id, ids, features ^ digests.keys(columns.others(arrays)))
        units = np.where(units, units, ids if columns.test_days else features)
    return about, [ids, units, has_id]


def _examine(arrays: Arrays, columns: Columns, faults: Faults) -> About:
    read_labels(arrays, columns, faults)
    about, missing = About(), {}
    for name in columns.vectors:
        vectors = as_vectors(arrays[name], name, 0, faults)
        missing[name] = np.isnan(vectors).all(axis=1)
        about.widths |= {name: vectors.shape[1]} if vectors.size else {}
    for name in columns.continuous:
        missing[name] = np.isnan(as_numbers(arrays[name], name, columns.decimal, faults))
    for name in columns.binary:
        missing[name] = np.isnan(as_flags(arrays[name], name, faults))
    for name in columns.categorical:
        values, places = distinct(arrays[name])
        own: Faults = {}
        missing[name] = as_mask(pc.equal(as_names(values, name, own), ""))[places]
        if own:
            as_names(arrays[name], name, faults)
    about.filled = {name: int((~rows).sum()) for name, rows in missing.items()}
    return about
