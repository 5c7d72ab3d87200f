"""Makes one source or step exist: works out its key, and builds it if the store lacks it."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import date
from pathlib import Path

from ml.engine.base.errors import InputError, Interrupted
from ml.engine.base.file_names import JOURNAL, SNAPSHOT_FILES, WORK
from ml.engine.base.journal import Event, following
from ml.engine.launch.job import Job, JobSource
from ml.engine.launch.supervisor import launch
from ml.engine.planning.plan import REUSED, History, Node, Outcome, nodes_of
from ml.engine.planning.snapshot import Snapshots
from ml.engine.planning.step_code import code_digest, outdated
from ml.engine.project import starting_point
from ml.engine.project.project import Project
from ml.engine.recipe.model_folder import write_manifest
from ml.engine.running.registering import register
from ml.engine.store.leases import Protect
from ml.engine.store.store import Claim, StepRecord, Store
from ml.engine.tracking.outbox import Outbox, RunLog

Listener = Callable[[Event], None]


class Builder:
    """Builds one date of one project."""

    def __init__(
        self, project: Project, day: date, listener: Listener, store: Store, protect: Protect
    ) -> None:
        self.project, self.day, self.store = project, day, store
        self._listener, self._protect = listener, protect
        self._snapshots = Snapshots(project, self.store)

    def build(self, name: str) -> Outcome:
        if name in self.project.sources:
            return self._take(name)
        if name == "register":
            model, evaluation = self._require("model"), self._require("evaluate")
            return register(self.project, self.day, model, evaluation, self.store)
        nodes = self._nodes(name)
        self._protect((node.name, node.key) for node in nodes.values())
        history, node = History(self.project, self.store, nodes), nodes[name]
        outcome = self.ensure(node, lambda: history.reason(node))
        history.remember(node, self.day)
        for source in set(node.inputs) & set(self.project.sources):
            self._snapshots.pin(source, self.day)
        return outcome

    def ensure(self, node: Node, why: Callable[[], str]) -> Outcome:
        def say(text: str) -> None:
            self._listener({"kind": "log", "text": text})

        self._protect([(node.name, node.key), *node.inputs.items()])
        path = self.store.folder(node.name, node.key)
        with self.store.claim(
            node.name, node.key, lambda: say("another run is building this; waiting for it")
        ) as claim:
            if claim.record:
                if warning := outdated(self.project, claim.record):
                    self._listener({"kind": "warning", "text": warning})
                return Outcome.of("cached", claim.record, path, REUSED)
            reason = why()
            say(f"building, because {reason}")
            record = self._run(node, claim, reason)
        return Outcome.of("built", record, path, reason)

    def _take(self, source: str) -> Outcome:
        snapshot = self._snapshots.take(source, self.day)
        node = Node(source, snapshot.key, snapshot.identity)
        history = History(self.project, self.store, {source: node}, {source: snapshot})
        self._protect([(source, node.key)])
        record, is_new = self._snapshots.save(snapshot, self.day)
        reason = history.reason(node) if is_new else "these files are already listed in the store"
        history.remember(node, self.day)
        path = self.store.folder(source, node.key)
        return Outcome.of("built" if is_new else "cached", record, path, reason)

    def _nodes(self, name: str) -> dict[str, Node]:
        sources = {}
        for source in (n for n in self.project.names(name) if n in self.project.sources):
            key = self._snapshots.pointed_at(source, self.day)
            if key is None:
                raise self._missing(source)
            sources[source] = Node(source, key, self._record(source, key).identity)
        return sources | nodes_of(self.project, {n: node.key for n, node in sources.items()})

    def _require(self, name: str) -> StepRecord:
        return self._record(name, self._nodes(name)[name].key)

    def _record(self, name: str, key: str) -> StepRecord:
        if record := self.store.find(name, key):
            return record
        raise self._missing(name)

    def _missing(self, name: str) -> InputError:
        return InputError(
            f"{self.project.name}/{name} is not in the store for {self.day} with these settings; "
            "materialize that asset first"
        )

    def _run(self, node: Node, claim: Claim, reason: str) -> StepRecord:
        inputs = [self._record(name, key) for name, key in node.inputs.items()]
        job, started, events = self._job(node, claim), time.monotonic(), []

        def hear(event: Event) -> None:
            if event["kind"] in ("check", "attachment"):
                events.append(event)
            self._listener(event)

        code, outbox = code_digest(self.project, node.name), Outbox(claim.folder, self._listener)
        with ExitStack() as stack:
            if not self.project.runtime.debug:
                stack.enter_context(outbox.open(self._run_log(node, inputs, reason)))
            try:
                with following(claim.folder / WORK / JOURNAL, hear):
                    metrics = launch(job)
            except KeyboardInterrupt as stop:
                raise Interrupted(str(stop) or "stopped") from None
            self._require_same_start(node)
            if node.name == "model":
                write_manifest(claim.folder, self.project.recipe_reference, node.key)
            record = outbox.record = claim.seal(
                node.identity,
                metrics=metrics,
                checks={
                    event["name"]: {"passed": event["passed"], "message": event["text"]}
                    for event in events
                    if event["kind"] == "check"
                },
                attachments=sorted({e["file"] for e in events if e["kind"] == "attachment"}),
                run_id=outbox.run_id,
                experiment_id=outbox.experiment_id,
                newest=max((record.newest for record in inputs), default=""),
                code=code,
                seconds=round(time.monotonic() - started, 1),
            )
        claim.publish()
        return record

    def _run_log(self, node: Node, inputs: list[StepRecord], reason: str) -> RunLog:
        tags = {
            "trainwright.key": node.key,
            "trainwright.reason": reason[:4000],
            "trainwright.overrides": " ".join(self.project.overrides)[:4000],
            **{f"trainwright.input.{r.step}": r.key for r in inputs},
            **{f"trainwright.input_run.{r.step}": r.run_id for r in inputs if r.run_id},
        }
        return RunLog(self.project.name, str(self.day), node.name, tags, node.identity)

    def _require_same_start(self, node: Node) -> None:
        if expected := node.identity["options"].get(starting_point.OPTION):
            location = Path(getattr(self.project.options, starting_point.OPTION))
            if starting_point.digest_of(location) != expected:
                raise InputError(f"{location} has changed since the run began; run again")

    def _job(self, node: Node, claim: Claim) -> Job:
        folders = {name: self.store.folder(name, key) for name, key in node.inputs.items()}
        sources = {
            name: JobSource(
                manifest=folders.pop(name) / SNAPSHOT_FILES,
                entries=[
                    (entry.model_dump(mode="json"), self._snapshots.root(entry).resolve())
                    for _, entry in self._snapshots.entries(name)
                ],
            )
            for name in node.inputs
            if name in self.project.recipe.sources
        }
        return Job(
            recipe=self.project.recipe_reference,
            step=node.name,
            config=self.project.configs[node.name].model_dump(mode="json"),
            options=self.project.options.model_dump(mode="json"),
            seed=node.identity.get("seed"),
            runtime=self.project.runtime,
            inputs=folders,
            sources=sources,
            output=claim.folder,
            excluded=node.excluded,
        )
