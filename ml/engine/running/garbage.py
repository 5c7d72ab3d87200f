"""What the store can do without.

Kept, each with all that it was built from: every registered model, every project's newest date, the
copies made from pinned sources, and whatever a live run has touched. A version whose data came
through a window or a query keeps only its model and its scores, unless it has an alias. One with an
alias keeps its downloaded copy too, from which a program may yet read.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from ml.engine.base.file_names import SHARED_WORK, SNAPSHOT_FILES, STEP_RECORD
from ml.engine.base.files import read_note
from ml.engine.base.journal import Listener, Warn
from ml.engine.project.state import State
from ml.engine.store.leases import Address, collection_lock, leased
from ml.engine.store.shared_folders import SharedFolders
from ml.engine.store.sources import SOURCE_COPIES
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

_DAY = 86_400  # seconds
_UNUSED_DAYS = 30
_HEX = "[0-9a-f]"
"""Our folders in the home are named by digests. Any other may be a person's."""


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
        inputs = {a: set(_identity(own).get("inputs", {}).items()) for a, own in records.items()}
        versions = _versions(state.tracker)
        registered = {version.tags[MODEL_KEY]: version for version in versions}
        roots = {*wanted, *_newest_dates(store), *leased(store)}
        with_alias = _with_an_alias(state.tracker, versions)
        roots |= _outputs_of(with_alias + [v for v in versions if PASSING_DATA not in v.tags])
        roots |= {(COPIES, version.tags[MODEL_KEY]) for version in with_alias}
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
        snapshots = [a for a in kept & records.keys() if "settings" in _identity(records[a])]
        return [
            *copies,
            *_sweep_sources(state, snapshots, delete),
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


def _with_an_alias(tracker: Tracker, versions: list[ModelVersion]) -> list[ModelVersion]:
    numbers = {}
    for name in {version.name for version in versions}:
        with tracker.connected() as client:
            numbers[name] = aliases(client, name).values()
    return [version for version in versions if int(version.version) in numbers[version.name]]


def _sweep_shared(root: Path, held: set[str], delete: bool) -> Iterator[Garbage]:
    """A live run has links of its own. A temporary folder may be its query's, for a day."""
    for folder in sorted(root.glob("*/")):
        with suppress(FileNotFoundError):
            if folder.name not in held and not (folder.name.startswith("tmp") and _is_new(folder)):
                yield Garbage(SHARED_WORK, folder.name, str(folder), size_of(folder))
                if delete:
                    discard(folder)


def _sweep_sources(state: State, snapshots: list[Address], delete: bool) -> Iterator[Garbage]:
    """Folders of files from buckets that no kept snapshot lists. A run fetches what it lacks."""
    manifests = (read_note(state.store.place(*own) / SNAPSHOT_FILES, []) for own in snapshots)
    listed = {name for entries in manifests for entry in entries for name in entry["hashes"]}
    roots = state.home.glob(f"{SOURCE_COPIES}/{_HEX * 6}/")
    for parent, folders, files in chain.from_iterable(map(os.walk, roots)):
        folder = Path(parent)
        # A snapshot names a file from its source's root, which may be any folder above it.
        paths = (folder.joinpath(file).parts for file in files)
        names = ("/".join(parts[start:]) for parts in paths for start in range(len(parts)))
        if files and not folders and not _is_new(folder) and listed.isdisjoint(names):
            yield Garbage(SOURCE_COPIES, folder.name, parent, size_of(folder))
            if delete:
                discard(folder)


def _is_new(folder: Path) -> bool:
    return time.time() - folder.stat().st_mtime < _DAY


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
        if time.time() - status.st_mtime > _UNUSED_DAYS * _DAY:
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
    for folder in sorted(copies_folder(state.tracker).glob(f"{_HEX * 20}/")):
        key = folder.name
        if (COPIES, key) in kept:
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


def _identity(record: Mapping[str, Any]) -> dict[str, Any]:
    identity = record.get("identity")
    return identity if isinstance(identity, dict) else {}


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
