"""What the store can do without.

Kept, each with all that it was built from: every registered model, every project's newest date, the
copies made from pinned sources, and whatever a live run has touched.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import BaseFileLock, FileLock, Timeout

from ml.engine.base.file_names import PROJECT_NOTES, STEP_RECORD
from ml.engine.base.files import read_note
from ml.engine.base.journal import Listener, Warn
from ml.engine.project.state import State
from ml.engine.store.leases import Address, collection_lock, leased
from ml.engine.store.store import Store, remove, whole_record
from ml.engine.tracking.client import Tracker
from ml.engine.tracking.registry import (
    COPIES,
    EVALUATE_KEY,
    MODEL_KEY,
    all_versions,
    copies_folder,
    has_files,
)

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion


@dataclass(frozen=True)
class Garbage:
    step: str
    key: str
    path: Path
    size: int


def collect(
    state: State, wanted: Iterable[Address], delete: bool, listener: Listener
) -> list[Garbage]:
    """`wanted` is what the project files ask for today, whether or not it has been built."""
    store = state.store
    with collection_lock(store):
        records = {
            (file.parent.parent.name, file.parent.name): read_note(file, {})
            for file in store.root.glob(f"*/*/{STEP_RECORD}")
        }
        inputs = {address: _inputs(record) for address, record in records.items()}
        registered = _registered(state.tracker)
        roots = {*wanted, *_newest_dates(store), *leased(store)}
        roots |= {("model", key) for key in registered}
        roots |= {("evaluate", version.tags[EVALUATE_KEY]) for version in registered.values()}
        unknown = _unknown_models(state.tracker, records, roots)
        if unknown:
            problem = f"keeping {len(unknown):,} models that this MLflow has no record of"
            listener(Warn(f"{problem}: they may be registered in another, or in one that was lost"))
        roots |= unknown | {a for a, own in inputs.items() if a[0] == "evaluate" and unknown & own}
        pins = {read_note(file, "") for file in store.root.glob(f"{PROJECT_NOTES}/*/pins/*/*.json")}
        roots |= {address for address, own in inputs.items() if pins & {key for _, key in own}}
        kept = set()
        waiting = list(roots)
        while waiting:
            if (address := waiting.pop()) not in kept:
                kept.add(address)
                waiting += inputs.get(address, ())
        return [*_sweep_copies(state, registered, kept, delete), *_sweep_store(store, kept, delete)]


def _sweep_store(store: Store, kept: set[Address], delete: bool) -> Iterator[Garbage]:
    for folder in sorted(path for path in store.root.glob("*/*") if path.is_dir()):
        step, key = folder.parent.name, folder.name.removesuffix(".partial")
        if step != PROJECT_NOTES and (step, key) not in kept:
            yield from _free(step, key, folder, store.lock(step, key), delete)


def _sweep_copies(
    state: State, registered: dict[str, ModelVersion], kept: set[Address], delete: bool
) -> Iterator[Garbage]:
    """Downloads from the registry. One that may be the last copy of its model stays."""
    for folder in sorted(copies_folder(state.tracker).glob("*/")):
        key = folder.name
        if (COPIES, key) in kept or key.startswith("tmp"):
            continue
        if whole_record(folder) and not state.store.find("model", key):
            version = registered.get(key)
            run_id = read_note(folder / STEP_RECORD, {}).get("run_id")
            if not (
                has_files(state.tracker, version) if version else _knows(state.tracker, run_id)
            ):
                continue
        yield from _free(COPIES, key, folder, FileLock(f"{folder}.lock"), delete)


def _free(step: str, key: str, folder: Path, lock: BaseFileLock, delete: bool) -> Iterator[Garbage]:
    with suppress(Timeout), lock.acquire(blocking=False):
        size = sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())
        if delete:
            remove(folder / STEP_RECORD)  # first, so that no half folder looks finished
            remove(folder)
        yield Garbage(step, key, folder, size)


def _inputs(record: dict[str, Any]) -> set[Address]:
    identity = record.get("identity")
    return set(identity.get("inputs", {}).items()) if isinstance(identity, dict) else set()


def _registered(tracker: Tracker) -> dict[str, ModelVersion]:
    if tracker.is_unused:
        return {}
    with tracker.connected() as client:
        return {version.tags[MODEL_KEY]: version for version in all_versions(client)}


def _unknown_models(
    tracker: Tracker, records: dict[Address, dict[str, Any]], roots: set[Address]
) -> set[Address]:
    """That a model has no version proves something only in the MLflow that saw it trained."""
    return {
        address
        for address, record in records.items()
        if address[0] == "model"
        and address not in roots
        and record.get("identity")
        and not _knows(tracker, record.get("run_id"))
    }


def _knows(tracker: Tracker, run_id: str | None) -> bool:
    if tracker.is_unused or run_id is None:
        return False
    with tracker.connected():
        return tracker.has_run(run_id)


def _newest_dates(store: Store) -> Iterator[Address]:
    for project in (store.root / PROJECT_NOTES).glob("*"):
        if dates := sorted((project / "dates").glob("*")):
            yield from ((file.stem, read_note(file, "")) for file in dates[-1].glob("*.json"))
