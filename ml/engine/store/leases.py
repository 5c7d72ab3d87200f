"""What live runs are using, so that `gc` leaves it alone.

A lease is a list of keys beside a lock that its process holds. However the process ends, the lock
is freed, and the lease with it.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from ml.engine.store.store import Lock, Store, if_free

Address = tuple[str, str]
"""A step and a key."""
Protect = Callable[[Iterable[Address]], None]

_LEASES = "_leases"


def collection_lock(store: Store) -> Lock:
    return store.project_lock(_LEASES, "collection")


@contextmanager
def lease(store: Store) -> Iterator[Protect]:
    """Gives a function that protects steps and keys until the block ends."""
    name = uuid.uuid4().hex
    held: set[Address] = set()

    def protect(addresses: Iterable[Address]) -> None:
        new = set(addresses) - held
        if new:
            with collection_lock(store):
                store.write_note(_LEASES, f"{name}.json", sorted(held | new))
                held.update(new)

    try:
        with store.project_lock(_LEASES, name):
            yield protect
    finally:
        _drop(store, name)


def leased(store: Store) -> Iterator[Address]:
    for file, addresses in store.read_notes(_LEASES, "*.json", []).items():
        name = file.removesuffix(".json")
        with if_free(store.project_lock(_LEASES, name)) as has_ended:
            if not has_ended:
                yield from map(tuple, addresses)
        if has_ended:
            _drop(store, name)


def _drop(store: Store, name: str) -> None:
    store.drop_note(_LEASES, f"{name}.json")
    store.drop_note(_LEASES, f"{name}.lock")
