"""The `register` step: a finished model becomes a version in MLflow, once."""

from __future__ import annotations

import json
import shutil
import warnings
from dataclasses import replace
from datetime import date
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from filelock import FileLock

from ml.engine import tracking
from ml.engine.planning.plan import Outcome, Plan
from ml.engine.project.project import Project
from ml.engine.recipe.recipe import Recipe
from ml.engine.store.store import StepRecord
from ml.engine.tracking.client import accepted_name
from ml.engine.tracking.outbox import deliver_overdue
from ml.engine.tracking.registry import (
    EVALUATE_KEY,
    EXPERIMENT,
    MODEL_KEY,
    NEWEST_DATA,
    versions,
)

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion


def registry_lock(project: Project) -> FileLock:
    """MLflow has no compare-and-set, for versions or for aliases."""
    file = project.state.store.note(project.name, "registry.lock")
    file.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(file)


def find_version(project: Project, model_key: str) -> ModelVersion | None:
    if project.state.tracker.is_unused:
        return None
    with project.state.tracker.connected() as client:
        known = versions(client, project.name).values()
    return next((version for version in known if version.tags[MODEL_KEY] == model_key), None)


def registration(project: Project, model_key: str, version: ModelVersion | None) -> Outcome:
    path = project.state.store.folder("model", model_key)
    if version is None:
        return Outcome("missing", model_key, path, "the registry has no version of this model")
    reason = f"this model is already version {version.version} of {project.name}"
    return Outcome("cached", model_key, path, reason, {"version": int(version.version)})


def outcomes_with_registration(project: Project, day: date) -> dict[str, Outcome]:
    outcomes = Plan(project, day, project.names()).outcomes()
    key = outcomes["model"].key
    return {**outcomes, "register": registration(project, key, find_version(project, key))}


def register(project: Project, day: date, model: StepRecord, evaluation: StepRecord) -> Outcome:
    """Makes sure that the model has a version. Sets no alias."""
    tags = {
        MODEL_KEY: model.key,
        EVALUATE_KEY: evaluation.key,
        NEWEST_DATA: model.newest or "undated",
        EXPERIMENT: str(project.is_experiment).lower(),
    }
    if project.metric in evaluation.metrics:
        tags[project.metric] = f"{evaluation.metrics[project.metric]:.6g}"
    with registry_lock(project), project.state.tracker.connected() as client:
        deliver_overdue(project.state.tracker)
        known = find_version(project, model.key)
        version = known or _create_version(project, day, model, evaluation, tags)
        # An experiment becomes a candidate once the project file itself asks for it.
        for name, value in tags.items():
            if version.tags.get(name) != value and not project.is_experiment:
                client.set_model_version_tag(project.name, version.version, name, value)
        run = client.get_run(str(version.run_id)).info
    outcome = replace(
        registration(project, model.key, version), run=(run.experiment_id, run.run_id)
    )
    reason = f"registered as version {version.version} of {project.name}"
    return outcome if known else replace(outcome, status="built", reason=reason)


def _create_version(
    project: Project, day: date, model: StepRecord, evaluation: StepRecord, tags: dict[str, str]
) -> ModelVersion:
    from mlflow.entities import Metric

    tracker = project.state.tracker
    client = tracker.client
    lineage = {f"trainwright.input_run.{r.step}": r.run_id for r in (model, evaluation) if r.run_id}
    _, run_id = tracker.start_run(project.name, str(day), "register", tags | lineage)
    scores = [Metric(accepted_name(k), v, 0, 0) for k, v in evaluation.metrics.items()]
    client.log_batch(run_id, scores)
    with TemporaryDirectory() as folder:
        _save_pyfunc(project.state.store.folder("model", model.key), Path(folder), project.recipe)
        client.log_artifacts(run_id, f"{folder}/pyfunc", "model")
    if not client.search_registered_models(f"name = '{project.name}'"):
        client.create_registered_model(project.name, {"trainwright.recipe": project.recipe.name})
    source = f"{client.get_run(run_id).info.artifact_uri}/model"
    about = " ".join([f"Trained for {day}.", *(f"--set {item}" for item in project.overrides)])
    version = client.create_model_version(project.name, source, run_id, tags, description=about)
    client.set_terminated(run_id)
    return version


def _save_pyfunc(model: Path, workspace: Path, recipe: Recipe) -> None:
    import mlflow.pyfunc

    shutil.copytree(model, workspace / "model")  # MLflow names an artifact after its folder
    with warnings.catch_warnings(action="ignore"):
        mlflow.pyfunc.save_model(
            str(workspace / "pyfunc"),
            python_model=str(Path(tracking.__file__).with_name("pyfunc.py")),
            artifacts={"model": str(workspace / "model")},
            pip_requirements=[_own_requirement(), *recipe.requirements],
        )


def _own_requirement() -> str:
    """Where this installation came from, since the name alone is on no package index."""
    package = distribution("trainwright")
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    if "vcs_info" in origin:
        vcs = origin["vcs_info"]
        return f"trainwright @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"trainwright @ {origin['url']}" if origin else f"trainwright=={package.version}"
