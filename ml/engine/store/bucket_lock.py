"""A lock in a bucket: an object that is written conditionally, and expires unless it is renewed.

A waiter takes it over once it has watched it stand still, so the machines' clocks need not agree.
A holder that has lost it finds out at its next renewal, and `confirm` keeps it from publishing.
"""

from __future__ import annotations

import json
import math
import socket
import threading
import time
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from ml.engine.base.config import digest
from ml.engine.base.errors import Failure, InputError, StepDied, Unavailable
from ml.engine.base.files import read_note, write_json
from ml.engine.base.process import repeatedly
from ml.engine.store.bucket import PATIENCE, Bucket, Changed

EXPIRY = 30.0  # seconds
_RENEWALS = 10  # in that time
_ABANDONED = 2 * PATIENCE
"""Seconds after which it need not be watched: its holder has given up even on an outage."""
_proven: set[Bucket] = set()


class BucketLock:
    def __init__(self, bucket: Bucket, name: str, cache: Path) -> None:
        self._bucket, self._name = bucket, name
        self._file = cache / name
        self._owner = uuid.uuid4().hex
        self._etag: str | None = None
        self._version: str | None = None
        self._renewing = threading.Lock()
        self._held = ExitStack()
        self._place = ""

    def __enter__(self) -> Self:
        self.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def acquire(self, *, blocking: bool = True, poll_interval: float = 0.5) -> None:
        """Raises `Timeout` if it is held and `blocking` is off."""
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            held.enter_context(FileLock(self._file).acquire(blocking=blocking))
            self._place = _name_of_place(self._file)
            self._take(blocking, poll_interval)
            held.callback(self._give_up)
            self._require_conditional_writes()
            held.enter_context(repeatedly(self._try_renewal, EXPIRY / _RENEWALS))
            self._held = held.pop_all()

    def release(self) -> None:
        self._held.close()

    def confirm(self, hastily: bool = False) -> None:
        """Renews the lock, which is then safe for a good part of `EXPIRY`, or raises `StepDied`."""
        bucket = self._bucket.hasty if hastily else self._bucket
        if not bucket.patiently(self._renew):
            raise StepDied(f"another run has taken over {self._bucket.url}/{self._name}")

    def _take(self, blocking: bool, poll_interval: float) -> None:
        seen, since = None, 0.0
        last_look = -math.inf
        while True:
            etag = self._bucket.etag(self._name)
            holder = self._holder(self._bucket) if etag else {}
            now = time.monotonic()
            # While the server is away, its holder cannot renew it either.
            if etag != seen or now - last_look > EXPIRY / _RENEWALS + poll_interval:
                seen, since = etag, now
            last_look = now
            is_free = (
                holder.get("place", self._place) == self._place  # we have its file lock
                or time.time() - holder.get("renewed", 0) > _ABANDONED
                or now - since > EXPIRY
            )
            if is_free:
                with suppress(Changed):
                    self._write(self._bucket, etag)
                    return
            elif not blocking:
                raise Timeout(self._name)
            time.sleep(poll_interval)

    def _renew(self) -> bool:
        bucket = self._bucket.hasty
        with self._renewing:
            while self._etag:
                try:
                    self._write(bucket, self._etag)
                    return True
                except Changed:  # or a write of our own arrived, and its answer did not
                    etag = bucket.etag(self._name)
                    self._etag = etag if self._holder(bucket).get("owner") == self._owner else None
        return False

    def _try_renewal(self) -> None:
        with suppress(Failure):  # a refusal may pass too, as when credentials rotate
            self._renew()

    def _give_up(self) -> None:
        with suppress(Unavailable):  # then it expires
            if self._renew():
                self._bucket.hasty.delete([self._name])
                self._supersede(None)
        self._etag = None

    def _require_conditional_writes(self) -> None:
        if self._bucket in _proven:
            return
        for wrong in (None, '"0"'):
            with suppress(Changed):
                self._write(self._bucket, wrong)
                raise InputError(
                    f"the server of {self._bucket.url} ignores If-None-Match or If-Match, so two "
                    "runs could overwrite each other's work. Upgrade it, or use another"
                )
        _proven.add(self._bucket)

    def _holder(self, bucket: Bucket) -> dict[str, Any]:
        with suppress(ValueError):
            return dict(json.loads(bucket.read(self._name) or "{}"))
        return {}

    def _write(self, bucket: Bucket, etag: str | None) -> None:
        claim = {"owner": self._owner, "place": self._place, "renewed": time.time()}
        self._etag, version = bucket.swap(self._name, json.dumps(claim).encode(), etag)
        self._supersede(version)

    def _supersede(self, version: str | None) -> None:
        """A bucket that keeps versions would otherwise gain one at each renewal."""
        earlier, self._version = self._version, version
        if earlier:
            with suppress(Failure):  # it takes a permission of its own
                self._bucket.hasty.delete_version(self._name, earlier)


def _name_of_place(lock: Path) -> str:
    """The same only for this very file, even if its folder is copied to other machines."""
    mark = lock.with_name(".place.json")
    token = read_note(mark, "")
    if not token:
        token = uuid.uuid4().hex
        write_json(mark, token)
    return digest([token, socket.gethostname(), str(lock)])
