"""A SQL query's result as Parquet files, one for each date of its rows.

Rows are streamed, so memory does not grow with the result. A file is named by a digest of its rows
in any order, and the first file of that name serves from then on: a database may order equal
results as it likes. The URL appears in no name and no message.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import re
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy

from ml.engine.base.config import digest
from ml.engine.base.files import sha256_of
from ml.engine.recipe.source import Source
from ml.engine.store.shared_folders import SharedFolders
from ml.reading.columns import as_array, written_out

_AT_ONCE = 20_000  # rows
_PLAIN = {type(None), bool, int, float, Decimal, str, bytes, date, datetime, list}
_COMPARED = re.compile(r"(\w+)[\"`\]]?(?:::\w+|\s+as\s+date)?\)?\s*(?:<=|<|=)\s*:date\b", re.I)
_FILE = "rows.parquet"
Rows = Sequence[Sequence[Any]]


class QueryFailed(Exception):
    """Its text is safe to show."""


def run_query(
    entry: Source, day: date, wanted: Callable[[str], bool], folder: Path, shared: SharedFolders
) -> dict[str, str]:
    """Writes the rows of the `wanted` dates, or of "" for none. Gives each file's hash by name."""
    folder.mkdir(parents=True)
    days: dict[str, _Day] = {}
    with closing(_fetch(entry, day)) as batches:
        for names, rows in batches:
            for own, its_rows in _by_date(entry, names, rows).items():
                if wanted(own):
                    days.setdefault(own, _Day(folder / own, names)).add(its_rows)
    files = sorted(own.finish(shared) for own in days.values())
    return {file.relative_to(folder).as_posix(): sha256_of(file) for file in files}


def _fetch(entry: Source, day: date) -> Generator[tuple[list[str], Rows], None, None]:
    """Batches of rows, each with the columns' names. Nothing is ever committed."""
    assert entry.sql and entry.url_from
    if not (given := os.environ.get(entry.url_from, "").strip()):
        raise QueryFailed(f"set the variable {entry.url_from} to the database's SQLAlchemy URL")
    try:
        url = sqlalchemy.make_url(given)
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    except ImportError as error:
        raise QueryFailed(
            f"the database in {entry.url_from} needs the driver {error.name}. Install that, or "
            "name another, as in postgresql+psycopg2://"
        ) from None
    except (sqlalchemy.exc.SQLAlchemyError, ValueError):
        raise QueryFailed(
            f"{entry.url_from} should hold a URL like postgresql+psycopg2://USER@HOST/DATABASE, of "
            "a kind that SQLAlchemy knows"
        ) from None
    # SQLAlchemy takes no name for a parameter that a colon follows, as in PostgreSQL's casts.
    query = sqlalchemy.text(re.sub(r"(?<![:\w]):date(?=::)", "(:date)", entry.sql))
    if "date" in query.compile().params:
        query = query.bindparams(sqlalchemy.bindparam("date", day, sqlalchemy.Date))
    problem = f"the database in {entry.url_from} cannot be reached"
    secrets = [url.password, url.username, url.host, url.port, url.database, *url.query.values()]
    try:
        with engine.connect() as connection:
            problem, secrets = "the query failed", [url.password]
            result = connection.execution_options(yield_per=_AT_ONCE).execute(query)
            names = list(result.keys())
            for rows in result.partitions(_AT_ONCE):
                yield names, rows
    except Exception as error:  # drivers let errors of their own through
        cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        for secret in sorted(map(str, filter(None, [given, *secrets])), key=len, reverse=True):
            cause = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "…", cause)
        raise QueryFailed(f"{problem}: {cause}") from None


def _by_date(entry: Source, names: list[str], rows: Rows) -> dict[str, Rows]:
    if twice := [name for name in names if names.count(name) > 1]:
        raise QueryFailed(f"the query gives the column '{twice[0]}' twice; rename one with `as`")
    places = {name.lower(): place for place, name in enumerate(names)}
    named = [entry.date_column] if entry.date_column else _COMPARED.findall(entry.sql or "")
    dating = sorted(places.keys() & map(str.lower, named))
    if len(dating) > 1:
        raise QueryFailed(
            f"the query compares {' and '.join(dating)} with :date; name the one that dates its "
            "rows as `date_column`"
        )
    place = places[dating[0]] if dating else None
    if place is None and entry.date_column:
        raise QueryFailed(
            f"the query gives no column '{entry.date_column}'; it gives {', '.join(names):.300}"
        )
    if place is None:
        return {"": rows}
    days = defaultdict(list)
    for row in rows:
        own = _as_date(str(row[place])[:10])
        if entry.date_column and not own and row[place] is not None:
            raise QueryFailed(f"'{names[place]}' should hold dates, not {row[place]!r:.40}")
        days[own].append(row)
    return dict(days)


@lru_cache(4096)
def _as_date(text: str) -> str:
    with suppress(ValueError):
        return str(date.fromisoformat(text))
    return ""


class _Day:
    """Its rows wait on the disk, since a column's type is known only after the last of them."""

    def __init__(self, folder: Path, names: list[str]) -> None:
        self._folder, self._names = folder, names
        self._waiting = folder / "waiting"
        self._types: list[set[pa.DataType]] = [set() for _ in names]
        self._sum = 0

    def add(self, rows: Rows) -> None:
        columns = [_plain(values) for values in zip(*rows, strict=True)]
        for row in zip(*columns, strict=True):
            self._sum += int.from_bytes(hashlib.sha256(repr(row).encode()).digest())
        arrays = list(map(as_array, columns))
        for types, array in zip(self._types, arrays, strict=True):
            types.add(array.type)
        self._folder.mkdir(exist_ok=True)
        with self._waiting.open("ab") as file:
            pickle.dump(arrays, file)

    def finish(self, shared: SharedFolders) -> Path:
        folder = self._folder / digest([self._names, self._sum])
        if not shared.recall(folder):
            folder.mkdir(exist_ok=True)
            schema = pa.schema(zip(self._names, map(_common, self._types), strict=True))
            with pq.ParquetWriter(folder / _FILE, schema, compression="zstd") as file:
                for table in self._tables(schema):
                    file.write_table(table)
            shared.keep(folder)
        self._waiting.unlink()
        return folder / _FILE

    def _tables(self, schema: pa.Schema) -> Iterator[pa.Table]:
        batches: list[pa.RecordBatch] = []
        with self._waiting.open("rb") as file:
            while file.peek(1):
                arrays = list(map(_cast, pickle.load(file), schema.types))
                batches.append(pa.record_batch(arrays, schema))
                if sum(map(len, batches)) >= _AT_ONCE or not file.peek(1):
                    yield pa.Table.from_batches(batches)
                    batches = []


def _plain(values: Sequence[Any]) -> Sequence[Any]:
    if set(map(type, values)) <= _PLAIN:
        return values
    return [bytes(own) if isinstance(own, memoryview) else written_out(own) for own in values]


def _common(types: set[pa.DataType]) -> pa.DataType:
    schemas = [pa.schema([("value", kind)]) for kind in sorted(types, key=str)]
    with suppress(pa.ArrowException):
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return pa.string()


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if kind == pa.string() != array.type:
        return pa.array(map(written_out, array.to_pylist()), kind)
    return array.cast(kind, safe=False)
