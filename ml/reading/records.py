"""Records from CSV, JSON Lines and Parquet files. A plain text file is one record, of `text`.

A fault of one record takes its place among the others. A fault that could hide any number of
records, such as a missing column or a torn file, is raised.
"""

from __future__ import annotations

import difflib
import io
import json
import re
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.compression import compr
from fsspec.implementations.zip import ZipFileSystem

from ml.reading.columns import bytes_as_text, python_values
from ml.reading.delimited import Misquoted, folded, read_rows
from ml.reading.figures import DecimalMarks, find_totals
from ml.reading.inputs import RECORD_SUFFIXES, TEXT_SUFFIXES, unpacked_name
from ml.reading.parsing import (
    BadRecord,
    Notes,
    decode_text,
    parse_json,
    printable,
    quoted,
    require_text,
)

Record = dict[str, Any]
Numbered = Iterator[tuple[int, Record | BadRecord]]
"""Each record by its first line, or in Parquet its row."""

MAX_FILE_BYTES = 2_000_000_000
# By their first bytes, since a download often unpacks a file and leaves its name, or the reverse.
_PACKINGS = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh.1AY&SY)|(?P<xz>\xfd7zXZ)|(?P<zstd>\(\xb5/\xfd)|(?P<zip>PK\x03\x04)"
)


def read_records(
    file: BinaryIO,
    name: str,
    columns: Sequence[str],
    notes: Notes,
    last_break: str = "\n",
    numbers: Mapping[str, str | None] | None = None,
) -> Numbered:
    """`columns` must be there. They are found whatever their case, and named as they are given.

    Nothing in another column is a fault. A plain text ends in `last_break`, however it was saved.
    `numbers` has the columns of numbers, each with its `decimal` setting.
    """
    read, delimiter = _reader(file, name, columns, notes, last_break)
    marks = DecimalMarks(numbers or {}, lambda: (record for _, record in read()), delimiter)
    for line, record in read():
        yield line, marks.rewritten(record) if isinstance(record, dict) else record


def _reader(
    file: BinaryIO, name: str, columns: Sequence[str], notes: Notes, last_break: str
) -> tuple[Callable[[], Numbered], str]:
    """What gives the file's records each time that it is called, and what parts its fields."""
    kind = unpacked_name(name).suffix.lower()
    if kind not in RECORD_SUFFIXES + TEXT_SUFFIXES:
        raise BadRecord("it should end in .csv, .tsv, .jsonl, .parquet or .txt")
    if kind == ".parquet":
        is_plain = name.lower().endswith(kind)
        return partial(_parquet, file if is_plain else io.BytesIO(unpacked(file)), columns), ","
    text = decode_text(unpacked(file), notes)
    if not text.strip():
        notes.add("it is empty")
        return lambda: iter(()), ","
    if kind in TEXT_SUFFIXES:
        require_columns(["text"], columns)
        if "\xa0" in text:
            notes.add("it has no-break spaces, which stay other characters than spaces")
        if kind == ".txt":  # in Markdown, spaces at a line's end are a line break
            text = "\n".join(line.rstrip(" \t") for line in text.split("\n"))
        return lambda: iter([(1, {"text": require_text(text).rstrip() + last_break})]), ","
    require_text(text.partition("\n")[0])
    if kind not in (".csv", ".tsv"):
        return partial(_json_lines, text, columns), ","
    rows, delimiter = read_rows(text, columns, notes)
    next(rows, None)  # the header
    totals = find_totals((line, row) for line, row in rows if isinstance(row, list))
    if totals:
        shown = quoted([delimiter.join(row) for row in totals.values()])
        notes.add(f"a total or a remark is not taken for a record: {shown}")
    return partial(_csv, text, columns, notes, totals), delimiter


def unpacked(file: BinaryIO) -> bytes:
    packing = _PACKINGS.match(file.read(10))
    file.seek(0)
    try:
        if packing and packing.lastgroup == "zip":
            archive = ZipFileSystem(file, skip_instance_cache=True)
            names = [name for name in archive.find("") if "__MACOSX" not in name]
            if len(names) != 1:
                raise ValueError(
                    f"it is an archive or a workbook of {len(names)} files, not of one"
                )
            file = archive.open(names[0])
        elif packing:
            file = compr[packing.lastgroup](file, mode="rb")
        file.seek(MAX_FILE_BYTES)  # unpacks, but keeps nothing
        if not file.read(1):
            file.seek(0)
            return file.read()
    except MemoryError:
        raise
    except Exception as error:  # each codec has its own kinds
        raise BadRecord(f"it cannot be unpacked: {error}") from None
    raise BadRecord(f"it holds more than the limit of {MAX_FILE_BYTES:,} bytes; split it")


def _csv(text: str, columns: Sequence[str], notes: Notes, totals: Container[int]) -> Numbered:
    found, _ = read_rows(text, columns, notes)
    rows = ((line, row) for line, row in found if isinstance(row, BadRecord) or any(row))
    _, header = next(rows, (0, []))
    if isinstance(header, BadRecord):
        raise header
    names = named_columns(header, columns)
    require_columns(names, columns)
    line = 0
    for line, row in rows:
        if line in totals:
            continue
        if row == header:
            notes.add("its header is repeated below, and is not taken for a record")
            continue
        try:
            yield line, _csv_record(row, names, columns)
        except BadRecord as fault:
            yield line, fault
    if not line:
        notes.add("it has a header and no records")


def _csv_record(row: list[str] | Misquoted, names: list[str], columns: Sequence[str]) -> Record:
    fields = row.fields if isinstance(row, Misquoted) else row
    record = {name: value for name, value in zip(names, fields, strict=False) if name or value}
    used = [record.get(column, "") for column in columns or record]
    if isinstance(row, Misquoted) and (
        len(fields) != len(names) or not all(map(row.is_sound, used))
    ):
        raise row
    if len(fields) != len(names):
        breaks = sum(field.count("\n") for field in fields)
        spread = f" on {breaks + 1} lines" if breaks else ""
        raise BadRecord(f"it has {len(fields)} fields{spread}, and the header has {len(names)}")
    if any("\0" in value for value in used):
        raise BadRecord("it holds a NUL character, which is not text")
    return record


def _json_lines(text: str, columns: Sequence[str]) -> Numbered:
    """A record may leave a key out, but some record must have it."""
    if re.match(r"\s*\[\s*{", text):
        raise BadRecord("it is a JSON array; write one object on each line, without the brackets")
    seen: dict[str, None] = {}
    for line, content in enumerate(text.split("\n"), 1):
        if not content.strip():
            continue
        try:
            record = _json_record(content.strip(), columns)
        except BadRecord as fault:
            yield line, fault
            continue
        seen |= dict.fromkeys(record)
        yield line, dict.fromkeys(column for column in columns if column not in record) | record
    if seen:
        require_columns(list(seen), columns)


def _json_record(text: str, columns: Sequence[str]) -> Record:
    objects = []  # the outermost comes last

    def keep_pairs(pairs: list[tuple[str, Any]]) -> Record:
        objects.append(pairs)
        return dict(pairs)

    def whole_number(digits: str) -> int | str:
        return int(digits) if len(digits) < sys.int_info.default_max_str_digits else digits

    if not isinstance(parse_json(text, object_pairs_hook=keep_pairs, parse_int=whole_number), dict):
        raise BadRecord("it should be one JSON object")
    names = named_columns((printable(name) for name, _ in objects[-1]), columns)
    record = dict(zip(names, (value for _, value in objects[-1]), strict=True))
    if "\\ud" in text.lower():  # an emoji that was cut in half could not be written out again
        for name in record.keys() - set(columns):
            record[name] = json.loads(
                json.dumps(record[name], ensure_ascii=False).encode(errors="replace")
            )
    return record


def _parquet(file: BinaryIO, columns: Sequence[str]) -> Numbered:
    with reading_parquet():
        table = pq.ParquetFile(file)
        names = named_columns(table.schema_arrow.names, columns)
        require_columns(names, columns)

        def values(column: pa.Array, name: str) -> list[Any]:
            return python_values(bytes_as_text(column) if name in columns else column)

        batches = (map(values, batch.columns, names) for batch in table.iter_batches(4096))
        rows = (row for batch in batches for row in zip(*batch, strict=True))
        for number, row in enumerate(rows, 1):
            yield number, _parquet_record(dict(zip(names, row, strict=True)), columns)


@contextmanager
def reading_parquet() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise BadRecord(f"it cannot be read as Parquet: {error}") from None


def _parquet_record(values: Record, columns: Sequence[str]) -> Record | BadRecord:
    for name, value in values.items():
        if isinstance(value, Exception):
            if name in columns:
                return BadRecord(f"its '{name}' cannot be read: {value}")
            values[name] = None
    return values


def named_columns(found: Iterable[str], columns: Sequence[str]) -> list[str]:
    """Wanted columns get their wanted spelling. Others that share a name get a number."""
    names = list(found)
    absent = {folded(column): column for column in columns if column not in names}
    taken: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        name = absent.get(folded(name), name) if absent else name
        if name in taken and name in columns:
            raise BadRecord(f"it has the column '{name}' twice")
        while name in taken:
            name = f"{name}.{place}"
        taken[name] = None
    return list(taken)


def require_columns(names: list[str], columns: Sequence[str]) -> None:
    if missing := [column for column in columns if column not in names]:
        close = difflib.get_close_matches(missing[0], [n for n in names if n not in columns], 1)
        hint = f"did you mean '{close[0]}'?" if close else f"it has {', '.join(names):.300}"
        raise BadRecord(f"it has no column {', '.join(map(repr, missing))}; {hint}")
