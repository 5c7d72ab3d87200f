"""File writes that a crash cannot tear, and file hashes."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any


def write_atomically(path: Path, data: bytes | memoryview) -> None:
    with replacing(path) as sibling:
        sibling.write_bytes(data)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a temporary file to write, which replaces `path` if the block succeeds.

    It is a sibling, since a rename is atomic only within one file system.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    sibling = path.with_name(f".{path.name[:40]}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield sibling
        with sibling.open("r+b") as file:
            os.fsync(file.fileno())
        sibling.replace(path)
    finally:
        sibling.unlink(missing_ok=True)


def flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    write_atomically(path, (json.dumps(value, indent=indent) + "\n").encode())


def read_json(path: Path, default: Any = None) -> Any:
    """The file's value, or `default` if it is absent."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return default


def read_note(path: Path, default: Any) -> Any:
    """For what we can do without: a damaged file counts as an absent one."""
    try:
        return parse_note(path.read_bytes(), default)
    except FileNotFoundError:
        return default


def parse_note(data: bytes | None, default: Any) -> Any:
    try:
        value = json.loads(data or "null")
    except ValueError:
        return default
    return value if isinstance(value, type(default)) else default


def database_stamp(database: Path) -> list[list[int]]:
    """The size and the time of change of SQLite's files. It changes with every write.

    SQLite may write to a log first, which is empty or absent where there are only readers.
    """
    stamps = []
    for file in (database, Path(f"{database}-wal")):
        with suppress(FileNotFoundError):
            if (status := file.stat()).st_size:
                stamps.append([status.st_size, status.st_ctime_ns])
    return stamps


def sha256_of(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
