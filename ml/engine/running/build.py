"""Makes a source or a step exist: builds it, under the key in the run's plan, if need be."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ml.engine.base.errors import GivenUp, InputError, Interrupted
from ml.engine.base.file_names import (
    GIVE_UP,
    INIT_FROM,
    JOURNAL,
    MODEL_MANIFEST,
    SNAPSHOT_FILES,
    STEP_RECORD,
    WORK,
)
from ml.engine.base.files import read_note
from ml.engine.base.journal import (
    Attachment,
    CheckResult,
    Event,
    Info,
    Listener,
    Validated,
    Warn,
    following,
)
from ml.engine.launch.job import TODAYS_CODE, Job, JobSource
from ml.engine.launch.recipe_copies import Scoring, save_for_grafting, ways_to_score
from ml.engine.launch.supervisor import is_launched, launch
from ml.engine.planning import twins
from ml.engine.planning.history import NEVER_BUILT
from ml.engine.planning.keys import Node
from ml.engine.planning.plan import REUSED, Outcome, Plan
from ml.engine.planning.snapshot import Snapshots
from ml.engine.planning.warm_start import takes_start
from ml.engine.project import starting_point
from ml.engine.recipe.model_folder import code_of, inherit_seen
from ml.engine.recipe.references import resolve
from ml.engine.recipe.runtime import Runtime
from ml.engine.running.model_code import carry_code
from ml.engine.running.registration import register
from ml.engine.store.leases import Protect
from ml.engine.store.store import Claim, StepRecord
from ml.engine.tracking.client import LONGEST_TAG
from ml.engine.tracking.outbox import Outbox, RunLog


class Builder:
    def __init__(self, plan: Plan, listener: Listener, protect: Protect) -> None:
        self._plan, self._listener, self._protect = plan, listener, protect
        self.day = plan.day
        self._project = plan.project
        self._store = plan.project.state.store
        self._snapshots = Snapshots(plan.project)

    def build(self, name: str) -> Outcome:
        plan = self._plan
        self._protect(plan.addresses())
        if name == "register":
            needed = self._project.inputs_of(name)
            if not plan.nodes.keys() >= set(needed):
                raise self._missing(name)
            model, evaluation, *_ = [self._record(n, plan.nodes[n].key, name) for n in needed]
            return register(plan, model, evaluation, self._listener)
        node = self._node(name)
        if name in plan.snapshots:
            outcome = self._save_snapshot(node)
        else:
            if plan.start and takes_start(self._project.steps[name]):
                plan.start.keep(self._project)
            outcome = self.ensure(node, lambda: plan.history.reason(node))
            if self._project.steps[name].by_content:
                twins.offer_as_first(self._store, name, node.key)
                plan.work_out_keys()
        plan.history.remember(node, plan.day)
        for source in node.inputs.keys() & plan.snapshots.keys():
            self._snapshots.pin(plan.snapshots[source])
        return outcome

    def ensure(self, node: Node, why: Callable[[], str], way: Scoring | None = None) -> Outcome:
        """`way` is for `evaluate`, and is by default the best."""

        def on_wait() -> None:
            self._listener(Info("another run is building this; waiting for it"))

        self._protect([(node.name, node.key), *node.inputs.items()])
        with self._store.claim(node.name, node.key, on_wait) as claim:
            if claim.record:
                return Outcome.of("cached", claim.record, self._store.to_show(claim.record), REUSED)
            reason = why()
            self._listener(
                Info("building" if reason == NEVER_BUILT else f"building, because {reason}")
            )
            record = self._run(node, claim, reason, way)
        return Outcome.of("built", record, self._store.place(node.name, node.key), reason)

    def _save_snapshot(self, node: Node) -> Outcome:
        record, is_new = self._snapshots.save(self._plan.snapshots[node.name], self._plan.day)
        path = self._store.to_show(record)
        if is_new:
            return Outcome.of("built", record, path, self._plan.history.reason(node))
        return Outcome.of("cached", record, path, "these files are already listed in the store")

    def _node(self, name: str) -> Node:
        if name not in self._plan.nodes:
            raise self._missing(name)
        return self._plan.nodes[name]

    def _record(self, name: str, key: str, reader: str) -> StepRecord:
        if record := self._store.find(name, key):
            return record
        raise self._missing(reader)

    def _missing(self, reader: str) -> InputError:
        """Names all that `reader` still waits for, in the order of work."""
        project = self._project
        keys = {name: node.key for name, node in self._plan.nodes.items()}
        lacking = [
            f"{project.name}/{name}"
            for name in project.names(reader)[:-1]
            if not (name in keys and self._store.find(name, keys[name]))
        ]
        are, them = ("are", "them") if len(lacking) > 1 else ("is", "it")
        what = ", ".join(lacking) or f"an input of {reader}"
        return InputError(
            f"{what} {are} not in the store for {self._plan.day} with these settings; "
            f"materialize {them} first, or select "
            f'+key:"{project.name}/{reader}" to have it all done in one run'
        )

    def _run(self, node: Node, claim: Claim, reason: str, way: Scoring | None) -> StepRecord:
        project = self._project
        inputs = [self._record(name, key, node.name) for name, key in node.inputs.items()]
        checks: dict[str, dict[str, Any]] = {}
        attachments: set[str] = set()
        validation: dict[str, Any] = {}
        give_up = claim.folder / WORK / GIVE_UP
        give_up.unlink(missing_ok=True)

        def on_event(event: Event) -> None:
            if isinstance(event, CheckResult):
                checks[event.name] = {"passed": event.passed, "message": event.text}
            elif isinstance(event, Attachment):
                attachments.add(event.file)
            elif isinstance(event, Validated):
                validation.update(name=event.name, better=event.better, value=event.value)
                if self._plan.is_hopeless(node.name, event):
                    give_up.touch()
            self._listener(event)

        way = self._way(node, way)
        if way == "grafted" and project.code.imported:
            save_for_grafting(project.code.imported, claim.folder / TODAYS_CODE)
        started = time.monotonic()
        fresh_log = self._run_log(node, inputs, reason)
        outbox = Outbox(project.state.tracker, claim.folder, fresh_log, self._listener)
        with claim.safeguarded(), nullcontext() if project.runtime.debug else outbox.delivering():
            try:
                with following(claim.folder / WORK / JOURNAL, on_event):
                    metrics = launch(self._job(node, claim, way))
            except KeyboardInterrupt as stop:
                kind = GivenUp if give_up.exists() else Interrupted
                raise kind(str(stop) or "stopped") from None
            self._require_same_start(node)
            self._keep_own_file(claim.folder / STEP_RECORD)
            if node.name == "model":
                self._keep_own_file(claim.folder / MODEL_MANIFEST)
                self._describe_model(node, claim)
            record = claim.seal(
                node.identity,
                metrics=metrics,
                checks=checks,
                attachments=sorted(attachments),
                run_id=outbox.log.run_id,
                experiment_id=outbox.log.experiment_id,
                newest=max((record.newest for record in inputs), default=""),
                validation=validation or None,
                seconds=round(time.monotonic() - started, 1),
            )
            if project.steps[node.name].by_content:
                twins.note_contents(self._store, record, claim.folder)
            outbox.log.results = record.metrics
            outbox.log.attachments = record.attachments
        claim.publish()
        return record

    def _way(self, node: Node, way: Scoring | None) -> Scoring:
        """After an edit, a new process or a late import would get other code than the key holds."""
        code = self._project.code
        if node.name == "evaluate":
            model = self._store.folder("model", node.inputs["model"])
            way = way or ways_to_score(model, code.imported)[0]
            if way != "today":
                return way
            if code_of(model):
                now = code.on_disk()
                is_same = now and code.imported and now.digest == code.imported.digest
                return "today" if is_same else "own"
        if code.is_edited(node.name):
            raise InputError(f"the code of {node.name} has changed since the run began; run again")
        return "today"

    def _keep_own_file(self, file: Path) -> None:
        """A step may write a file under a name of ours, or merely copy ours from an input."""
        if file.is_file() and not {"format", "key", "files"} <= read_note(file, {}).keys():
            kept = file.rename(file.with_name(f"own_{file.name}"))
            self._listener(
                Warn(f"{file.name} is Trainwright's own name, so the step's is kept as {kept.name}")
            )

    def _describe_model(self, node: Node, claim: Claim) -> None:
        project = self._project
        steps = [project.steps[name] for name in project.names("model") if name in project.steps]
        start = starting_point.location_in(project.options)
        if start and start.is_dir() and any(INIT_FROM in s.options for s in steps):
            inherit_seen(claim.folder, start)
        carry_code(project, claim, node.key, self._listener)

    def _run_log(self, node: Node, inputs: list[StepRecord], reason: str) -> RunLog:
        tags = {
            "trainwright.key": node.key,
            "trainwright.reason": reason[:LONGEST_TAG],
            "trainwright.overrides": " ".join(self._project.overrides)[:LONGEST_TAG],
            **{f"trainwright.input.{r.step}": r.key for r in inputs},
            **{f"trainwright.input_run.{r.step}": r.run_id for r in inputs if r.run_id},
        }
        return RunLog(self._project.name, str(self._plan.day), node.name, tags, node.identity)

    def _require_same_start(self, node: Node) -> None:
        if expected := node.identity["options"].get(INIT_FROM):
            location = Path(getattr(self._project.options, INIT_FROM))
            if starting_point.digest_of(location, self._project.state) != expected:
                raise InputError(f"{location} has changed since the run began; run again")

    def _runtime_of(self, node: Node) -> Runtime:
        step, runtime = self._project.steps[node.name], self._project.runtime
        if step._on_all_nodes:
            return runtime.model_copy(update={"devices": 1, "accelerator": "cpu"})
        if step._is_idle:
            inputs = {name: self._store.folder(name, key) for name, key in node.inputs.items()}
            if resolve(step._is_idle)(self._project.configs[node.name], inputs):
                return Runtime(accelerator="cpu", isolate=False, debug=runtime.debug)
        return runtime

    def _job(self, node: Node, claim: Claim, scoring: Scoring) -> Job:
        folders = {name: self._store.place(name, key) for name, key in node.inputs.items()}
        for name, snapshot in self._plan.snapshots.items():
            if node.inputs.get(name) == snapshot.key:  # under the names that the files have now
                folders[name] = self._store.place(name, snapshot.listed_as)
        sources = {
            name: JobSource(
                manifest=folders.pop(name) / SNAPSHOT_FILES,
                entries=[
                    (entry.model_dump(mode="json"), self._snapshots.root(entry).resolve())
                    for _, entry in self._snapshots.entries(name)
                ],
            )
            for name in node.inputs
            if name in self._project.recipe.sources
        }
        step, runtime = self._project.steps[node.name], self._runtime_of(node)
        is_elsewhere = is_launched(step, runtime) and (runtime.prefix or runtime.launcher == "ray")
        job = Job(
            recipe=self._project.recipe_reference,
            step=node.name,
            config=self._project.configs[node.name].model_dump(mode="json"),
            options=self._project.options.model_dump(mode="json"),
            seed=node.identity.get("seed"),
            runtime=runtime,
            inputs=folders,
            sources=sources,
            output=claim.folder,
            excluded=node.excluded,
            title=f"{self._project.name}, {self._plan.day}",
            day=node.identity.get("date"),
            scoring=scoring,
            reads_only=step._reads_only,
            store=self._store.url if is_elsewhere else None,
        )
        if job.store is None:
            job.fetch(self._store, self._project.state.scanner)
        return job
