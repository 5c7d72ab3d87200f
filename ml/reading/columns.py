"""Whole Arrow columns, read as `values` reads one value.

Arrow does the plain cases, and every other value goes to the function in `values`, so the two
cannot disagree. A row that cannot be read gets its first reason in `faults`, and counts as missing.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.reading.parsing import BadRecord
from ml.reading.values import as_flag, as_list, as_name, as_number, is_missing

Faults = dict[int, str]
Columns = dict[str, pa.Array]
"""They have one length. A column of mixed kinds holds each value as JSON."""

_NO_PYTHON_VALUE = (OverflowError, ValueError, LookupError, pa.ArrowException)
_NUMBER = r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?"
_VECTOR = rf"^(\[{_NUMBER}(, ?{_NUMBER})*\])?$"
_RENAMED = r"(?i)^ | $|[^ -~]|^(true|false|-?\d+\.0+)$"


def columns_of(table: pa.Table | pa.RecordBatch) -> Columns:
    return {name: _plain(table[name]) for name in table.schema.names}


def from_records(records: Sequence[Mapping[str, Any]], names: Iterable[str]) -> Columns:
    return {name: from_values([record.get(name) for record in records]) for name in names}


def from_values(values: Any) -> pa.Array:
    """From a list, or a column of pandas."""
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "kind", "") in tuple("biuf") or str(dtype) in ("str", "string"):
        return _plain(pa.array(values))
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float} or kinds in ({str}, {bool}):
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return _plain(pa.array(list(values)))
    texts = [
        None if is_missing(value) else json.dumps(value, default=_for_json) for value in values
    ]
    return pa.ExtensionArray.from_storage(pa.json_(), pa.array(texts, pa.string()))


def as_array(values: Sequence[Any]) -> pa.Array:
    """For a file that others read: in their own type, or as text if they have none in common."""
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array(map(written_out, values), pa.string())


def written_out(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None else str(value)


def python_values(column: pa.Array) -> list[Any]:
    """A value that Python has none for, such as an infinite date, gives its error instead."""
    if isinstance(column.type, pa.JsonType):
        with suppress(ValueError):
            return [text and json.loads(text) for text in column.storage.to_pylist()]
    with suppress(*_NO_PYTHON_VALUE):
        return list(column.to_pylist())
    values = []
    for value in column:
        try:
            values.append(value.as_py())
        except _NO_PYTHON_VALUE as error:
            values.append(error)
    return values


def bytes_as_text(column: pa.Array) -> pa.Array:
    """Hive, Impala and ClickHouse leave text unmarked in Parquet. What is no UTF-8 stays bytes."""
    with suppress(pa.ArrowInvalid):
        if column.type in (pa.binary(), pa.large_binary()):
            return column.cast(pa.string())
    return column


def distinct(column: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Its different values, and each row's place among them."""
    if isinstance(column.type, pa.JsonType):
        values, places = distinct(column.storage)
        return pa.ExtensionArray.from_storage(column.type, values), places
    if column.type.num_fields or isinstance(column.type, pa.BaseExtensionType):
        return column, np.arange(len(column))
    encoded = column.dictionary_encode("encode")
    return encoded.dictionary, encoded.indices.to_numpy()


def matching(texts: pa.Array, pattern: str) -> np.ndarray:
    return as_mask(pc.match_substring_regex(texts, pattern))


def as_mask(truths: pa.Array) -> np.ndarray:
    return truths.fill_null(False).to_numpy(zero_copy_only=False)


def mended(texts: pa.Array, odd: np.ndarray, better: Callable[[np.ndarray], Any]) -> pa.Array:
    """`better` gives the texts for the numbers of the odd rows."""
    if not odd.any():
        return texts
    return pc.replace_with_mask(texts, odd, pa.array(better(odd.nonzero()[0]), texts.type))


def float_texts(column: pa.Array) -> pa.Array:
    """As Python writes them, but a whole number without its ".0"."""
    values = column.to_numpy(zero_copy_only=False)
    size = np.abs(values)
    odd = (size >= 1e9) | ((size < 1e-4) & (size > 0))  # Arrow takes to exponents elsewhere

    def written(rows: np.ndarray) -> list[str]:
        return [repr(value).removesuffix(".0") for value in values[rows].tolist()]

    return mended(column.cast(pa.string()), odd, written)


def as_names(column: pa.Array, name: str, faults: Faults) -> pa.Array:
    kind = column.type
    if pa.types.is_floating(kind):
        missing = as_mask(column.is_null(nan_is_null=True))
        return mended(float_texts(column), missing, lambda rows: pa.repeat("", len(rows)))
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column.cast(pa.string()).fill_null("")
    if pa.types.is_timestamp(kind) and kind.tz in (None, "UTC"):
        with suppress(pa.ArrowInvalid):  # it has nanoseconds
            texts = column.cast(pa.timestamp("us")).cast(pa.string())
            texts = pc.replace_substring(texts, ".000000", "")
            return pc.binary_join_element_wise(texts, "+00:00" * bool(kind.tz), "").fill_null("")
    if pa.types.is_string(kind):
        texts, odd = column.fill_null(""), matching(column, _RENAMED)
    else:
        texts, odd = pa.repeat("", len(column)), np.ones(len(column), bool)
    return mended(texts, odd, lambda rows: _each(column, rows, name, as_name, "", faults))


def as_numbers(column: pa.Array, name: str, decimal: str | None, faults: Faults) -> np.ndarray:
    """NaN where one is missing."""
    if _is_numeric(column.type):
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    numbers, odd = np.full(len(column), np.nan), np.ones(len(column), bool)
    if pa.types.is_string(column.type) and decimal != ",":
        odd = ~matching(column, f"^{_NUMBER}$")
        numbers[~odd] = column.filter(~odd).cast(pa.float64())

    def read(value: Any, name: str) -> float:
        return as_number(value, name, decimal)

    numbers[odd] = _each(column, odd.nonzero()[0], name, read, np.nan, faults)
    return numbers


def as_flags(column: pa.Array, name: str, faults: Faults) -> np.ndarray:
    """0 or 1, and NaN where one is missing."""
    return _each(column, np.arange(len(column)), name, as_flag, None, faults).astype("f4")


def as_vectors(column: pa.Array, name: str, width: int, faults: Faults) -> np.ndarray:
    """(rows, width), with NaN for a missing one. A `width` of 0 stands for the commonest."""
    texts = column.storage if isinstance(column.type, pa.JsonType) else column
    if pa.types.is_string(texts.type) and matching(texts.fill_null(""), _VECTOR).all():
        bare = pc.replace_substring(pc.ascii_trim(texts, "[]"), " ", "")
        lists = pc.split_pattern(pc.if_else(pc.equal(bare, ""), None, bare), ",")
    elif is_list(column.type) and _is_numeric(column.type.value_type):
        lists = column
    else:
        found = _each(column, np.arange(len(column)), name, _as_vector, None, faults)
        lists = pa.array(found, pa.list_(pa.float64()))
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    width = width or int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    for row in ((lengths != width) & (lengths > 0)).nonzero()[0].tolist():
        faults.setdefault(row, f"'{name}' should have {width} values, and has {lengths[row]}")
    vectors = np.full((len(column), width), np.nan)
    if width:
        values = lists.filter(lengths == width).flatten().cast(pa.float64(), safe=False)
        vectors[lengths == width] = values.to_numpy(zero_copy_only=False).reshape(-1, width)
    return vectors


def is_list(kind: pa.DataType) -> bool:
    return type(kind) in (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def _each(
    column: pa.Array,
    rows: np.ndarray,
    name: str,
    read: Callable[[Any, str], Any],
    missing: Any,
    faults: Faults,
) -> np.ndarray:
    """Each different value of these rows is read once."""
    values, places = distinct(column.take(rows))
    results, reasons = np.full(len(values), missing, object), {}
    for place, value in enumerate(python_values(values)):
        try:
            if isinstance(value, Exception):
                raise BadRecord(f"its '{name}' cannot be read: {value}")
            results[place] = read(value, name)
        except BadRecord as fault:
            reasons[place] = str(fault)
    for number in np.isin(places, list(reasons)).nonzero()[0] if reasons else ():
        faults.setdefault(int(rows[number]), reasons[places[number]])
    return results[places]


def _as_vector(value: Any, name: str) -> list[float]:
    return [] if is_missing(value) else [as_number(item, name) for item in as_list(value, name)]


def _is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def _plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """In the one form of each kind that the functions here know."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type in (pa.null(), pa.large_string(), pa.string_view()):
        return column.cast(pa.string())
    return column.cast(pa.float64()) if pa.types.is_floating(column.type) else column


def _for_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
