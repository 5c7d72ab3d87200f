"""The store: one folder for each step and key, which is either whole or absent.

Work happens in `<key>.partial` under a lock. It becomes `<key>` by one rename, and never changes
again. No record holds a path, so the store can be moved.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from ml.engine.base.errors import Failure
from ml.engine.base.file_names import CHECKPOINTS, PROJECT_NOTES, STEP_RECORD, WORK
from ml.engine.base.files import read_note, write_json

FORMAT = 1


@dataclass(frozen=True)
class StepRecord:
    """The contents of `step.json`."""

    step: str
    key: str
    identity: dict[str, Any]
    """All that the key hashes: the version, config, options, seed and inputs."""
    files: dict[str, int]
    metrics: dict[str, float | int] = field(default_factory=dict)
    checks: dict[str, dict[str, Any]] = field(default_factory=dict)
    attachments: list[str] = field(default_factory=list)
    run_id: str | None = None
    experiment_id: str | None = None
    newest: str = ""
    """The date of the newest dated file that went into it."""
    seconds: float = 0.0
    finished: str = ""
    libraries: dict[str, str] = field(default_factory=dict)
    code: str | None = None
    """A digest of the code that a user's step ran, or two for a score made by two versions'."""
    validation: dict[str, Any] | None = None
    """The `name`, `better` way and best `value` of what its last `fit` monitored."""
    format: int = FORMAT

    @property
    def inputs(self) -> dict[str, str]:
        return self.identity.get("inputs", {})


_RECORDS = TypeAdapter(StepRecord)


class Store:
    def __init__(self, root: Path, fallback: Store | None = None) -> None:
        """Finished work is also looked for in `fallback`, which is never written to."""
        self.root = root
        self._fallback = fallback

    def folder(self, step: str, key: str) -> Path:
        if self._fallback and self._fallback.find(step, key):
            return self._fallback.folder(step, key)
        return self.root / step / key

    def find(self, step: str, key: str) -> StepRecord | None:
        """The record of a finished step whose files are all there."""
        return whole_record(self.folder(step, key))

    def note(self, project: str, name: str) -> Path:
        """Where a project keeps its pointers, pins and history."""
        return self.root / PROJECT_NOTES / project / name

    def read_note(self, project: str, name: str) -> dict[str, Any]:
        own: dict[str, Any] = read_note(self.note(project, name), {})
        return own or (self._fallback.read_note(project, name) if self._fallback else {})

    def lock(self, step: str, key: str) -> FileLock:
        (self.root / step).mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / step / f"{key}.lock")

    @contextmanager
    def claim(
        self, step: str, key: str, on_wait: Callable[[], None] = lambda: None
    ) -> Iterator[Claim]:
        """The sole right to build a key. Whoever had it before may have built it already."""
        lock = self.lock(step, key)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_wait()
            lock.acquire(poll_interval=0.2)
        try:
            yield Claim(step, key, self.root / step / key, self.find(step, key))
        finally:
            lock.release()


class Claim:
    def __init__(self, step: str, key: str, destination: Path, record: StepRecord | None) -> None:
        self._step, self._key, self._destination = step, key, destination
        self.folder = destination.with_name(f"{key}.partial")
        self.record = record or self._reopen()

    def files(self) -> list[str]:
        """All that publishing keeps."""
        paths = (path for entry in self._outputs() for path in (entry, *entry.rglob("*")))
        return sorted(path.relative_to(self.folder).as_posix() for path in paths if path.is_file())

    def seal(self, identity: dict[str, Any], **details: Any) -> StepRecord:
        """Makes the output durable and writes its record; from here on no work is redone."""
        files = {}
        for name in self.files():
            with (self.folder / name).open("rb") as file:
                os.fsync(file.fileno())
            files[name] = (self.folder / name).stat().st_size
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self.record = StepRecord(
            self._step, self._key, identity, files, finished=now, libraries=_libraries(), **details
        )
        write_json(self.folder / STEP_RECORD, asdict(self.record))
        return self.record

    def publish(self) -> None:
        for entry in set(self.folder.iterdir()) - set(self._outputs()):
            remove(entry)
        remove(self._destination)  # there only if some of its files have gone
        self.folder.rename(self._destination)

    def _reopen(self) -> StepRecord | None:
        self.folder.mkdir(exist_ok=True)
        if sealed := whole_record(self.folder):
            self.publish()
            return sealed
        for entry in self._outputs():
            remove(entry)
        (self.folder / WORK).mkdir(exist_ok=True)
        return None

    def _outputs(self) -> list[Path]:
        entries = sorted(self.folder.iterdir())
        return [e for e in entries if e.name != WORK and not e.match(CHECKPOINTS)]


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def whole_record(folder: Path) -> StepRecord | None:
    """None if the record is absent or damaged, or if any of its files is."""
    values: dict[str, Any] = read_note(folder / STEP_RECORD, {})
    if isinstance(values.get("format"), int) and values["format"] > FORMAT:
        raise Failure(f"{folder} was stored by a newer Trainwright; upgrade to use this store")
    try:
        record = _RECORDS.validate_python(values)
        whole = all((folder / name).stat().st_size == size for name, size in record.files.items())
    except (ValidationError, FileNotFoundError, NotADirectoryError):
        return None
    return record if whole else None


@cache
def _libraries() -> dict[str, str]:
    names = ("trainwright", "torch", "lightning", "mlflow", "numpy", "pillow", "tokenizers")
    return {name: version(name) for name in names}
