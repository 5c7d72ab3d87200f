"""What the store knows of a model's data: its files by date, and which test set scored it."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from ml.engine.base.config import digest
from ml.engine.planning.snapshot import Snapshot, Snapshots
from ml.engine.project.project import Project
from ml.engine.recipe.source import arrival
from ml.engine.store.store import StepRecord
from ml.engine.tracking.registry import UNDATED


def snapshots_of(project: Project, model_key: str) -> dict[str, Snapshot]:
    """Each source as the model was built from it, as far as this store still has that."""
    store = project.state.store
    snapshots = {}
    visited = set()
    waiting = [("model", model_key)]
    while waiting:
        name, key = waiting.pop()
        if (name, key) in visited or not (record := store.find(name, key)):
            continue
        visited.add((name, key))
        waiting += record.inputs.items()
        if name in project.recipe.sources:
            snapshots[name] = Snapshots(project).stored(name, key)
    return {name: snapshots[name] for name in project.recipe.sources if name in snapshots}


def files_by_date(snapshot: Snapshot) -> dict[str, int]:
    names = (name for entry in own_entries(snapshot) for name in entry["hashes"])
    counts = Counter(map(arrival, names))
    return {day or UNDATED: count for day, count in sorted(counts.items())}


def own_entries(snapshot: Snapshot) -> Iterable[dict[str, Any]]:
    """Leaves out the companion's entries, which a pinned source's snapshot also holds."""
    return (entry for entry in snapshot.entries if entry["source"] == snapshot.source)


def name_of_test_set(evaluation: StepRecord) -> str:
    """Two scores can be compared if they share it. Other data or another measure gives another."""
    inputs = {name: key for name, key in evaluation.inputs.items() if name != "model"}
    identity = {name: part for name, part in evaluation.identity.items() if name != "code"}
    return digest({**identity, "inputs": inputs, "seed": None})[:6]
