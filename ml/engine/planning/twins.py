"""Outputs with equal files under different keys, of a step that is `by_content`.

Later steps know them all by the key of the first, and so share their work. That can be known only
once the step is built: until then, a plan takes its output for a new one.
"""

from pathlib import Path

from ml.engine.base.config import digest
from ml.engine.base.files import read_note, sha256_of, write_json
from ml.engine.store.store import StepRecord, Store


def note_contents(store: Store, record: StepRecord, folder: Path) -> None:
    """Attachments are left out: they tell people how the output came about."""
    names = record.files.keys() - set(record.attachments)
    contents = digest({name: sha256_of(folder / name) for name in names})
    write_json(_contents_note(store, record.step, record.key), contents)


def offer_as_first(store: Store, step: str, key: str) -> None:
    """A stored output stands for its contents from now on, unless another still does."""
    if contents := read_note(_contents_note(store, step, key), ""):
        with store.lock(step, contents):
            if _first(store, step, contents) is None:
                write_json(_first_note(store, step, contents), key)


def known_as(store: Store, step: str, key: str) -> str:
    contents = read_note(_contents_note(store, step, key), "")
    return (contents and _first(store, step, contents)) or key


def _first(store: Store, step: str, contents: str) -> str | None:
    key = read_note(_first_note(store, step, contents), "")
    return key if key and store.find(step, key) else None


def _contents_note(store: Store, step: str, key: str) -> Path:
    return store.note("_contents", f"{step}/of/{key}.json")


def _first_note(store: Store, step: str, contents: str) -> Path:
    return store.note("_contents", f"{step}/first/{contents}.json")
