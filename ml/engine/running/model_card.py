"""What MLflow shows of a version: its data, the settings of all its steps, and a short card."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import date
from typing import TYPE_CHECKING

from ml.engine.base.config import flatten, keyed_settings
from ml.engine.planning.plan import Plan
from ml.engine.planning.snapshot import Snapshot
from ml.engine.project.project import Project
from ml.engine.running.gate import command
from ml.engine.running.lineage import files_by_date, name_of_test_set
from ml.engine.store.store import StepRecord
from ml.engine.tracking.client import as_params
from ml.engine.tracking.registry import COMMIT, DIRTY, STARTED_FROM, UNDATED

if TYPE_CHECKING:
    from mlflow import MlflowClient

_LONGEST_CARD = 5000  # MLflow's limit for a description


def log_description(
    client: MlflowClient, run_id: str, plan: Plan, evaluation: StepRecord, tags: Mapping[str, str]
) -> str:
    """Logs all of it to the version's run, and returns the card."""
    project = plan.project
    snapshots = {n: s for n, s in plan.snapshots.items() if n in project.names("model")}
    _log_data(client, run_id, project, snapshots)
    _log_settings(client, run_id, project)
    card = _card(project, plan.day, snapshots, evaluation, tags)
    client.log_text(run_id, card, "model_card.md")
    return card[:_LONGEST_CARD]


def _log_data(
    client: MlflowClient, run_id: str, project: Project, snapshots: Mapping[str, Snapshot]
) -> None:
    from mlflow.entities import Dataset, DatasetInput, InputTag

    inputs = []
    for name, snapshot in snapshots.items():
        by_date = files_by_date(snapshot)
        places = [place for entry in project.sources[name] if (place := entry.path or entry.sql)]
        dataset = Dataset(
            name,
            snapshot.key,
            "local",
            json.dumps({"uri": ", ".join(places) or "built-in"}),
            profile=json.dumps({"files": sum(by_date.values()), "files_by_date": by_date}),
        )
        inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", "training")]))
    if inputs:
        client.log_inputs(run_id, inputs)


def _log_settings(client: MlflowClient, run_id: str, project: Project) -> None:
    settings = {
        "recipe": project.recipe.name,
        "seed": project.seed,
        "options": project.keyed_options,
        "sources": {name: list(map(keyed_settings, own)) for name, own in project.sources.items()},
        "steps": {name: keyed_settings(config) for name, config in project.configs.items()},
    }
    client.log_batch(run_id, params=as_params(flatten(settings)))
    client.log_dict(run_id, settings, "settings.json")


def _card(
    project: Project,
    day: date,
    snapshots: Mapping[str, Snapshot],
    evaluation: StepRecord,
    tags: Mapping[str, str],
) -> str:
    lines = [
        " ".join([f"Trained for {day}.", *(f"--set {item}" for item in project.overrides)]),
        "",
        f"- **Recipe:** {project.recipe.name}, with seed {project.seed}",
    ]
    if STARTED_FROM in tags:
        lines.append(f"- **Started from:** version {tags[STARTED_FROM]}")
    for name, snapshot in snapshots.items():
        lines.append(f"- **Data in `{name}`:** {describe_files(files_by_date(snapshot))}")
    scores = [name for name in project.recipe.metrics if name in evaluation.metrics]
    shown = ", ".join(f"{name} {evaluation.metrics[name]:.4f}" for name in scores)
    lines.append(f"- **Scores on test set `{name_of_test_set(evaluation)}`:** {shown or 'none'}")
    for name, check in evaluation.checks.items():
        if not check["passed"]:
            lines.append(f"- **Failed check `{name}`:** {check['message']}")
    code = f"Trainwright {evaluation.libraries.get('trainwright')}"
    if commit := tags.get(COMMIT):
        code += f", and commit {commit[:10]}"
        if tags[DIRTY] == "true":
            code += " with uncommitted changes"
    lines += [
        f"- **Code:** {code}",
        "",
        "Scores on another test set cannot be compared with these. "
        f"{command('compare', project.file, 'champion', 'latest')} scores two versions on one.",
    ]
    return "\n".join(lines)


def describe_files(by_date: Mapping[str, int]) -> str:
    total = sum(by_date.values())
    if not total:
        return "no files; built-in or made-up data only"
    files = f"{total:,} files" if total > 1 else "1 file"
    days = [day for day in by_date if day != UNDATED]
    if not days:
        return f"{files}, undated"
    return f"{files}, dated {days[0]}" + (f" to {days[-1]}" if len(days) > 1 else "")
