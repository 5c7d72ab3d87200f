"""Outputs with equal files under different keys, of a step that is `by_content`.

Later steps know them all by the key of the first, and so share their work. That can be known only
once the step is built: until then, a plan takes its output for a new one.
"""

from pathlib import Path

from ml.engine.base.config import digest
from ml.engine.base.files import sha256_of
from ml.engine.store.store import StepRecord, Store

_NOTES = "_contents"


def note_contents(store: Store, record: StepRecord, folder: Path) -> None:
    """Attachments are left out: they tell people how the output came about."""
    names = record.files.keys() - set(record.attachments)
    contents = digest({name: sha256_of(folder / name) for name in names})
    store.write_note(_NOTES, f"{record.step}/of/{record.key}.json", {"contents": contents})


def offer_as_first(store: Store, step: str, key: str) -> None:
    """A stored output stands for its contents from now on, unless another still does."""
    if contents := _contents(store, step, key):
        with store.lock(step, contents):
            if _first(store, step, contents) is None:
                store.write_note(_NOTES, f"{step}/first/{contents}.json", {"key": key})


def known_as(store: Store, step: str, key: str) -> str:
    contents = _contents(store, step, key)
    return (contents and _first(store, step, contents)) or key


def _contents(store: Store, step: str, key: str) -> str | None:
    return store.read_note(_NOTES, f"{step}/of/{key}.json", {}).get("contents")


def _first(store: Store, step: str, contents: str) -> str | None:
    key = store.read_note(_NOTES, f"{step}/first/{contents}.json", {}).get("key")
    return key if key and store.find(step, key) else None
