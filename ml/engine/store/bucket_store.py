"""The store in a bucket, laid out as on a disk, with a cache that may be lost at any time.

The bucket alone says what is finished. A step's `step.json` goes up last, and comes down last.
"""

from __future__ import annotations

import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeVar

from filelock import FileLock

from ml.engine.base.errors import Failure, Unavailable
from ml.engine.base.file_names import (
    ATTEMPTS,
    CHECKPOINTS,
    JOURNAL,
    PROJECT_NOTES,
    STEP_RECORD,
    WORK,
)
from ml.engine.base.files import parse_note, write_atomically
from ml.engine.base.process import repeatedly
from ml.engine.store.bucket import Bucket, is_url
from ml.engine.store.bucket_lock import BucketLock
from ml.engine.store.store import (
    Claim,
    Lock,
    StepRecord,
    Store,
    Stored,
    as_record,
    whole_record,
)

Result = TypeVar("Result")

_TRUSTED = 10  # seconds for which a record is not asked for again
_LOGS = (f"{WORK}/outbox.json", f"{WORK}/{JOURNAL}")
"""In this order, since the first holds a place in the second."""
_KEPT = (
    f"{WORK}/best-*",
    f"{WORK}/fit*/best-*",
    f"{WORK}/shards/*",
    f"{WORK}/fit*/shards/*",
    f"{WORK}/fit*/{CHECKPOINTS}",
    CHECKPOINTS,
)
"""Each checkpoint comes after the files that it names."""
_SECONDS_BETWEEN_LOOKS = 1
_SECONDS_BETWEEN_LOGS = 30


class _Found(NamedTuple):
    when: float
    record: StepRecord
    data: bytes
    """The bytes of its `step.json`."""


class BucketStore(Store):
    def __init__(self, bucket: Bucket, home: Path) -> None:
        super().__init__(home / "buckets" / bucket.name / bucket.prefix)
        self.bucket = bucket
        self.url = bucket.url
        self._found: dict[tuple[str, str], _Found] = {}

    def folder(self, step: str, key: str) -> Path:
        folder = self.place(step, key)
        record = self.find(step, key)
        if record and whole_record(folder) != record:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_name(f"{key}.fetching")):
                if whole_record(folder) != record:
                    (folder / STEP_RECORD).unlink(missing_ok=True)
                    (self.bucket / step / key).download_all(folder, record.files)
                    write_atomically(folder / STEP_RECORD, self._found[step, key].data)
        return folder

    def to_show(self, record: StepRecord) -> Path:
        if record.step in ("model", "evaluate"):
            return self.folder(record.step, record.key)
        folder = self.place(record.step, record.key)
        lacking = [name for name in record.attachments if not (folder / name).exists()]
        (self.bucket / record.step / record.key).download_all(
            folder, record.files.keys() & set(lacking)
        )
        return folder

    def find(self, step: str, key: str) -> StepRecord | None:
        known = self._found.get((step, key))
        if known and time.monotonic() - known.when < _TRUSTED:
            return known.record
        own = self.bucket / step / key
        data = own.read(STEP_RECORD)
        record = as_record(parse_note(data, {}), own.url)
        if not (data and record):
            return None
        sizes = {name: entry.size for name, entry in own.list().items()}
        if not record.files.items() <= sizes.items():
            return None
        self._found[step, key] = _Found(time.monotonic(), record, data)
        return record

    def read_note(self, project: str, name: str, default: Any) -> Any:
        return parse_note(self._notes.read(f"{project}/{name}"), default)

    def read_notes(self, project: str, pattern: str, default: Any) -> dict[str, Any]:
        notes = self._notes / project
        names = [
            name
            for name in notes.list()
            if name.count("/") == pattern.count("/") and PurePosixPath(name).match(pattern)
        ]
        values = notes.each(lambda own, name: parse_note(own.read(name), default), names)
        return dict(zip(names, values, strict=True))

    def write_note(self, project: str, name: str, value: Any) -> None:
        self._notes.write(f"{project}/{name}", json.dumps(value).encode())

    def drop_note(self, project: str, name: str) -> None:
        super().drop_note(project, name)
        with suppress(Unavailable):
            self._notes.hasty.delete([f"{project}/{name}"])

    def survey(self) -> dict[str, Stored]:
        """Also what only the cache has."""
        sizes: dict[str, int] = defaultdict(int)
        for name, entry in self.bucket.list().items():
            if name.count("/") >= 2 and not name.startswith("_"):
                sizes["/".join(name.split("/")[:2])] += entry.size
        records = self.bucket.each(lambda own, name: own.read(f"{name}/{STEP_RECORD}"), sizes)
        stored = {
            name: Stored(f"{self.url}/{name}", size, parse_note(data, {}))
            for (name, size), data in zip(sizes.items(), records, strict=True)
        }
        return dict(sorted((super().survey() | stored).items()))

    def discard(self, name: str) -> None:
        own = self.bucket / name
        own.delete([STEP_RECORD])
        own.delete(own.list())
        self._found.clear()
        super().discard(name)

    def patiently(self, work: Callable[[], Result]) -> Result:
        return self.bucket.patiently(work)

    def _lock(self, name: str) -> BucketLock:
        return BucketLock(self.bucket, name, self.root)

    def _claimed(self, step: str, key: str, lock: Lock) -> Claim:
        assert isinstance(lock, BucketLock)
        return _BucketClaim(self, step, key, lock)

    @property
    def _notes(self) -> Bucket:
        return self.bucket / PROJECT_NOTES


class _BucketClaim(Claim):
    def __init__(self, store: BucketStore, step: str, key: str, lock: BucketLock) -> None:
        self._finished = store.bucket / step / key
        self._unfinished = store.bucket / step / f"{key}.partial"
        self._lock = lock
        super().__init__(step, key, store.place(step, key), store.find(step, key))
        self._mirror = Mirror(self.folder, self._unfinished, with_logs=True)
        if self.record is None:
            self._mirror.restore()

    def safeguarded(self) -> AbstractContextManager[None]:
        return self._mirror.following(lambda: self._lock.confirm(hastily=True))

    def publish(self) -> None:
        self._lock.confirm()
        self._finished.delete([STEP_RECORD])
        self._finished.upload_all(self.folder, set(self.files()) - {STEP_RECORD})
        self._lock.confirm()
        self._finished.upload(STEP_RECORD, self.folder / STEP_RECORD)
        super().publish()
        self._unfinished.delete(self._unfinished.list())


class Mirror:
    """Keeps an unfinished step's checkpoints in the bucket, so that they outlive its machine."""

    def __init__(self, folder: Path, bucket: Bucket, with_logs: bool) -> None:
        self._folder, self._bucket, self._with_logs = folder, bucket, with_logs
        self._sent: dict[str, tuple[int, int]] = {}
        self._logs_sent_at = 0.0

    def restore(self) -> None:
        """What the bucket has replaces what is here, which may be from an older attempt."""
        passed_over = (ATTEMPTS,) if self._with_logs else (ATTEMPTS, *_LOGS)
        names = [name for name in self._bucket.list() if not name.startswith(passed_over)]
        if names:
            for name in self._stamps().keys() - set(names):
                (self._folder / name).unlink()
            self._bucket.download_all(self._folder, names)
            self._sent = self._stamps()

    @contextmanager
    def following(self, confirm: Callable[[], None] = lambda: None) -> Iterator[None]:
        """`confirm` raises a `Failure` if the step is no longer this run's."""

        def try_sending(is_last: bool = False) -> None:
            with suppress(Failure, FileNotFoundError):
                self._send(confirm, is_last)

        try:
            with repeatedly(try_sending, _SECONDS_BETWEEN_LOOKS):
                yield
        except BaseException:
            try_sending(is_last=True)
            raise

    def flush(self) -> None:
        self._bucket.patiently(lambda: self._send(lambda: None, is_last=True))

    def _send(self, confirm: Callable[[], None], is_last: bool) -> None:
        stamps = self._stamps()
        changed = [name for name, stamp in stamps.items() if self._sent.get(name) != stamp]
        is_recent = time.monotonic() - self._logs_sent_at < _SECONDS_BETWEEN_LOGS
        if set(changed) <= set(_LOGS) and is_recent and not is_last:
            return
        bucket = self._bucket.hasty
        for name in changed:
            confirm()
            if name in _LOGS:  # it grows while it is read
                bucket.write(name, (self._folder / name).read_bytes())
            else:
                bucket.upload(name, self._folder / name)
            self._sent[name] = stamps[name]
        self._logs_sent_at = time.monotonic()
        gone = self._sent.keys() - stamps.keys()
        bucket.delete(gone)
        for name in gone:
            del self._sent[name]

    def _stamps(self) -> dict[str, tuple[int, int]]:
        """Listed from the last kind to the first, so that no checkpoint comes without its files."""
        stamps = {}
        for pattern in reversed([*(_LOGS if self._with_logs else ()), *_KEPT]):
            for file in sorted(self._folder.glob(pattern), reverse=True):
                if not file.name.startswith("."):
                    status = file.stat()
                    name = file.relative_to(self._folder).as_posix()
                    stamps[name] = status.st_size, status.st_mtime_ns
        return dict(reversed(stamps.items()))


def home_folder() -> Path:
    return Path(os.environ.get("TRAINWRIGHT_HOME") or ".trainwright").expanduser().resolve()


def open_store(place: str | None, home: Path) -> Store:
    """In a bucket, in a folder, or else in the home. Raises `ValueError`."""
    if place and is_url(place):
        return BucketStore(Bucket.at(place), home)
    return Store(Path(place).expanduser().resolve() if place else home / "store")
