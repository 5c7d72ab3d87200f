"""Records from CSV, JSON Lines and Parquet files. A plain text file is one record, of `text`.

A fault of one record takes its place among the others. A fault that could hide any number of
records, such as a missing column or a torn file, is raised.
"""

from __future__ import annotations

import csv
import difflib
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from ml.reading.compression import MAX_FILE_BYTES, read_unpacked
from ml.reading.inputs import RECORD_SUFFIXES, TEXT_SUFFIXES, unpacked_name
from ml.reading.parsing import BadRecord, Notes, decode_text, parse_json

Record = dict[str, Any]
Numbered = Iterator[tuple[int, Record | BadRecord]]
"""Each record by its first line, or in Parquet its row."""

_DELIMITERS = ",\t;|"
_LINES_ABOVE_HEADER = 20


def read_records(file: BinaryIO, name: str, columns: Sequence[str], notes: Notes) -> Numbered:
    """`columns` must be there. They are found whatever their case, and named as they are given."""
    kind = unpacked_name(name).suffix.lower()
    if kind not in RECORD_SUFFIXES + TEXT_SUFFIXES:
        raise BadRecord("it should end in .csv, .tsv, .jsonl, .parquet or .txt")
    if kind == ".parquet":
        is_plain = name.lower().endswith(kind)
        yield from _parquet(file if is_plain else io.BytesIO(read_unpacked(file)), columns)
        return
    text = decode_text(read_unpacked(file), notes).rstrip("\x1a")
    if "\0" in text:
        raise BadRecord("it is not a text file", text.count("\n", 0, text.index("\0")) + 1)
    if not text.strip():
        notes.add("it is empty")
    elif kind in TEXT_SUFFIXES:
        _require(["text"], columns)
        yield 1, {"text": text}
    else:
        yield from (_csv if kind in (".csv", ".tsv") else _json_lines)(text, columns, notes)


def _csv(text: str, columns: Sequence[str], notes: Notes) -> Numbered:
    above, delimiter = _find_header(text, columns, notes)
    csv.field_size_limit(MAX_FILE_BYTES)
    lines = islice(io.StringIO(text), above, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    names: list[str] = []
    has_rows = False
    while True:
        line = above + reader.line_num + 1
        try:
            fields = [field.strip() for field in next(reader)]
        except StopIteration:
            notes |= set() if has_rows else {"it has a header and no records"}
            return
        except csv.Error as error:
            fault = BadRecord(f"not valid CSV ({error}); look at its quotes", line)
            if above + reader.line_num > line or not header:
                raise fault from None
            yield line, fault
            continue
        has_rows |= bool(header) and any(fields)
        if not header:
            header, names = fields, _named(fields, columns)
            _require(names, columns)
        elif fields == header:
            notes.add("its header is repeated below, and is not taken for a record")
        elif any(fields) and len(fields) != len(names):
            lines_taken = above + reader.line_num - line + 1
            spread = f" on {lines_taken} lines" if lines_taken > 1 else ""
            problem = f"it has {len(fields)} fields{spread}, and the header has {len(names)}"
            yield line, BadRecord(problem)
        elif any(fields):
            yield line, {n: v for n, v in zip(names, fields, strict=True) if n or v}


def _find_header(text: str, columns: Sequence[str], notes: Notes) -> tuple[int, str]:
    """The lines above it, and the delimiter: those that give most of the wanted columns."""
    lines = list(islice(io.StringIO(text), _LINES_ABOVE_HEADER))
    declared = re.match(r'"?sep=([^"\n])"?\n', text, re.IGNORECASE)  # Excel's own convention
    wanted, choices = set(map(_folded, columns)), [(0, 0, 0, ",")]
    for above, line in enumerate(lines):
        for delimiter in (declared[1] if declared else _DELIMITERS) if line.strip() else ():
            with suppress(csv.Error, ValueError):
                fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                if any(map(str.strip, fields)) and not (declared and above == 0):
                    found = len(wanted.intersection(map(_folded, fields)))
                    choices.append((found + 1, -above, len(fields), delimiter))
    _, above, _, delimiter = max(choices, key=lambda choice: choice[:3])
    if any(line.strip(f" \n{delimiter}") for line in lines[bool(declared) : -above]):
        notes.add(f"its header is on line {1 - above}, and the lines above it are not read")
    return -above, delimiter


def _json_lines(text: str, columns: Sequence[str], _: Notes) -> Numbered:
    """A record may leave a key out, but some record must have it."""
    seen: dict[str, None] = {}
    for line, content in enumerate(io.StringIO(text), 1):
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
        table, row = pq.ParquetFile(file), 0
        names = _named(table.schema_arrow.names, columns)
        _require(names, columns)
        for batch in table.iter_batches(4096):
            for record in batch.rename_columns(names).to_pylist():
                yield (row := row + 1), record
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise BadRecord(f"it cannot be read as Parquet: {error}") from None


def _named(found: Iterable[str], columns: Sequence[str]) -> list[str]:
    """Wanted columns get their wanted spelling. Others that share a name get a number."""
    names = list(found)
    absent = {_folded(column): column for column in columns if column not in names}
    taken: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        name = absent.get(_folded(name), name) if absent else name
        if name in taken and name in columns:
            raise BadRecord(f"it has the column '{name}' twice")
        taken[f"{name}.{place}" if name in taken else name] = None
    return list(taken)


def _require(names: list[str], columns: Sequence[str]) -> None:
    if missing := [column for column in columns if column not in names]:
        close = difflib.get_close_matches(missing[0], [n for n in names if n not in columns], 1)
        hint = f"did you mean '{close[0]}'?" if close else f"it has {', '.join(names):.300}"
        raise BadRecord(f"it has no column {', '.join(map(repr, missing))}; {hint}")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()
