"""What one run is to make exist, and what became of each step."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Literal

from ml.engine.base.errors import ProjectError
from ml.engine.base.journal import Validated
from ml.engine.planning.history import History
from ml.engine.planning.keys import Node, forced_note, key_before_forcing, nodes_of
from ml.engine.planning.snapshot import Snapshot, Snapshots
from ml.engine.planning.warm_start import Start, choose_start
from ml.engine.project.project import Project
from ml.engine.project.starting_point import location_in
from ml.engine.store.leases import Address
from ml.engine.store.store import StepRecord
from ml.engine.tracking.registry import COPIES

REUSED = "the same settings and inputs are already in the store"

Status = Literal["built", "cached", "missing", "failed"]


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

    @property
    def attachments(self) -> list[Path]:
        if not (self.path and self.record):
            return []
        return [self.path / name for name in self.record.attachments]

    def as_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "key": self.key,
            "path": self.path and str(self.path),
            "reason": self.reason,
            "metrics": self.metrics,
        }


class Plan:
    """It takes its snapshots once. Neither a file that lands nor another run can change it then."""

    def __init__(
        self,
        project: Project,
        day: date,
        wanted: Collection[str],
        gated: bool = False,
        taken: Mapping[str, Any] | None = None,
        snapshots: Mapping[str, Snapshot] | None = None,
    ) -> None:
        """`wanted` names sources and steps. A source in `snapshots` is not listed again.

        Another source is as its pointer in `taken` says, or else as the date last saw it.
        """
        self.project, self.day, self.wanted = project, day, wanted
        self.needs_comparing = gated and not project.is_experiment
        """Its model will meet the gate, and it is not yet known that the gate can judge it."""
        self.is_hopeless: Callable[[str, Validated], bool] = lambda *_: False
        """Asked at each validation of a step. If it says so, the step is given up."""
        self.snapshots: dict[str, Snapshot] = {}
        self.start: Start | None = None
        """For a project that follows its champion, once a step is wanted."""
        self._sources, self._taken, self._given = Snapshots(project), taken, snapshots or {}
        self.nodes: dict[str, Node] = {}
        needs_start = project.follows_champion and not project.sources.keys() >= set(wanted)
        # The choice of a start goes by all sources.
        self._take(project.sources if needs_start and taken is None else wanted)
        if needs_start:
            self.choose_start()
        self.work_out_keys()

    @property
    def history(self) -> History:
        return History(self.project, self.nodes, self.snapshots, self.start)

    def choose_start(self, anew: bool = False) -> None:
        """The start may bring steps of its own, and make others needless."""
        before = self.project
        keys = {name: snapshot.key for name, snapshot in self.snapshots.items()}
        self.project, self.start = choose_start(before.starting_from(None), keys, self.day, anew)
        wanted = set(self.wanted)
        for name in wanted.intersection(before.names(), self.project.names()):
            if wanted.issuperset(before.names(name)):
                wanted.update(self.project.names(name))
        self.wanted = [name for name in self.project.names() if name in wanted]
        self.nodes = {name: self.nodes[name] for name in self.snapshots}
        self._sources = Snapshots(self.project)
        self._take(self.wanted)

    def _take(self, fresh: Collection[str]) -> None:
        for name in (name for name in self.project.sources if name not in self.snapshots):
            snapshot: Snapshot | None
            if name in self._given:
                snapshot = self._given[name]
            elif name in fresh:
                snapshot = self._sources.take(name, self.day)
            elif self._taken and name in self._taken:
                snapshot = self._sources.recall(name, self._taken[name])
            else:
                snapshot = self._sources.pointed_at(name, self.day)
            if snapshot:
                self.snapshots[name] = snapshot
                self.nodes[name] = Node(name, snapshot.key, snapshot.identity)

    def work_out_keys(self) -> None:
        """Call it again after a step that is `by_content`, whose output may be a known one."""
        keys = {name: snapshot.key for name, snapshot in self.snapshots.items()}
        self.nodes |= nodes_of(self.project, keys, self.day)

    def addresses(self) -> list[Address]:
        """All that it uses, which `gc` must leave alone."""
        used = [(name, node.key) for name, node in self.nodes.items()]
        used += [(name, snapshot.listed_as) for name, snapshot in self.snapshots.items()]
        if start := location_in(self.project.options):  # a downloaded version, or a stored output
            used += [(COPIES, start.name), (start.parent.name, start.name)]
        return used

    def outcomes(self) -> dict[str, Outcome]:
        """Whether the store has each wanted source and step. Nothing is built or written."""
        return {name: self._outcome(n) for name, n in self.nodes.items() if name in self.wanted}

    def _outcome(self, node: Node) -> Outcome:
        store = self.project.state.store
        path = store.place(node.name, node.key)
        if record := store.find(node.name, node.key):
            return Outcome.of("cached", record, path, REUSED)
        return Outcome("missing", node.key, path, self.history.reason(node))


def force(plan: Plan, steps: Collection[str]) -> None:
    """`run --force`. Stored work never changes, so each step gets a new key, which then stays.

    The same command carries on a rebuild that it did not finish. A forced training starts from
    today's champion, whichever it started from before.
    """
    if plan.start and any(own.trains for own in map(plan.project.steps.get, steps) if own):
        plan.choose_start(anew=True)
        plan.work_out_keys()
    project = plan.project
    store = project.state.store
    wanted = [name for name in project.steps if name in plan.wanted]
    for name in steps:
        if name not in wanted:
            raise ProjectError(f"--force takes one of {', '.join(wanted)}, not '{name}'")
    notes = {}
    for name in wanted:
        if name not in steps:
            continue
        file = forced_note(name, key_before_forcing(plan.nodes[name]))
        note = store.read_note(project.name, file, {})
        goal = plan.nodes[wanted[-1]]
        if note.get("goal") != goal.key or store.find(goal.name, goal.key):
            note = {"mark": uuid.uuid4().hex[:12]}
            store.write_note(project.name, file, note)
            plan.work_out_keys()
        notes[file] = note
    for file, note in notes.items():
        store.write_note(project.name, file, {**note, "goal": plan.nodes[wanted[-1]].key})
