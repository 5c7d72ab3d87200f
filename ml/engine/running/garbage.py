"""What the store can do without.

Kept, each with all that it was built from: every registered model, every project's newest date, the
copies made from pinned sources, and whatever a live run has touched.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from ml.engine.base.file_names import PROJECT_NOTES, STEP_RECORD
from ml.engine.base.files import read_json
from ml.engine.project.state import State
from ml.engine.store.leases import Address, collection_lock, leased
from ml.engine.store.store import Store, remove
from ml.engine.tracking.client import Tracker
from ml.engine.tracking.registry import EVALUATE_KEY, MODEL_KEY, all_versions


@dataclass(frozen=True)
class Garbage:
    step: str
    key: str
    path: Path
    size: int


def collect(state: State, wanted: Iterable[Address], delete: bool) -> list[Garbage]:
    """`wanted` is what the project files ask for today, whether or not it has been built."""
    store = state.store
    with collection_lock(store):
        roots = {*wanted, *_registered(state.tracker), *_newest_dates(store), *leased(store)}
        inputs = {
            (record.parent.parent.name, record.parent.name): _inputs(record)
            for record in store.root.glob(f"*/*/{STEP_RECORD}")
        }
        pins = {read_json(file) for file in (store.root / PROJECT_NOTES).glob("*/pins/*/*.json")}
        roots |= {address for address, own in inputs.items() if pins & {key for _, key in own}}
        kept = set()
        waiting = list(roots)
        while waiting:
            if (address := waiting.pop()) not in kept:
                kept.add(address)
                waiting += inputs.get(address, ())
        return list(_sweep(store, kept, delete))


def _sweep(store: Store, kept: set[Address], delete: bool) -> Iterator[Garbage]:
    for folder in sorted(path for path in store.root.glob("*/*") if path.is_dir()):
        step, key = folder.parent.name, folder.name.removesuffix(".partial")
        if step == PROJECT_NOTES or (step, key) in kept:
            continue
        try:
            with store.lock(step, key).acquire(blocking=False):
                size = sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())
                if delete:
                    remove(folder / STEP_RECORD)  # first, so that no half folder looks finished
                    remove(folder)
        except Timeout:
            continue
        yield Garbage(step, key, folder, size)


def _inputs(record: Path) -> list[Address]:
    try:
        return list(read_json(record)["identity"].get("inputs", {}).items())
    except ValueError:
        return []


def _registered(tracker: Tracker) -> Iterator[Address]:
    if tracker.is_unused:
        return
    with tracker.connected() as client:
        for version in all_versions(client):
            yield "model", version.tags[MODEL_KEY]
            yield "evaluate", version.tags[EVALUATE_KEY]


def _newest_dates(store: Store) -> Iterator[Address]:
    for project in (store.root / PROJECT_NOTES).glob("*"):
        if dates := sorted((project / "dates").glob("*")):
            yield from ((file.stem, read_json(file)) for file in dates[-1].glob("*.json"))
