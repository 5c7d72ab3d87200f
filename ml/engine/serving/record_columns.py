"""`predict` for a model that takes whole columns: the same files as row by row, far sooner.

Such a model has `_predict_columns`, which gives columns of results, and notes the rows that fail.
"""

import codecs
import io
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ml.cores import thread_for_each_core
from ml.reading.batches import Batch
from ml.reading.columns import (
    Faults,
    as_names,
    columns_of,
    distinct,
    float_texts,
    matching,
    mended,
    python_values,
    written_out,
)
from ml.reading.spreadsheets import csv_text, defused

_WILD = r"[^\w .:/+@-]|^[ +@-]"
_NEGATIVE = r"^-\d[\d.]*(e[-+]?\d+)?$"
_MAY_RUN_ON = "[(|!]"
_AT_ONCE = 8192  # rows
_join = pc.binary_join_element_wise


def predicted_table(model: Any, batches: Iterable[Batch]) -> tuple[pa.Table, list[str]]:
    """Each row with its result, or else with its `error`. Those are returned too."""

    def predicted(batch: Batch) -> tuple[pa.Table, list[str]]:
        faults: Faults = {}
        results = model._predict_columns(batch.columns, faults)
        failed = np.isin(np.arange(len(batch.lines)), list(faults))
        added = {name: pa.array(values, mask=failed) for name, values in results.items()}
        errors = [f"line {batch.lines[row]}: {faults[row]}" for row in sorted(faults)]
        if errors:
            none = pa.nulls(len(failed), pa.string())
            added["error"] = pc.replace_with_mask(none, failed, errors)
        columns = dict(batch.columns)
        for name, column in added.items():
            while name in columns:
                name = f"predicted_{name}"
            columns[name] = column
        return pa.table(columns), errors

    with thread_for_each_core() as pool:
        tables, errors = zip(*pool.map(predicted, batches), strict=True)
    return pa.concat_tables(tables, promote_options="default"), list(chain(*errors))


def as_parquet(table: pa.Table) -> bytes:
    file = io.BytesIO()
    repeating = [own.name for own in table.schema if not pa.types.is_floating(own.type)]
    pq.write_table(table, file, use_dictionary=repeating)
    return file.getvalue()


def as_csv(table: pa.Table) -> bytes:
    def lines_from(row: int) -> bytes:
        columns = list(columns_of(table.slice(row, _AT_ONCE)).values())
        cells, odd = zip(*map(_cells, columns), strict=True)
        lines = _join(*cells[:-1], _join(cells[-1], "\r\n", ""), ",")

        def one_by_one(rows: np.ndarray) -> list[str]:
            values = (python_values(column.take(rows)) for column in columns)
            return list(map(csv_line, zip(*values, strict=True)))

        lines = mended(lines, np.logical_or.reduce(odd), one_by_one)
        return bytes(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])

    with thread_for_each_core() as pool:
        parts = [csv_line(table.column_names).encode()]
        parts += pool.map(lines_from, range(0, len(table), _AT_ONCE))
    mark = b"" if all(part.isascii() for part in parts) else codecs.BOM_UTF8  # as `as_csv_file`
    return b"".join([mark, *parts])


def csv_line(values: Iterable[Any]) -> str:
    return csv_text([[defused(written_out(value) or "") for value in values]])


def _cells(column: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Also the rows where a cell is safe only as part of its whole line."""
    kind, none = column.type, np.zeros(len(column), bool)
    if pa.types.is_integer(kind) or pa.types.is_timestamp(kind):
        return as_names(column, "", {}), none
    if pa.types.is_floating(kind):
        values, texts = column.to_numpy(zero_copy_only=False), float_texts(column)
        is_whole = (values == np.floor(values)) & (np.abs(values) < 1e16)
        pointed = mended(texts, is_whole, lambda rows: _join(texts.take(rows), ".0", ""))
        return pointed.fill_null(""), values == -np.inf
    texts, places = distinct(column)
    if not pa.types.is_string(kind):
        texts = pa.array([written_out(value) for value in python_values(texts)], pa.string())

    def guarded(rows: np.ndarray) -> list[str]:
        return [csv_line([text]).removesuffix("\r\n") for text in texts.take(rows).to_pylist()]

    cells = mended(texts, matching(texts, _WILD) & ~matching(texts, _NEGATIVE), guarded)
    return cells.fill_null("").take(places), matching(texts, _MAY_RUN_ON)[places]
