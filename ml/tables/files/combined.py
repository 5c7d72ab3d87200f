"""The one table that `--schema` makes of many documents. It holds few of their rows at a time."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

from ml.errors import InputError
from ml.reading.spreadsheets import defused, write_csv_file
from ml.tables.exports.parquet import require_parquet, write_parquet
from ml.tables.exports.typed import as_field
from ml.tables.exports.workbook import write_rows
from ml.tables.schema import Schema
from ml.tables.table import Table

ROWS = "rows"
"""The format of one document's share."""
_PARSERS: dict[str, Callable[[Any], Any]] = {"number": Decimal, "date": date.fromisoformat}


def share_of(schema: Schema, tables: Sequence[Table]) -> bytes:
    """One line of JSON. Raises `BadRecord` if no table matches."""
    share = {"columns": list(schema.types.items()), "rows": schema.rows_of(tables)}
    return f"{json.dumps(share, default=as_field)}\n".encode()


def combined_formats(kinds: Sequence[str]) -> list[str]:
    kinds = list(dict.fromkeys(kind.lower() for kind in kinds)) or ["xlsx"]
    if unknown := [kind for kind in kinds if kind not in _WRITERS]:
        choice = ", ".join(_WRITERS)
        raise InputError(f"with a schema, the format should be one of {choice}, not '{unknown[0]}'")
    if "parquet" in kinds:
        require_parquet()
    return kinds


def combine(schema: Schema, shares: Iterable[tuple[str, bytes]], file: Path) -> None:
    """Each share comes with its source. The file's ending is its format."""
    _WRITERS[file.suffix[1:]](schema.types, _rows(schema, shares), file)


def _rows(schema: Schema, shares: Iterable[tuple[str, bytes]]) -> Iterator[list[Any]]:
    parsers = [_PARSERS.get(column.type, str) for column in schema.columns.values()]
    for source, line in shares:
        share = json.loads(line)
        name = re.sub("[\ud800-\udfff]", "\ufffd", source)  # a file's name may be any bytes
        # In an inbox, a document may have left before the schema changed.
        if share["columns"] == list(map(list, schema.types.items())):
            for *values, page, doubt in share["rows"]:
                own = zip(parsers, values, strict=True)
                yield [*(v if v is None else parse(v) for parse, v in own), name, page, doubt]


def _write_csv(types: dict[str, str], rows: Iterable[list[Any]], file: Path) -> None:
    def field(value: Any) -> str:
        if isinstance(value, Decimal | date):
            return as_field(value)
        return "" if value is None else defused(str(value))

    write_csv_file(file, (list(map(field, row)) for row in chain([types], rows)))


_WRITERS = {"xlsx": write_rows, "csv": _write_csv, "parquet": write_parquet}
