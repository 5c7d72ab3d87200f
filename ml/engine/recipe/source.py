"""A source as a recipe meets it: its entry in the project file, and its files on one date."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, BinaryIO, ClassVar

from pydantic import AfterValidator

from ml.engine.base.config import Config
from ml.engine.base.errors import InputError

DATE_FOLDER = re.compile(r"(?:^|(?<=/))(?:[^/]*=)?(\d{4}-\d{2}-\d{2})/")
"""As in `2026-01-04/`, or `dt=2026-01-04/`, which is how Spark and Hive name them."""


def _as_asset_key(key: str) -> str:
    if not all(key.split("/")):
        raise ValueError(f"'{key}' is no asset key like warehouse/export")
    return key


_AssetKey = Annotated[str, AfterValidator(_as_asset_key)]


class Source(Config):
    """One entry under `sources`. Subclass it to give entries more settings."""

    path: str | None = None
    """A folder or a file, relative to the project file, or an address like s3://bucket/folder."""
    refresh: tuple[date, ...] | None = None
    """For a pinned source: the dates on which it takes in new files."""
    deps: tuple[_AssetKey, ...] | None = None
    """The Dagster assets that write these files, by their keys, as in [warehouse/export]."""

    unkeyed: ClassVar[frozenset[str]] = frozenset({"path", "refresh", "deps"})
    suffixes: ClassVar[tuple[str, ...]] = ()
    """The lower-case endings of the files that count; all files count if there are none."""
    _is_optional: ClassVar[bool] = False
    """A project may leave it out. The steps that name it as an input then do not exist."""

    def problem(self, files: Sequence[str]) -> str | None:
        """What makes these files unusable, judged by their names alone."""
        return None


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
