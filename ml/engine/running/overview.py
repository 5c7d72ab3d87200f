"""What MLflow and the store say of a project, for `status`."""

from __future__ import annotations

from collections import Counter
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from ml.engine.planning.plan import Plan
from ml.engine.planning.snapshot import Snapshot
from ml.engine.project.project import Project
from ml.engine.running.lineage import files_by_date, name_of_test_set, own_entries, snapshots_of
from ml.engine.running.versions import Versions
from ml.engine.tracking.client import accepted_names
from ml.engine.tracking.registry import (
    CHALLENGER,
    CHAMPION,
    CODE,
    COMMIT,
    DECISION,
    DIRTY,
    EVALUATE_KEY,
    EXPERIMENT,
    MODEL_KEY,
    NEWEST_DATA,
    REASON,
    TEST_SET,
)

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

RECENT = 10


class Overview:
    def __init__(self, project: Project) -> None:
        self._project, self._store = project, project.state.store
        known = Versions.read(project.name, project.state)
        self._versions, self._aliases, self._hold = known.all, known.aliases, known.hold

    def models(self) -> dict[str, Any]:
        newest = list(self._versions.values())[::-1][:RECENT]
        return {
            CHAMPION: self._in_full(CHAMPION),
            CHALLENGER: self._in_full(CHALLENGER),
            "versions": list(map(self._briefly, newest)),
            "version_count": len(self._versions),
            "hold": self._hold,
        }

    def waiting(self) -> dict[str, Any]:
        """What the next run would find. Raises `ProjectError` for a missing or empty source."""
        project = self._project
        plan = Plan(project, project.today(), project.names())
        keys = [v.tags[MODEL_KEY] for v in self._versions.values() if v.tags[EXPERIMENT] != "true"]
        needed = project.names("model") if project.makes_a_model else project.names()
        last = plan.outcomes()[needed[-1]]
        if last.key in keys or (last.status == "cached" and not project.makes_a_model):
            return {"new_data": False, "new_files": 0, "next_run": None}
        trained_on = snapshots_of(project, keys[-1]) if keys else {}
        new_files = 0
        is_changed = not keys
        for name in plan.snapshots.keys() & needed:
            before, now = trained_on.get(name), plan.snapshots[name]
            is_changed |= before is None or before.key != now.key
            new_files += (_contents(now) - _contents(before)).total()
        reason = last.reason if last.status == "missing" else "its model is not yet a candidate"
        return {"new_data": is_changed, "new_files": new_files, "next_run": reason}

    def _briefly(self, version: ModelVersion) -> dict[str, Any]:
        tags, number = version.tags, int(version.version)
        metric = self._project.metric
        evaluation = self._store.find("evaluate", tags[EVALUATE_KEY])
        if evaluation:
            scores = {
                n: v for n, v in evaluation.metrics.items() if n in self._project.recipe.metrics
            }
        else:
            tagged = tags.get(accepted_names([metric])[metric])
            scores = {} if tagged is None else {metric: float(tagged)}
        created = datetime.fromtimestamp(version.creation_timestamp / 1000, UTC)
        return {
            "version": number,
            "aliases": [alias for alias, own in self._aliases.items() if own == number],
            "created": created.isoformat(timespec="seconds"),
            "experiment": tags[EXPERIMENT] == "true",
            "scores": scores,
            "test_set": name_of_test_set(evaluation) if evaluation else tags.get(TEST_SET),
            "newest_data": tags[NEWEST_DATA],
            "decision": tags.get(DECISION),
            "reason": tags.get(REASON),
        }

    def _in_full(self, alias: str) -> dict[str, Any] | None:
        version = self._versions.get(self._aliases.get(alias, 0))
        if version is None:
            return None
        tags = version.tags
        model = self._store.find("model", tags[MODEL_KEY])
        snapshots = snapshots_of(self._project, tags[MODEL_KEY])
        return {
            **self._briefly(version),
            "data": {name: files_by_date(snapshot) for name, snapshot in snapshots.items()},
            "code": {
                "trainwright": model and model.libraries.get("trainwright"),
                "digest": tags.get(CODE),
                "commit": tags.get(COMMIT),
                "dirty": tags.get(DIRTY) == "true",
            },
        }


def _contents(snapshot: Snapshot | None) -> Counter[str]:
    entries = own_entries(snapshot) if snapshot else ()
    return Counter(content for entry in entries for content in entry["hashes"].values())
