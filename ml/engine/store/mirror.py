"""Keeps an unfinished step's checkpoints in the bucket, so that they outlive its machine."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ml.engine.base.errors import Failure
from ml.engine.base.file_names import ATTEMPTS, CHECKPOINTS, JOURNAL, WORK
from ml.engine.base.process import repeatedly
from ml.engine.store.bucket import Bucket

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


class Mirror:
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
