"""Keys, and the change that explains each one that the store lacks."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Literal

from ml.engine.base.config import digest, flatten, keyed_settings
from ml.engine.base.files import read_json, write_json
from ml.engine.planning.snapshot import Snapshot, Snapshots
from ml.engine.project.project import Project
from ml.engine.store.store import StepRecord, Store

REUSED = "the same settings and inputs are already in the store"
_REMEMBERED, _NAMED_CAUSES = 20, 4

Status = Literal["built", "cached", "missing", "failed"]


@dataclass(frozen=True)
class Node:
    name: str
    key: str
    identity: dict[str, Any]
    excluded: frozenset[str] = frozenset()

    @property
    def inputs(self) -> dict[str, str]:
        return self.identity.get("inputs", {})


@dataclass(frozen=True)
class Outcome:
    """What became of a step, or would."""

    status: Status
    key: str
    path: Path | None
    reason: str
    metrics: dict[str, float] = field(default_factory=dict)
    record: StepRecord | None = None
    run: tuple[str, str] | None = None
    """The ids of its experiment and its run in MLflow."""

    @classmethod
    def of(cls, status: Status, record: StepRecord, path: Path, reason: str) -> Outcome:
        run = (record.experiment_id or "", record.run_id) if record.run_id else None
        return cls(status, record.key, path, reason, record.metrics, record, run)

    def as_json(self) -> dict[str, Any]:
        path = self.path and str(self.path)
        names = {"status": self.status, "key": self.key, "path": path, "reason": self.reason}
        return {**names, "metrics": self.metrics}


def nodes_of(project: Project, source_keys: Mapping[str, str]) -> dict[str, Node]:
    """Every step that these sources suffice for."""
    keys, nodes = dict(source_keys), {}
    for name, step in project.steps.items():
        if set(step.inputs) <= set(keys):
            nodes[name] = node_of(project, name, keys)
            keys[name] = nodes[name].key
    return nodes


def node_of(
    project: Project, name: str, keys: Mapping[str, str], excluded: frozenset[str] = frozenset()
) -> Node:
    step, options = project.steps[name], project.keyed_options
    identity = {
        "recipe": project.recipe.name,
        "step": name,
        "version": step.version,
        "config": keyed_settings(project.configs[name]),
        "options": {option: options[option] for option in step.options if option in options},
        "inputs": {source: keys[source] for source in step.inputs if source in keys},
    }
    if step.trains or step.seeded:
        identity["seed"] = project.seed
    if excluded:
        identity["excluded"] = digest(sorted(excluded))
    return Node(name, digest(identity), identity, excluded)


def plan(project: Project, store: Store, day: date, last: str = "register") -> dict[str, Outcome]:
    """Every source and stored step up to `last`. Leaves the store as it is."""
    snapshots, names = Snapshots(project, store), project.names(last)
    taken = {name: snapshots.take(name, day) for name in project.sources if name in names}
    nodes = {name: Node(name, s.key, s.identity) for name, s in taken.items()}
    nodes |= nodes_of(project, {name: node.key for name, node in nodes.items()})
    history, outcomes = History(project, store, nodes, taken), {}
    for name, node in nodes.items():
        if name not in names:
            continue
        path = store.folder(name, node.key)
        if record := store.find(name, node.key):
            outcomes[name] = Outcome.of("cached", record, path, REUSED)
        else:
            outcomes[name] = Outcome("missing", node.key, path, history.reason(node))
    return outcomes


class History:
    """The keys that a project has used lately. They explain work, and never decide it."""

    def __init__(
        self,
        project: Project,
        store: Store,
        nodes: Mapping[str, Node],
        taken: Mapping[str, Snapshot] | None = None,
    ) -> None:
        self._project, self._store, self._nodes, self._taken = project, store, nodes, taken or {}

    def remember(self, node: Node, day: date) -> None:
        if not self._project.is_experiment:  # `gc` keeps the newest of these dates
            write_json(
                self._store.note(self._project.name, f"dates/{day}/{node.name}.json"), node.key
            )
        others = [item for item in self._used(node.name) if item["key"] != node.key]
        used = [{"key": node.key, "identity": node.identity}, *others][:_REMEMBERED]
        write_json(self._file(node.name), used, indent=None)

    def reason(self, node: Node) -> str:
        """Against the nearest earlier build, so that an experiment in between adds no noise."""
        used = self._used(node.name)
        if not used:
            return "it has not been built before"
        if any(item["key"] == node.key for item in used):
            return "its output is no longer whole in the store"
        now = flatten(node.identity)
        nearest = min(used, key=lambda item: len(self._differing(flatten(item["identity"]), now)))
        found = dict.fromkeys(self._causes(node, nearest["key"]))
        # An option can change a whole preset, so it is the cause that is worth naming.
        causes = sorted(found, key=lambda cause: not cause.startswith("options."))
        if len(causes) > _NAMED_CAUSES + 1:
            causes[_NAMED_CAUSES:] = [f"and {len(causes) - _NAMED_CAUSES} more changes"]
        return "; ".join(causes) or "its inputs changed"

    def _causes(self, node: Node, earlier_key: str) -> list[str]:
        earlier = next((i for i in self._used(node.name) if i["key"] == earlier_key), None)
        if earlier is None:
            return [f"{node.name} changed"]
        before, now = flatten(earlier["identity"]), flatten(node.identity)
        causes = []
        for path in self._differing(before, now):
            section, _, rest = path.partition(".")
            if section != "inputs":
                label = {
                    "config": f"steps.{node.name}.{rest}",
                    "settings": f"sources.{node.name}",
                    "version": f"the version of {node.name}",
                }.get(section, path)
                old, new = (json.dumps(values.get(path)) for values in (before, now))
                causes.append(f"{label} changed from {old} to {new}")
            elif path in before and path in now and rest in self._nodes:
                causes += self._causes(self._nodes[rest], before[path])
            else:
                causes.append(f"{node.name} {'now' if path in now else 'no longer'} reads {rest}")
        if node.name in self._project.sources:
            causes += self._file_changes(node, earlier_key)
        return causes

    def _file_changes(self, node: Node, earlier_key: str) -> list[str]:
        if not self._store.find(node.name, earlier_key):
            return [f"the files of {node.name} changed"]
        snapshots = Snapshots(self._project, self._store)
        current = self._taken.get(node.name) or snapshots.stored(node.name, node.key)
        before, now = (
            {(n, name): sha for n, e in enumerate(s.entries) for name, sha in e["hashes"].items()}
            for s in (snapshots.stored(node.name, earlier_key), current)
        )
        changes = {
            "added": now.keys() - before.keys(),
            "changed": {file for file in now.keys() & before.keys() if now[file] != before[file]},
            "removed": before.keys() - now.keys(),
        }
        return [
            f"{node.name} has {len(files):,} {verb} file{'s, such as' if len(files) > 1 else ','} "
            f"{min(files)[1]}"
            for verb, files in changes.items()
            if files
        ]

    @staticmethod
    def _differing(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
        return [path for path in {**now, **before} if before.get(path) != now.get(path)]

    def _used(self, name: str) -> list[dict[str, Any]]:
        return read_json(self._file(name), [])

    def _file(self, name: str) -> Path:
        return self._store.note(self._project.name, f"history/{name}.json")
