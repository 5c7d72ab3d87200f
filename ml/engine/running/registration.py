"""The `register` step: a finished model becomes a version in MLflow, once."""

from __future__ import annotations

from dataclasses import replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ml.engine.base.errors import Failure
from ml.engine.base.file_names import SAMPLE_SCORES, TESTED_ON
from ml.engine.base.journal import Listener, Warn
from ml.engine.base.process import transferring_a_model
from ml.engine.planning.plan import Outcome, Plan
from ml.engine.project.project import Project
from ml.engine.recipe.model_folder import code_of
from ml.engine.running.lineage import name_of_test_set
from ml.engine.running.model_card import log_description
from ml.engine.running.versions import Versions, registry_lock
from ml.engine.serving.packaging import as_pyfunc
from ml.engine.store.store import StepRecord
from ml.engine.tracking.client import accepted_names, brief
from ml.engine.tracking.outbox import deliver_overdue
from ml.engine.tracking.registry import (
    CODE,
    COMMIT,
    DATA_UNTIL,
    DIRTY,
    EVALUATE_KEY,
    EXPERIMENT,
    MODEL_KEY,
    NEWEST_DATA,
    PASSING_DATA,
    STARTED_FROM,
    TEST_SET,
    UNDATED,
    registered_model,
)

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

_SAMPLE_LISTS = (TESTED_ON, SAMPLE_SCORES)


def find_version(project: Project, model_key: str) -> ModelVersion | None:
    known = Versions.read(project.name, project.state).all.values()
    return next((version for version in known if version.tags[MODEL_KEY] == model_key), None)


def registration(project: Project, model_key: str, number: int | None) -> Outcome:
    path = project.state.store.place("model", model_key)
    if number is None:
        return Outcome("missing", model_key, path, "the registry has no version of this model")
    reason = f"this model is already version {number} of {project.name}"
    return Outcome("cached", model_key, path, reason, {"version": number})


def whole_plan(project: Project, day: date) -> Plan:
    return Plan(replace(project, code=project.code.as_on_disk()), day, project.names())


def outcomes_with_registration(plan: Plan) -> dict[str, Outcome]:
    project, outcomes = plan.project, plan.outcomes()
    if not project.makes_a_model:
        return outcomes
    key = outcomes["model"].key

    def numbers() -> dict[str, int]:
        known = Versions.read(project.name, project.state).all
        return {version.tags[MODEL_KEY]: number for number, version in reversed(known.items())}

    number = project.state.tracker.remembered(f"versions of {project.name}", numbers).get(key)
    return {**outcomes, "register": registration(project, key, number)}


def register(plan: Plan, model: StepRecord, evaluation: StepRecord, listener: Listener) -> Outcome:
    """Makes sure that the model has a version. Sets no alias."""
    project = plan.project
    # From the snapshots, since a date folder may have been renamed after the model was stored.
    newest = max(
        (s.newest for n, s in plan.snapshots.items() if n in project.names("model")), default=""
    )
    tags = {
        MODEL_KEY: model.key,
        EVALUATE_KEY: evaluation.key,
        TEST_SET: name_of_test_set(evaluation),
        NEWEST_DATA: newest or UNDATED,
        EXPERIMENT: str(project.is_experiment).lower(),
    }
    if any(entry.window or entry.sql for entry in project.entries):
        tags[PASSING_DATA] = "true"
    if plan.start and plan.start.version:
        tags[STARTED_FROM] = str(plan.start.version)
    is_dated = any(e.sql for e in project.entries) or any(s.dated for s in project.steps.values())
    until = max(str(plan.day) * is_dated, plan.start.until if plan.start else "")
    if until > newest:
        tags[DATA_UNTIL] = until
    if project.metric in evaluation.metrics:
        metric_tag = accepted_names([project.metric])[project.metric]
        tags[metric_tag] = f"{evaluation.metrics[project.metric]:.6g}"
    if project.state.store.url and project.state.tracker.is_embedded:
        problem = (
            "the store is in a bucket, but the versions and the champion are only in this home"
        )
        listener(Warn(f"{problem}. Set MLFLOW_TRACKING_URI to a server or a shared database"))
    with registry_lock(project.name, project.state), project.state.tracker.connected() as client:
        known = find_version(project, model.key)
        deliver_overdue(project.state.tracker, listener)
        version = known or _create_version(plan, model, evaluation, tags)
        # An experiment becomes a candidate once the project file itself asks for it.
        for name, value in tags.items():
            if version.tags.get(name) != value and not project.is_experiment:
                client.set_model_version_tag(project.name, version.version, name, value)
        run = None
        if project.state.tracker.has_run(str(version.run_id)):
            run = client.get_run(str(version.run_id)).info.experiment_id, str(version.run_id)
    outcome = replace(registration(project, model.key, int(version.version)), run=run)
    reason = f"registered as version {version.version} of {project.name}"
    return outcome if known else replace(outcome, status="built", reason=reason)


def _code_tags(model: Path) -> dict[str, str]:
    code = code_of(model)
    if code is None:
        return {}
    commit = code.contents.git
    in_git = {COMMIT: commit.id, DIRTY: str(commit.dirty).lower()} if commit else {}
    return {CODE: code.digest, **in_git}


def _create_version(
    plan: Plan, model: StepRecord, evaluation: StepRecord, tags: dict[str, str]
) -> ModelVersion:
    from mlflow.entities import Metric

    project = plan.project
    tracker, store = project.state.tracker, project.state.store
    client = tracker.client
    tags = tags | _code_tags(store.folder("model", model.key))
    lineage = {f"trainwright.input_run.{r.step}": r.run_id for r in (model, evaluation) if r.run_id}
    _, run_id = tracker.start_run(project.name, str(plan.day), "register", tags | lineage)
    names = accepted_names(evaluation.metrics)
    client.log_batch(run_id, [Metric(names[k], v, 0, 0) for k, v in evaluation.metrics.items()])
    try:
        card = store.patiently(lambda: log_description(client, run_id, plan, evaluation, tags))
        with TemporaryDirectory() as folder, transferring_a_model():
            # A gate with another store has to know which samples it was tested on.
            lists = (store.folder("evaluate", evaluation.key) / name for name in _SAMPLE_LISTS)
            if tested := next(filter(Path.exists, lists), None):
                store.patiently(lambda: client.log_artifact(run_id, str(tested)))
            stored = store.folder("model", model.key)
            packed = str(as_pyfunc(stored, project, Path(folder)))
            store.patiently(lambda: client.log_artifacts(run_id, packed, "model"))
    except Exception as error:
        client.set_terminated(run_id, "FAILED")
        if isinstance(error, OSError):
            raise Failure(f"the model cannot be saved for MLflow: {brief(error)}") from None
        raise
    if not registered_model(client, project.name):
        client.create_registered_model(project.name, {"trainwright.recipe": project.recipe.name})
    source = f"{client.get_run(run_id).info.artifact_uri}/model"
    version = client.create_model_version(project.name, source, run_id, tags, description=card)
    client.set_terminated(run_id)
    return version
