"""`rows.digest_of` for all rows of some columns at once, and large sets of such ids.

Arrow writes the very JSON that is hashed for a single record, so a row has one id either way.
"""

import json
from collections.abc import Collection, Iterable
from hashlib import sha256
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ml.datasets.rows import TIME_OF_DAY
from ml.datasets.stored import read_ids
from ml.engine.base.file_names import PRETRAINED_ON, TRAINED_ON
from ml.reading.columns import (
    Columns,
    Faults,
    as_mask,
    as_names,
    distinct,
    float_texts,
    is_list,
    matching,
    mended,
    python_values,
)

_SEEN = "trained_on.parquet"
_DROPPED_BITS = np.uint64(24)
"""A model lists 40 bits of an id. Ten million take one unseen row in 100,000 for a seen one."""
_IN_CACHE = 1024  # rows
_OF_NOTHING = sha256(b"{}").digest()
_ESCAPED = r"[^ !#-\[\]-~]"
_join = pc.binary_join_element_wise
_Parts = list[pa.Array | str]


class Digests:
    """An id is the first 8 bytes of a digest."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._count = len(next(iter(columns.values())))
        self._members: dict[str, _Parts] = {}

    def ids(self, names: Iterable[str]) -> np.ndarray:
        return _as_ids(_digests(self._parts(names)))

    def texts(self, names: Iterable[str]) -> list[str]:
        """Just as `digest_of` gives them."""
        return [row.tobytes().hex() for row in _digests(self._parts(names))[:, :10]]

    def keys(self, names: Collection[str], by_day: bool = False) -> np.ndarray:
        """0 for a row with none of the values. `by_day` counts times as `group_of` does."""
        values, places = distinct(_join(*self._parts(names), ""))
        if by_day and len(names) == 1:
            day, time = TIME_OF_DAY
            values = pc.replace_substring_regex(values, f'(": "{day}){time}', r'\1"')
        ids = _as_ids(_digests([values]))
        return np.where(as_mask(pc.equal(values, "")), np.uint64(0), ids)[places]

    def _parts(self, names: Iterable[str]) -> _Parts:
        """Joined, they are `, "name": "value"` for each value that is not missing."""
        present = sorted(self._columns.keys() & set(names))
        for name in set(present) - self._members.keys():
            before, values, after = _as_json(self._columns[name], name)
            parts = [f", {json.dumps(name)}: {before}", values, after]
            self._members[name] = [_join(*parts, "").fill_null("")] if values.null_count else parts
        parts = [part for name in present for part in self._members[name]]
        return parts or [pa.repeat("", self._count)]


def _digests(parts: _Parts) -> np.ndarray:
    """(rows, bytes)."""
    fewer: _Parts = []
    for is_text, run in groupby([*parts, "}"], lambda part: isinstance(part, str)):
        alike = list(run)
        fewer += [pa.scalar("".join(alike))] if is_text else alike
    count, digests = next(len(own) for own in parts if not isinstance(own, str)), []
    for start in range(0, count, _IN_CACHE):
        some = (own.slice(start, _IN_CACHE) if isinstance(own, pa.Array) else own for own in fewer)
        texts = pc.binary_replace_slice(_join(*some, ""), 0, 2, "{").view(pa.binary())
        rows = texts.to_numpy(zero_copy_only=False)
        digests += [sha256(row).digest() if row != b"{" else _OF_NOTHING for row in rows]
    return np.frombuffer(b"".join(digests), "u1").reshape(-1, 32)


def among(ids: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`np.isin` for sorted `known`, without its sort of all the ids."""
    low = np.uint64(2**24 - 1)
    table = np.zeros(2**24, bool)
    table[(known & low).view(np.int64)] = True
    found = table[(ids & low).view(np.int64)]
    maybe = ids[found]
    found[found] = known[np.searchsorted(known, maybe).clip(max=len(known) - 1)] == maybe
    return found


def different(ids: np.ndarray) -> np.ndarray:
    """`np.unique`, which is many times slower than a sort."""
    ids = np.sort(ids)
    return ids[np.append(True, ids[1:] != ids[:-1])[: len(ids)]]


class Seen:
    """The ids of all that a model was trained on, at about three bytes each."""

    def __init__(self, model: Path | None) -> None:
        self._ids = np.zeros(0, np.uint64)
        if model and (model / _SEEN).exists():
            self._ids = pq.read_table(model / _SEEN)["id"].to_numpy().view(np.uint64)
        lists = [read_ids(model / name) for name in (TRAINED_ON, PRETRAINED_ON)] if model else []
        self.has_texts = any(lists)
        """It, or a model that it started from, lists ids as earlier releases did."""
        for listed in filter(None, lists):
            self.add(np.array([int(text[:16], 16) for text in listed], np.uint64))

    def add(self, ids: np.ndarray) -> None:
        self._ids = different(np.concatenate([self._ids, ids >> _DROPPED_BITS]))

    def has(self, ids: np.ndarray) -> np.ndarray:
        if not len(self._ids):
            return np.zeros(len(ids), bool)
        places = np.searchsorted(self._ids, ids >> _DROPPED_BITS).clip(max=len(self._ids) - 1)
        return self._ids[places] == ids >> _DROPPED_BITS

    def save(self, model: Path) -> None:
        table = pa.table({"id": self._ids.view(np.int64)})
        packing = {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"}
        pq.write_table(table, model / _SEEN, compression="none", **packing)


def _as_ids(digests: np.ndarray) -> np.ndarray:
    return digests.view(">u8")[:, 0].astype(np.uint64)


def _as_json(column: pa.Array, name: str) -> tuple[str, pa.Array, str]:
    """Each value's text, or null where it is missing, between what all begin and end with."""
    kind = column.type
    if is_list(kind) and pa.types.is_floating(kind.value_type):
        column = column.cast(pa.list_(pa.float64()))
        if np.isfinite(column.values.to_numpy(zero_copy_only=False)).all():
            texts = float_texts(column.values)
            texts = pc.if_else(matching(texts, "[.e]"), texts, _join(texts, ".0", ""))
            lists = pa.ListArray.from_arrays(
                np.asarray(column.offsets), texts, mask=column.is_null()
            )
            return "[", pc.binary_join(lists, ", "), "]"
    is_text = pa.types.is_string(kind) or not pa.types.is_primitive(kind)
    values, places = distinct(column) if is_text else (column, None)
    faults: Faults = {}
    names = as_names(values, name, faults)
    is_missing = pc.equal(names, "")
    texts = pc.if_else(is_missing, None, names) if is_missing.true_count else names
    if places is None:
        return '"', texts, '"'

    def escaped(rows: np.ndarray) -> list[str]:
        return list(map(json.dumps, names.take(rows).to_pylist()))

    def nested(rows: np.ndarray) -> list[str | None]:
        found = python_values(values.take(rows))
        return [
            None if isinstance(own, Exception) else json.dumps(own, default=str) for own in found
        ]

    texts = mended(_join('"', texts, '"', ""), matching(names, _ESCAPED), escaped)
    return "", mended(texts, np.isin(np.arange(len(values)), list(faults)), nested).take(places), ""
