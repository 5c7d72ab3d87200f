"""What live runs are using, so that `gc` leaves it alone.

A lease is a list of keys beside a lock that its process holds. However the process ends, the system
frees the lock, and the lease with it.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ml.engine.base.file_names import PROJECT_NOTES
from ml.engine.base.files import read_note, write_json
from ml.engine.store.store import Store

Address = tuple[str, str]
"""A step and a key."""
Protect = Callable[[Iterable[Address]], None]


def collection_lock(store: Store) -> FileLock:
    _folder(store).mkdir(parents=True, exist_ok=True)
    return FileLock(_folder(store) / "collection.lock")


@contextmanager
def lease(store: Store) -> Iterator[Protect]:
    """Gives a function that protects steps and keys until the block ends."""
    file = _folder(store) / f"{uuid.uuid4().hex}.json"
    held: set[Address] = set()
    file.parent.mkdir(parents=True, exist_ok=True)

    def protect(addresses: Iterable[Address]) -> None:
        if not held.issuperset(addresses := set(addresses)):
            held.update(addresses)
            with collection_lock(store):
                write_json(file, sorted(held))

    try:
        with FileLock(file.with_suffix(".lock")):
            yield protect
    finally:
        _drop(file)


def leased(store: Store) -> Iterator[Address]:
    for file in _folder(store).glob("*.json"):
        if is_held(file.with_suffix(".lock")):
            yield from map(tuple, read_note(file, []))
        else:
            _drop(file)


def is_held(lock: Path) -> bool:
    try:
        with FileLock(lock).acquire(blocking=False):
            return False
    except Timeout:
        return True


def _drop(file: Path) -> None:
    file.unlink(missing_ok=True)
    file.with_suffix(".lock").unlink(missing_ok=True)


def _folder(store: Store) -> Path:
    return store.root / PROJECT_NOTES / "_leases"
