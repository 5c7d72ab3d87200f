"""A source as a recipe meets it: its entry in the project file, and its files on one date."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, BinaryIO, ClassVar, Self

from pydantic import AfterValidator, PositiveInt, model_validator

from ml.engine.base.config import Config
from ml.engine.base.errors import InputError

DATE_FOLDER = re.compile(r"(?:^|(?<=/))(?:[^/]*=)?(\d{4}-\d{2}-\d{2})/")
"""As in `2026-01-04/`, or `dt=2026-01-04/`, which is how Spark and Hive name them."""


def _as_asset_key(key: str) -> str:
    if not all(key.split("/")):
        raise ValueError(f"'{key}' is no asset key like warehouse/export")
    return key


def _as_exclusion(text: str) -> str:
    if re.fullmatch(r"\d{4}-\d\d?-\d\d?", text):
        try:
            date.fromisoformat(text)
        except ValueError:
            raise ValueError(f"'{text}' is no date like 2026-01-04") from None
    return text


def _as_variable(name: str) -> str:
    if not name.isidentifier():  # without repeating it, as it may be the secret itself
        raise ValueError("put the URL into a variable, and name that, as in WAREHOUSE_URL")
    return name


_AssetKey = Annotated[str, AfterValidator(_as_asset_key)]
_Exclusion = Annotated[str, AfterValidator(_as_exclusion)]
SELECTING = ("window", "exclude", "sql", "url_from", "date_column")
"""Like `path`, they only choose an entry's files. Keys hold the files, and not how they came."""


class Source(Config):
    """One entry under `sources`. Subclass it to give entries more settings."""

    path: str | None = None
    """A folder or a file, relative to the project file, or an address like s3://bucket/folder."""
    window: PositiveInt | None = None
    """Of the dated files, take only those of this many days, up to the run's date."""
    exclude: tuple[_Exclusion, ...] | None = None
    """Dates and path patterns to leave out, as in [2026-11-08, "*/broken-*.parquet"]."""
    sql: str | None = None
    """A query, in place of a `path`. In it, :date is the run's date."""
    url_from: Annotated[str, AfterValidator(_as_variable)] | None = None
    """The name of the environment variable that holds the SQLAlchemy URL for `sql`."""
    date_column: str | None = None
    """The column that dates the query's rows. By default, the one that it compares with :date."""
    refresh: tuple[date, ...] | None = None
    """For a pinned source: the dates on which it takes in new files."""
    deps: tuple[_AssetKey, ...] | None = None
    """The Dagster assets that write these files, by their keys, as in [warehouse/export]."""

    unkeyed: ClassVar[frozenset[str]] = frozenset({"path", "refresh", "deps", *SELECTING})
    suffixes: ClassVar[tuple[str, ...]] = ()
    """The lower-case endings of the files that count; all files count if there are none."""
    _is_optional: ClassVar[bool] = False
    """A project may leave it out. The steps that name it as an input then do not exist."""

    @classmethod
    def __pydantic_init_subclass__(cls, **arguments: Any) -> None:
        super().__pydantic_init_subclass__(**arguments)
        cls.unkeyed = cls.unkeyed.union(SELECTING)

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if bool(self.sql) != bool(self.url_from) or (self.date_column and not self.sql):
            raise ValueError("a query has both `sql` and `url_from`, and may have a `date_column`")
        if self.sql and self.path is not None:
            raise ValueError("an entry has either a `path` or `sql`")
        if self.sql and ".parquet" not in (self.suffixes or [".parquet"]):
            raise ValueError("this source reads no Parquet files, so it takes no `sql`")
        return self

    def problem(self, files: Sequence[str]) -> str | None:
        """What makes these files unusable, judged by their names alone."""
        return None

    def _under(self, options: Any) -> "Source":
        """The entry as it is read with these options, which may call for other files."""
        return self


def has_files(entry: Source) -> bool:
    """Otherwise it is of a recipe's built-in or made-up data."""
    return entry.path is not None or entry.sql is not None


def is_excluded(entry: Source, name: str) -> bool:
    """A pattern may match the file, or a folder on the way to it."""
    own = f"{(entry.path or '').rstrip('/')}/"
    return any(
        text == arrival(name)
        or fnmatchcase(f"/{name}/", f"*/{text.removeprefix(own).strip('/')}/*")
        for text in entry.exclude or ()
    )


def is_due(entry: Source, dated: str, day: date) -> bool:
    """Whether a run for `day` takes a file of that date. One without, as "", it always takes."""
    return not dated or first_day(entry, day) <= dated <= str(day)


def first_day(entry: Source, day: date) -> str:
    first = day.toordinal() + 1 - entry.window if entry.window else 1
    return str(date.fromordinal(max(first, 1)))


def arrival(name: str) -> str:
    """The date from which a file counts: that of its latest date folder, or "" for always."""
    return max(DATE_FOLDER.findall(name), default="")


@dataclass(frozen=True)
class SourceFiles:
    """The files of one entry as its snapshot lists them. Reading one verifies its hash."""

    source: str
    settings: Source
    root: Path
    hashes: dict[str, str]
    """Each file's SHA-256 by its name, which is relative to `root`, in sorted order."""

    @staticmethod
    def arrival(name: str) -> str:
        """The file's date as `YYYY-MM-DD`, or "" if it is in no date folder."""
        return arrival(name)

    @staticmethod
    def undated(name: str) -> str:
        return DATE_FOLDER.sub("", name)

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    @contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        """For a file that is too large to read whole."""
        path = self.root / name
        changed = InputError(
            f"{path} has changed or gone since the snapshot of '{self.source}'. Run again for a "
            "new snapshot. Put corrections in a new date folder to keep old dates whole"
        )
        if not path.is_file():
            raise changed
        with path.open("rb") as file:
            before = os.fstat(file.fileno()).st_mtime_ns
            if hashlib.file_digest(file, "sha256").hexdigest() != self.hashes[name]:
                raise changed
            file.seek(0)
            yield file
            if os.fstat(file.fileno()).st_mtime_ns != before:
                raise changed
