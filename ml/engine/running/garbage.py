"""What the store can do without.

Kept, each with all that it was built from: every registered model, every project's newest date, the
copies made from pinned sources, and whatever a live run has touched. A version whose data came
through a window or a query keeps only its model and its scores, unless it has an alias.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from ml.engine.base.file_names import SHARED_WORK, STEP_RECORD
from ml.engine.base.files import read_note
from ml.engine.base.journal import Listener, Warn
from ml.engine.project.state import State
from ml.engine.store.leases import Address, collection_lock, leased
from ml.engine.store.shared_folders import SharedFolders
from ml.engine.store.store import Store, Stored, discard, if_free, size_of, whole_record
from ml.engine.tracking.client import Tracker
from ml.engine.tracking.registry import (
    COPIES,
    EVALUATE_KEY,
    MODEL_KEY,
    PASSING_DATA,
    aliases,
    all_versions,
    copies_folder,
    has_files,
)

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

_UNUSED_DAYS = 30


@dataclass(frozen=True)
class Garbage:
    step: str
    key: str
    place: str
    """A folder or an address."""
    size: int


def collect(
    state: State, wanted: Iterable[Address], delete: bool, listener: Listener
) -> list[Garbage]:
    """`wanted` is what the project files ask for today, whether or not it has been built."""
    store = state.store
    with collection_lock(store):
        stored = store.survey()
        records = {
            _address(name): own.record
            for name, own in stored.items()
            if not name.endswith(".partial")
        }
        inputs = {address: _inputs(record) for address, record in records.items()}
        versions = _versions(state.tracker)
        registered = {version.tags[MODEL_KEY]: version for version in versions}
        roots = {*wanted, *_newest_dates(store), *leased(store)}
        roots |= _outputs_of(_with_their_data(state.tracker, versions))
        unknown = _unknown_models(state.tracker, records, roots | _outputs_of(versions))
        if unknown:
            problem = f"keeping {len(unknown):,} models that this MLflow has no record of"
            listener(Warn(f"{problem}: they may be registered in another, or in one that was lost"))
        roots |= unknown
        pins = set(store.read_notes("", "*/pins/*/*.json", "").values())
        for (step, key), its_inputs in inputs.items():
            scores_an_unknown_model = step == "evaluate" and unknown & its_inputs
            reads_a_pinned_source = any(input_key in pins for _, input_key in its_inputs)
            if scores_an_unknown_model or reads_a_pinned_source:
                roots.add((step, key))
        kept = _with_all_inputs(roots, inputs) | _outputs_of(versions)
        unwanted = {name: own for name, own in stored.items() if _address(name) not in kept}
        copies = list(_sweep_copies(state, registered, kept, delete))
        shared = SharedFolders(store.root / SHARED_WORK).root
        # Hard links take their space once, so it counts where the last of them goes.
        linked = {folder.name for folder in shared.glob("*/")}
        for name, own in unwanted.items():
            files = _files_in(own.record).items()
            size = sum(size for file, size in files if linked.intersection(file.split("/")))
            unwanted[name] = replace(own, size=own.size - (0 if store.url else size))
        held = (name for a in kept & records.keys() for name in _files_in(records[a]))
        return [
            *copies,
            *_sweep_store(store, unwanted, delete),
            *_sweep_shared(shared, {part for name in held for part in name.split("/")}, delete),
            *_sweep_memos(store, delete),
        ]


def _files_in(record: Mapping[str, Any]) -> dict[str, int]:
    """With their sizes. A damaged record has none."""
    files = record.get("files")
    return files if isinstance(files, dict) else {}


def _outputs_of(versions: list[ModelVersion]) -> set[Address]:
    steps = {"model": MODEL_KEY, "evaluate": EVALUATE_KEY}
    return {(step, version.tags[tag]) for version in versions for step, tag in steps.items()}


def _with_their_data(tracker: Tracker, versions: list[ModelVersion]) -> list[ModelVersion]:
    live = {}
    for name in {version.name for version in versions if PASSING_DATA in version.tags}:
        with tracker.connected() as client:
            live[name] = aliases(client, name).values()
    return [v for v in versions if PASSING_DATA not in v.tags or int(v.version) in live[v.name]]


def _sweep_shared(root: Path, held: set[str], delete: bool) -> Iterator[Garbage]:
    """A live run has links of its own. A temporary folder may be its query's, for a day."""
    for folder in sorted(root.glob("*/")):
        with suppress(FileNotFoundError):
            is_fresh = time.time() - folder.stat().st_mtime < 86_400
            if folder.name not in held and not (folder.name.startswith("tmp") and is_fresh):
                yield Garbage(SHARED_WORK, folder.name, str(folder), size_of(folder))
                if delete:
                    discard(folder)


def _with_all_inputs(roots: set[Address], inputs: dict[Address, set[Address]]) -> set[Address]:
    found: set[Address] = set()
    waiting = list(roots)
    while waiting:
        address = waiting.pop()
        if address not in found:
            found.add(address)
            waiting += inputs.get(address, ())
    return found


def _sweep_memos(store: Store, delete: bool) -> Iterator[Garbage]:
    for file in sorted(store.root.glob(f"{SHARED_WORK}/*.db")):
        status = file.stat()
        if time.time() - status.st_mtime > _UNUSED_DAYS * 86_400:
            yield Garbage(SHARED_WORK, file.stem, str(file), status.st_size)
            if delete:
                file.unlink(missing_ok=True)


def _address(name: str) -> Address:
    step, key = name.removesuffix(".partial").split("/")
    return step, key


def _sweep_store(store: Store, unwanted: dict[str, Stored], delete: bool) -> Iterator[Garbage]:
    for name, stored in unwanted.items():
        with if_free(store.lock(*_address(name))) as is_free:
            if is_free:
                if delete:
                    store.discard(name)
                yield Garbage(*_address(name), stored.place, stored.size)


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
            may_go = has_files(state.tracker, version) if version else _knows(state.tracker, run_id)
            if not may_go:
                continue
        with if_free(FileLock(f"{folder}.lock")) as is_free:
            if is_free:
                yield Garbage(COPIES, key, str(folder), size_of(folder))
                if delete:
                    discard(folder)


def _inputs(record: dict[str, Any]) -> set[Address]:
    identity = record.get("identity")
    return set(identity.get("inputs", {}).items()) if isinstance(identity, dict) else set()


def _versions(tracker: Tracker) -> list[ModelVersion]:
    if tracker.is_unused:
        return []
    with tracker.connected() as client:
        return list(all_versions(client))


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
    notes = store.read_notes("", "*/dates/*/*.json", "")
    places = {name: name.removesuffix(".json").split("/") for name in sorted(notes)}
    newest = {project: day for project, _, day, _ in places.values()}
    for name, (project, _, day, step) in places.items():
        if day == newest[project]:
            yield step, notes[name]
