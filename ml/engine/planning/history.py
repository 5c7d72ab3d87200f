"""The change that explains a key that the store lacks."""

import json
from collections.abc import Mapping
from datetime import date
from typing import Any

from ml.engine.base.config import flatten
from ml.engine.base.file_names import INIT_FROM
from ml.engine.planning.keys import FORCED, Node
from ml.engine.planning.snapshot import Snapshot, Snapshots
from ml.engine.planning.warm_start import Start, takes_start
from ml.engine.project.project import Project

NEVER_BUILT = "it has not been built before"
_REMEMBERED = 20
_NAMED_CAUSES = 4


class History:
    """The keys that a project file has used lately. They explain work, and never decide it."""

    def __init__(
        self,
        project: Project,
        nodes: Mapping[str, Node],
        snapshots: Mapping[str, Snapshot],
        start: Start | None,
    ) -> None:
        self._project, self._nodes, self._snapshots = project, nodes, snapshots
        self._store, self._start = project.state.store, start

    def remember(self, node: Node, day: date) -> None:
        if self._project.is_experiment:
            return
        # `gc` keeps the newest of these dates.
        self._store.write_note(self._project.name, f"dates/{day}/{node.name}.json", node.key)
        others = [item for item in self._used(node.name) if item["key"] != node.key]
        used = [{"key": node.key, "identity": node.identity}, *others][:_REMEMBERED]
        self._store.write_note(self._project.name, f"history/{node.name}.json", used)

    def reason(self, node: Node) -> str:
        """Why the step has to be built."""
        step = self._project.steps.get(node.name)
        if self._start and step and takes_start(step):
            return f"{self._change(node)}; it {self._start.said}"
        return self._change(node)

    def _change(self, node: Node) -> str:
        """What has changed since the most similar earlier build.

        That is chosen among the last build of each date, if any of those is remembered.
        """
        used = self._used(node.name)
        if not used:
            return NEVER_BUILT
        if any(item["key"] == node.key for item in used):
            return "its output is no longer whole in the store"
        now = flatten(node.identity)
        last = self._store.read_notes(self._project.name, f"dates/*/{node.name}.json", "").values()
        own = [item for item in used if item["key"] in last] or used
        nearest = min(own, key=lambda item: len(self._differing(flatten(item["identity"]), now)))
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
            if section == FORCED:
                causes.append(f"{node.name} was run with --force")
            elif path == f"options.{INIT_FROM}":  # a key holds its digest, which says nothing
                if not self._start:  # else only another change can have brought that about
                    causes.append(f"{path} gives another model than before")
            elif section in ("code", "measure"):
                causes.append(f"the code of {node.name} changed")
            elif section != "inputs":
                label = {
                    "config": f"steps.{node.name}.{rest}",
                    "settings": f"sources.{node.name}",
                    "date": f"the date of {node.name}",
                    "version": f"the version of {node.name}",
                }.get(section, path)
                old, new = json.dumps(before.get(path)), json.dumps(now.get(path))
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
        before = _files(Snapshots(self._project).stored(node.name, earlier_key))
        now = _files(self._snapshots[node.name])
        changes = {
            "added": now.keys() - before.keys(),
            "changed": {file for file in now.keys() & before.keys() if now[file] != before[file]},
            "removed": before.keys() - now.keys(),
        }
        causes = []
        for verb, files in changes.items():
            if files:
                _, example = min(files)
                which = f"files, such as {example}" if len(files) > 1 else f"file, {example}"
                causes.append(f"{node.name} has {len(files):,} {verb} {which}")
        return causes

    @staticmethod
    def _differing(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
        return [path for path in {**now, **before} if before.get(path) != now.get(path)]

    def _used(self, name: str) -> list[dict[str, Any]]:
        return self._store.read_note(self._project.name, f"history/{name}.json", [])


def _files(snapshot: Snapshot) -> dict[tuple[int, str], str]:
    """Each hash by its entry's number and its file's name."""
    entries = enumerate(snapshot.entries)
    return {(n, name): sha for n, entry in entries for name, sha in entry["hashes"].items()}
