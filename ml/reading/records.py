"""Records from CSV, JSON Lines and Parquet files. A plain text file is one record, of `text`.

A fault of one record takes its place among the others. A fault that could hide any number of
records, such as a missing column or a torn file, is raised.
"""

from __future__ import annotations

import difflib
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.compression import compr
from fsspec.implementations.zip import ZipFileSystem

from ml.reading.delimited import folded, read_rows
from ml.reading.inputs import RECORD_SUFFIXES, TEXT_SUFFIXES, unpacked_name
from ml.reading.parsing import BadRecord, Notes, decode_plain_text, parse_json

Record = dict[str, Any]
Numbered = Iterator[tuple[int, Record | BadRecord]]
"""Each record by its first line, or in Parquet its row."""

MAX_FILE_BYTES = 2_000_000_000
# By their first bytes, since a download often unpacks a file and leaves its name, or the reverse.
_PACKINGS = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh.1AY&SY)|(?P<xz>\xfd7zXZ)|(?P<zstd>\(\xb5/\xfd)|(?P<zip>PK\x03\x04)"
)


def read_records(file: BinaryIO, name: str, columns: Sequence[str], notes: Notes) -> Numbered:
    """`columns` must be there. They are found whatever their case, and named as they are given."""
    kind = unpacked_name(name).suffix.lower()
    if kind not in RECORD_SUFFIXES + TEXT_SUFFIXES:
        raise BadRecord("it should end in .csv, .tsv, .jsonl, .parquet or .txt")
    if kind == ".parquet":
        is_plain = name.lower().endswith(kind)
        yield from _parquet(file if is_plain else io.BytesIO(_unpacked(file)), columns)
        return
    text = decode_plain_text(_unpacked(file), notes)
    if not text.strip():
        notes.add("it is empty")
    elif kind in TEXT_SUFFIXES:
        _require(["text"], columns)
        yield 1, {"text": text}
    elif kind in (".csv", ".tsv"):
        yield from _csv(text, columns, notes)
    else:
        yield from _json_lines(text, columns)


def _unpacked(file: BinaryIO) -> bytes:
    packing = _PACKINGS.match(file.read(10))
    file.seek(0)
    unpacked = io.BytesIO()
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
        while unpacked.tell() <= MAX_FILE_BYTES and unpacked.write(file.read(2**24)):
            pass
    except MemoryError:
        raise
    except Exception as error:  # each codec has its own kinds
        raise BadRecord(f"it cannot be unpacked: {error}") from None
    if unpacked.tell() > MAX_FILE_BYTES:
        raise BadRecord(f"it holds more than {MAX_FILE_BYTES:,} bytes; split it")
    return unpacked.getvalue()


def _csv(text: str, columns: Sequence[str], notes: Notes) -> Numbered:
    found, _ = read_rows(text, columns, notes)
    rows = ((line, row) for line, row in found if isinstance(row, BadRecord) or any(row))
    _, header = next(rows, (0, []))
    if isinstance(header, BadRecord):
        raise header
    names = _named(header, columns)
    _require(names, columns)
    line = 0
    for line, row in rows:
        if isinstance(row, BadRecord):
            yield line, row
        elif row == header:
            notes.add("its header is repeated below, and is not taken for a record")
        elif len(row) != len(names):
            breaks = sum(field.count("\n") for field in row)
            spread = f" on {breaks + 1} lines" if breaks else ""
            problem = f"it has {len(row)} fields{spread}, and the header has {len(names)}"
            yield line, BadRecord(problem)
        else:
            yield line, {n: v for n, v in zip(names, row, strict=True) if n or v}
    if not line:
        notes.add("it has a header and no records")


def _json_lines(text: str, columns: Sequence[str]) -> Numbered:
    """A record may leave a key out, but some record must have it."""
    seen: dict[str, None] = {}
    for line, content in enumerate(text.split("\n"), 1):
        if not content.strip():
            continue
        try:
            values = parse_json(content.strip())
            if not isinstance(values, dict):
                raise BadRecord("it should be one JSON object")
            record = dict(zip(_named(values, columns), values.values(), strict=True))
        except BadRecord as fault:
            yield line, fault
            continue
        seen |= dict.fromkeys(record)
        yield line, dict.fromkeys(column for column in columns if column not in record) | record
    if seen:
        _require(list(seen), columns)


def _parquet(file: BinaryIO, columns: Sequence[str]) -> Numbered:
    try:
        table = pq.ParquetFile(file)
        names = _named(table.schema_arrow.names, columns)
        _require(names, columns)
        batches = (batch.rename_columns(names) for batch in table.iter_batches(4096))
        yield from enumerate((record for batch in batches for record in batch.to_pylist()), 1)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise BadRecord(f"it cannot be read as Parquet: {error}") from None


def _named(found: Iterable[str], columns: Sequence[str]) -> list[str]:
    """Wanted columns get their wanted spelling. Others that share a name get a number."""
    names = list(found)
    absent = {folded(column): column for column in columns if column not in names}
    taken: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        name = absent.get(folded(name), name) if absent else name
        if name in taken and name in columns:
            raise BadRecord(f"it has the column '{name}' twice")
        taken[f"{name}.{place}" if name in taken else name] = None
    return list(taken)


def _require(names: list[str], columns: Sequence[str]) -> None:
    if missing := [column for column in columns if column not in names]:
        close = difflib.get_close_matches(missing[0], [n for n in names if n not in columns], 1)
        hint = f"did you mean '{close[0]}'?" if close else f"it has {', '.join(names):.300}"
        raise BadRecord(f"it has no column {', '.join(map(repr, missing))}; {hint}")
