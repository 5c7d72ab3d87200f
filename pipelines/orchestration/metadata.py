"""What the Dagster UI shows for a finished step."""

import base64
from typing import Any

import dagster as dg

from ml.engine.planning.plan import Outcome, Plan
from ml.engine.project.project import Project
from ml.engine.running.gate import command
from ml.engine.running.lineage import name_of_test_set
from pipelines.orchestration.names import job_name

SNAPSHOT = "snapshot"
_LARGEST_PREVIEW = 300_000  # bytes; each run keeps its own copy in the event log


def metadata_of(name: str, outcome: Outcome, plan: Plan) -> dict[str, Any]:
    """Dagster plots every number in here over the dates."""
    metadata: dict[str, Any] = {"status": outcome.status, "reason": outcome.reason}
    for label, path in _pages(name, outcome, plan).items():
        if url := plan.project.state.tracker.page(path):
            metadata[label] = dg.MetadataValue.url(url)
    if name == "register":
        metadata["next"] = dg.MetadataValue.md(_how_to_promote(plan.project, outcome))
    if name in plan.snapshots:
        metadata[SNAPSHOT] = dg.MetadataValue.json(plan.snapshots[name].pointer)
    if name == "evaluate" and outcome.record:
        metadata["test set"] = name_of_test_set(outcome.record)
        metadata["comparable"] = "only with dates that have the same test set"
    if "rows" in outcome.metrics:
        metadata["dagster/row_count"] = int(outcome.metrics["rows"])
    if outcome.path and outcome.record:
        metadata["path"] = dg.MetadataValue.path(outcome.path)
    metadata |= {name: value for name, value in outcome.metrics.items() if name not in metadata}
    for file in outcome.attachments:
        label = file.relative_to(outcome.path or "").as_posix()
        if file.suffix == ".html":
            metadata[label] = dg.MetadataValue.path(file)
        elif file.suffix == ".md" and file.stat().st_size <= _LARGEST_PREVIEW:
            metadata[label] = dg.MetadataValue.md(file.read_text("utf-8"))
        elif file.suffix == ".png" and file.stat().st_size <= _LARGEST_PREVIEW:
            encoded = base64.b64encode(file.read_bytes()).decode()
            metadata[label] = dg.MetadataValue.md(f"![](data:image/png;base64,{encoded})")
    return metadata


def _how_to_promote(project: Project, registered: Outcome) -> str:
    lines = [
        "Registering does not make it the champion.",
        "To apply the gate, materialize `champion`,",
        f"launch the job `{job_name(project, 'promote')}`,",
        f"or run {command('promote', project.file)}.",
    ]
    if project.is_experiment:
        lines = [
            "This run had overrides, so it is an experiment,",
            "which `champion` and the gate leave alone.",
            "Put its settings into the project file and run again,",
            f"or promote it by hand with the job `{job_name(project, 'rollback')}`",
            f"or {command('promote', project.file, '--version', registered.metrics['version'])}.",
        ]
    return "\n\n".join(lines)  # Dagster cuts a long line off


def _pages(name: str, outcome: Outcome, plan: Plan) -> dict[str, str]:
    """In MLflow's UI, by what to call each link."""
    project = plan.project
    pages = {}
    if name == "register":
        pages["registered version"] = f"models/{project.name}/versions/{outcome.metrics['version']}"
    if outcome.run:
        pages["mlflow"] = _run_page(*outcome.run)
        for file in outcome.record.attachments if outcome.record else []:
            if file.endswith(".html"):
                pages[f"open {file}"] = f"{pages['mlflow']}/artifacts/{file}"
    if name in ("model", "evaluate"):
        for step in (project.steps.get(upstream) for upstream in project.names(name)):
            if step and step.trains:
                record = project.state.store.find(step.name, plan.nodes[step.name].key)
                if record and record.run_id and record.metrics.get("steps"):
                    run = _run_page(record.experiment_id, record.run_id)
                    pages[f"curves of {step.name}"] = f"{run}/model-metrics"
    return pages


def _run_page(experiment_id: str | None, run_id: str) -> str:
    return f"experiments/{experiment_id}/runs/{run_id}"
