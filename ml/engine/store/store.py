"""The store: one folder for each step and key, which is either whole or absent.

Work happens in `<key>.partial` under a lock. It becomes `<key>` by one rename, and never changes
again. No record holds a path, so the store can be moved.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from ml.engine.base.errors import Failure
from ml.engine.base.file_names import CHECKPOINTS, PROJECT_NOTES, SHARED_WORK, STEP_RECORD, WORK
from ml.engine.base.files import flush, read_note, write_json
from ml.engine.store.shared_folders import SharedFolders

FORMAT = 1
Result = TypeVar("Result")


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
    """Only `old_formats` reads it. A user's code is now in `identity`."""
    validation: dict[str, Any] | None = None
    """The `name`, `better` way and best `value` of what its last `fit` monitored."""
    format: int = FORMAT

    @property
    def inputs(self) -> dict[str, str]:
        return self.identity.get("inputs", {})


_RECORDS = TypeAdapter(StepRecord)


class Lock(Protocol):
    def acquire(self, *, blocking: bool = ..., poll_interval: float = ...) -> Any: ...
    def release(self) -> None: ...
    def __enter__(self) -> Any: ...
    def __exit__(self, kind: Any, error: Any, traceback: Any, /) -> None: ...


@dataclass(frozen=True)
class Stored:
    """A step's folder, finished or not."""

    place: str
    size: int
    record: dict[str, Any]


class Store:
    url: str | None = None
    """If it is in a bucket. `root` is then its cache."""

    def __init__(self, root: Path, fallback: Store | None = None) -> None:
        """Finished work is also looked for in `fallback`, which is never written to."""
        self.root = root
        self._fallback = fallback

    def folder(self, step: str, key: str) -> Path:
        """To read a finished step's files from."""
        if self._fallback and self._fallback.find(step, key):
            return self._fallback.folder(step, key)
        return self.place(step, key)

    def place(self, step: str, key: str) -> Path:
        """Where the folder is or would be. Nothing is fetched."""
        return self.root / step / key

    def to_show(self, record: StepRecord) -> Path:
        """The folder, with at least what a person would open."""
        return self.folder(record.step, record.key)

    def find(self, step: str, key: str) -> StepRecord | None:
        """The record of a finished step whose files are all there."""
        shared = self._fallback and self._fallback.find(step, key)
        return shared or whole_record(self.place(step, key))

    def note(self, project: str, name: str) -> Path:
        """For a project's files that need not leave this machine."""
        return self.root / PROJECT_NOTES / project / name

    def read_note(self, project: str, name: str, default: Any) -> Any:
        """One of a project's pointers, pins or histories. A damaged one counts as absent."""
        own = read_note(self.note(project, name), default)
        if not own and self._fallback:
            return self._fallback.read_note(project, name, default)
        return own

    def read_notes(self, project: str, pattern: str, default: Any) -> dict[str, Any]:
        """By name. With "" for the project, the names begin with their projects."""
        folder = self.note(project, "")
        files = sorted(folder.glob(pattern))
        return {f.relative_to(folder).as_posix(): read_note(f, default) for f in files}

    def write_note(self, project: str, name: str, value: Any) -> None:
        write_json(self.note(project, name), value, indent=None)

    def drop_note(self, project: str, name: str) -> None:
        self.note(project, name).unlink(missing_ok=True)

    def lock(self, step: str, key: str) -> Lock:
        return self._lock(f"{step}/{key}.lock")

    def project_lock(self, project: str, name: str) -> Lock:
        return self._lock(f"{PROJECT_NOTES}/{project}/{name}.lock")

    @contextmanager
    def claim(
        self, step: str, key: str, on_wait: Callable[[], None] = lambda: None
    ) -> Iterator[Claim]:
        """The sole right to build a key. Whoever had it before may have built it already."""
        if record := self.find(step, key):
            yield Claim(step, key, self.place(step, key), record)
            return
        lock = self.lock(step, key)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_wait()
            lock.acquire(poll_interval=0.2)
        try:
            yield self._claimed(step, key, lock)
        finally:
            lock.release()

    def survey(self) -> dict[str, Stored]:
        """Each folder by its name, such as `model/KEY` or `model/KEY.partial`."""
        folders = sorted(path for path in self.root.glob("*/*") if path.is_dir())
        return {
            f"{folder.parent.name}/{folder.name}": Stored(
                str(folder), size_of(folder), read_note(folder / STEP_RECORD, {})
            )
            for folder in folders
            if folder.parent.name not in (PROJECT_NOTES, SHARED_WORK)
        }

    def discard(self, name: str) -> None:
        discard(self.root / name)

    def patiently(self, work: Callable[[], Result]) -> Result:
        """For work by another client on the store's server, which may go away for a while."""
        return work()

    def _lock(self, name: str) -> Lock:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / name)

    def _claimed(self, step: str, key: str, lock: Lock) -> Claim:
        return Claim(step, key, self.place(step, key), self.find(step, key))


class Claim:
    def __init__(self, step: str, key: str, destination: Path, record: StepRecord | None) -> None:
        self._step, self._key, self._destination = step, key, destination
        self.folder = destination.with_name(f"{key}.partial")
        self.record = record or self._reopen()

    def safeguarded(self) -> AbstractContextManager[None]:
        """While the block runs, checkpoints reach the store. On a disk they are in it already."""
        return nullcontext()

    def files(self) -> list[str]:
        return outputs_in(self.folder)

    def seal(self, identity: dict[str, Any], **details: Any) -> StepRecord:
        """Makes the output durable and writes its record; from here on no work is redone."""
        files, shared = {}, SharedFolders(self.folder.parents[1] / SHARED_WORK)
        for name in self.files():
            if not shared.holds(self.folder / name):
                flush(self.folder / name)
            files[name] = (self.folder / name).stat().st_size
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self.record = StepRecord(
            self._step, self._key, identity, files, finished=now, libraries=_libraries(), **details
        )
        write_json(self.folder / STEP_RECORD, asdict(self.record))
        return self.record

    def publish(self) -> None:
        for entry in set(self.folder.iterdir()) - set(_outputs(self.folder)):
            remove(entry)
        remove(self._destination)  # there only if some of its files have gone
        self.folder.rename(self._destination)

    def _reopen(self) -> StepRecord | None:
        self.folder.mkdir(exist_ok=True)
        sealed = whole_record(self.folder)
        # A step that failed may have copied an input here, with that input's record.
        if sealed and (sealed.step, sealed.key) == (self._step, self._key):
            self.publish()
            return sealed
        for entry in _outputs(self.folder):
            remove(entry)
        (self.folder / WORK).mkdir(exist_ok=True)
        return None


def outputs_in(folder: Path) -> list[str]:
    """The files of an unfinished step that publishing keeps."""
    paths = (path for entry in _outputs(folder) for path in (entry, *entry.rglob("*")))
    return sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file())


def _outputs(folder: Path) -> list[Path]:
    return [e for e in sorted(folder.iterdir()) if e.name != WORK and not e.match(CHECKPOINTS)]


@contextmanager
def if_free(lock: Lock) -> Iterator[bool]:
    """Holds it and gives True, unless another holds it."""
    try:
        lock.acquire(blocking=False)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()


def is_held(file: Path) -> bool:
    with if_free(FileLock(file)) as is_free:
        return not is_free


def size_of(folder: Path) -> int:
    """A live run may remove its files meanwhile."""
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                size += Path(parent, name).lstat().st_size
    return size


def discard(folder: Path) -> None:
    remove(folder / STEP_RECORD)  # first, so that no half folder looks finished
    remove(folder)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def whole_record(folder: Path) -> StepRecord | None:
    """None if the record is absent or damaged, or if any of its files is."""
    record = as_record(read_note(folder / STEP_RECORD, {}), folder)
    with suppress(FileNotFoundError, NotADirectoryError):
        if record and all((folder / n).stat().st_size == s for n, s in record.files.items()):
            return record
    return None


def as_record(values: dict[str, Any], place: object) -> StepRecord | None:
    if isinstance(values.get("format"), int) and values["format"] > FORMAT:
        raise Failure(f"{place} was stored by a newer Trainwright; upgrade to use this store")
    with suppress(ValidationError):
        return _RECORDS.validate_python(values)
    return None


@cache
def _libraries() -> dict[str, str]:
    names = ("trainwright", "torch", "lightning", "mlflow", "numpy", "pillow", "tokenizers")
    return {name: version(name) for name in names}
