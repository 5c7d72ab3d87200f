"""A file of records as batches of Arrow columns.

Parquet, and CSV as programs write it, never become Python values. Whatever needs a second look
goes through `records`, so the result is the same either way.
"""

from __future__ import annotations

import codecs
import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from ml.reading.columns import (
    Columns,
    as_mask,
    bytes_as_text,
    columns_of,
    from_records,
    from_values,
    matching,
    python_values,
)
from ml.reading.figures import TOTAL_NAMES, is_close
from ml.reading.inputs import unpacked_name
from ml.reading.parsing import BadRecord, Notes
from ml.reading.records import (
    Record,
    named_columns,
    read_records,
    reading_parquet,
    require_columns,
    unpacked,
)

ROWS = 65_536
_FIELD = r'(?:[^",\r\n]*|"(?:[^"\r\n]|"")*")'
_WELL_QUOTED = rf"^{_FIELD}(?:[,\r\n]{_FIELD})*$"
_ANY_TOTAL = rf"(?i)(?:^|[^a-z_]){TOTAL_NAMES}(?:[^a-z_]|$)"
Numbers = Mapping[str, str | None]
"""The columns of numbers, each with its `decimal` setting."""


@dataclass
class Batch:
    columns: Columns
    lines: np.ndarray
    """Of each row: its line, or in Parquet its number."""
    rejected: dict[int, str] = field(default_factory=dict)
    """By line, the records that could not even become rows."""


def read_batches(
    file: BinaryIO, name: str, columns: Sequence[str], notes: Notes, numbers: Numbers
) -> Iterator[Batch]:
    plain = plain_batches(file, name, columns, numbers)
    return plain or batches_of(read_records(file, name, columns, notes, numbers=numbers), columns)


def batches_of(
    numbered: Iterable[tuple[int, Record | BadRecord]], columns: Sequence[str]
) -> Iterator[Batch]:
    waiting = iter(numbered)
    while chunk := list(islice(waiting, ROWS)):
        lines = [line for line, record in chunk if isinstance(record, dict)]
        records = [record for _, record in chunk if isinstance(record, dict)]
        names = dict.fromkeys([*(name for record in records for name in record), *columns])
        rejected = {line: str(fault) for line, fault in chunk if isinstance(fault, BadRecord)}
        yield Batch(from_records(records, names), np.array(lines, int), rejected)


def plain_batches(
    file: BinaryIO, name: str, columns: Sequence[str], numbers: Numbers
) -> Iterator[Batch] | None:
    """None, with the file at its start again, unless Arrow can read it by itself."""
    found = None
    if name.lower().endswith(".parquet"):
        found = _parquet(file, columns, numbers)
    elif unpacked_name(name).suffix.lower() == ".csv":
        with suppress(pa.ArrowException, UnicodeError):
            found = _csv(unpacked(file), columns, numbers)
    file.seek(0)
    return found


def _parquet(file: BinaryIO, columns: Sequence[str], numbers: Numbers) -> Iterator[Batch] | None:
    with reading_parquet():
        parquet = pq.ParquetFile(file)
        found = parquet.schema_arrow
        names = named_columns(found.names, columns)
        require_columns(names, columns)
        for name, decimal in numbers.items():
            own = found.field(names.index(name))
            if not pa.types.is_primitive(own.type):
                [column] = columns_of(parquet.read([own.name])).values()
                if pa.types.is_string(column.type) and not _has_plain_marks(column, decimal):
                    return None

    def batches() -> Iterator[pa.RecordBatch]:
        with reading_parquet():
            for batch in parquet.iter_batches(ROWS, use_threads=False):
                arrays = map(_valid, batch.columns, (name in columns for name in names))
                yield pa.record_batch(list(arrays), names)

    return _numbered(batches(), 1) if parquet.metadata.num_rows else None


def _valid(column: pa.Array, is_used: bool) -> pa.Array:
    """An unused column may hold anything, such as text that is no UTF-8. That counts as missing."""
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        if is_used:
            raise
        values = python_values(column)
        return from_values([None if isinstance(own, Exception) else own for own in values])
    return bytes_as_text(column) if is_used else column


def _csv(data: bytes, columns: Sequence[str], numbers: Numbers) -> Iterator[Batch] | None:
    top, _, body = data.removeprefix(codecs.BOM_UTF8).partition(b"\n")
    top, body = top.rstrip(b"\r"), body.rstrip(b"\r\n")
    if not body or b"\0" in data or b"\x1a" in data or set(top) & set(b"\t;|\r"):
        return None
    header = [name.strip() for name in next(csv.reader([top.decode()], skipinitialspace=True), [])]
    names = named_columns(header, columns)
    text = pa.array([body], pa.large_binary()).cast(pa.large_string())
    if len(names) < 2 or "" in names or not set(columns) <= set(names):
        return None
    if matching(text, _ANY_TOTAL)[0] or (b'"' in body and not matching(text, _WELL_QUOTED)[0]):
        return None
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(column_names=names),
        pyarrow.csv.ParseOptions(ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    table = pa.table([pc.utf8_trim_whitespace(column) for column in table.columns], names)
    is_blank = np.logical_and.reduce([as_mask(pc.equal(own, "")) for own in table.columns])
    if is_blank.any() or as_mask(pc.equal(table[0], header[0])).any() or _may_end_in_sums(table):
        return None
    if not all(_has_plain_marks(table[name], decimal) for name, decimal in numbers.items()):
        return None
    return _numbered((table.slice(row, ROWS) for row in range(0, len(table), ROWS)), 2)


def _has_plain_marks(texts: pa.Array, decimal: str | None) -> bool:
    return decimal != "," and not matching(texts, r",|\..*\.").any()


def _may_end_in_sums(table: pa.Table) -> bool:
    for column in table.columns:
        with suppress(ValueError):  # it holds no numbers, or none in the last row
            last, above = float(column[-1].as_py()), column[:-1]
            total = pc.sum(above.filter(pc.not_equal(above, "")).cast(pa.float64())).as_py()
            if np.isfinite(last) and not is_close(last, total or 0):
                return False
    return True


def _numbered(tables: Iterable[pa.Table | pa.RecordBatch], first: int) -> Iterator[Batch]:
    for table in tables:
        yield Batch(columns_of(table), np.arange(first, first + len(table)))
        first += len(table)
