"""The `predictions` asset, in which the champion reads the inbox, and the sensor that starts it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import dagster as dg

from ml.engine.base.config import digest
from ml.engine.base.errors import ProjectError
from ml.engine.base.process import library_defaults
from ml.engine.project.project import Project, load_project
from ml.engine.project.schema import InboxSettings
from ml.engine.running.notices import Notifier
from ml.engine.serving.champion import champion_or_stand_in
from ml.engine.serving.inbox import Documents, Inbox
from ml.engine.serving.ledger import Entry
from pipelines.orchestration.failures import tags_of
from pipelines.orchestration.instance import UNFINISHED, clear_dead_runs
from pipelines.orchestration.names import (
    CHAMPION,
    PREDICTIONS,
    UNATTENDED_TAG,
    identifier,
    job_name,
    op_name,
)
from pipelines.orchestration.run import RESOURCE, Run

_CHECK = "confidence"
_WELL_BELOW = 0.1  # how far the mean confidence may fall below the test set's
_SETTLED = 5  # seconds without a change, after which a file counts as whole
_RETRY = 3600  # seconds, after a run that failed
_LISTED = 100  # inputs, in the table that Dagster shows


def predictions_asset(defined: Project) -> dg.AssetsDefinition:
    key = dg.AssetKey([defined.name, PREDICTIONS])

    @dg.multi_asset(
        name=op_name(defined, PREDICTIONS),
        specs=[
            dg.AssetSpec(
                key,
                deps=[[defined.name, CHAMPION]],
                description="The champion's results for the files in `predict.input`.",
                group_name=identifier(defined.name),
                skippable=True,
            )
        ],
        check_specs=[dg.AssetCheckSpec(_CHECK, asset=key)],
        can_subset=True,
        required_resource_keys={RESOURCE},
    )
    def predictions(context: dg.AssetExecutionContext) -> Iterator[Any]:
        run: Run = getattr(context.resources, RESOURCE)
        is_selected = key in context.selected_asset_keys
        with run.attempt(PREDICTIONS, defined, context.op_execution_context):
            project = load_project(defined.file, defined.state, run.overrides)
            champion = champion_or_stand_in(project)
            if champion is None or project.inbox is None:
                reason = "Nothing is read: that takes a champion, and `predict`."
                context.log.warning(reason)
                if is_selected:  # or a backfill that includes it would count as failed
                    idle = {"version": None, "inputs": 0, "reason": reason}
                    yield dg.MaterializeResult(asset_key=key, metadata=idle)
                return
            inbox = Inbox(project, champion)
            listener = run.listener(PREDICTIONS, context.log)
            documents = documents_for(champion.name, project.inbox, inbox.schema_file)
            entries = inbox.read(listener, documents) if is_selected else []
            expected = champion.test_scores().get("confidence")
        if is_selected:
            metadata = {"version": champion.version, "path": dg.MetadataValue.path(inbox.out)}
            yield dg.MaterializeResult(asset_key=key, metadata=metadata | _summary(entries))
        if context.selected_asset_check_keys:
            yield _check(key, inbox.recent_confidence(len(entries)), expected)

    return predictions


def documents_for(name: str, settings: InboxSettings, schema_file: Path | None) -> Documents:
    """A table model reads PDFs and whole pages as `extract` does."""
    from ml.tables.files.combined import ROWS, combine, combined_formats
    from ml.tables.files.documents import NUMBERING, extract_files, is_document
    from ml.tables.model import TableModel
    from ml.tables.schema import load_schema

    schema = load_schema(schema_file) if schema_file else None
    kinds = combined_formats(settings.formats) if schema else []
    choices: dict[str, Any] = {"schema": schema, "title": settings.title, "area": settings.area}

    def is_one(model: Any, file: Path) -> bool:
        if isinstance(model, TableModel):
            return bool(settings.choices) or is_document(model, file)
        if settings.choices:
            raise ProjectError("predict: `title`, `area` and `schema` are for table models")
        return False

    def combine_all(results: Mapping[str, Path], folder: Path) -> list[Path]:
        assert schema and schema_file
        shares = {n: f for n, f in results.items() if f.suffix == f".{ROWS}" and f.is_file()}
        files = [folder / f"{schema_file.stem}.{kind}" for kind in kinds]
        for file in files:
            combine(schema, ((source, own.read_bytes()) for source, own in shares.items()), file)
        return files

    return Documents(
        is_one,
        lambda model: partial(extract_files, model, name=name, ask=lambda _: None, **choices),
        NUMBERING,
        combine_all if schema else None,
    )


def predict_job(project: Project) -> Any:
    return dg.define_asset_job(
        job_name(project, "predict"),
        dg.AssetSelection.assets([project.name, PREDICTIONS]),
        description="Has the champion read what is new in the inbox.",
        run_tags=tags_of(project),
        executor_def=dg.in_process_executor,
    )


def inbox_sensor(defined: Project) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{identifier(defined.name)}_inbox",
        job_name=job_name(defined, "predict"),
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Starts `predictions` when files arrive, and when the champion changes.",
    )
    def arrivals(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        with Notifier.of(defined).reporting("the inbox cannot be read"), library_defaults():
            project = load_project(defined.file, defined.state)
            champion = champion_or_stand_in(project)
            if champion is None or project.inbox is None:
                return dg.SkipReason("There is no champion yet, or no `predict`.")
            waiting = Inbox(project, champion).waiting()
        if not waiting:
            context.update_cursor("idle")
            return dg.SkipReason("The champion has read every file.")
        if all(0 <= arrival.age < _SETTLED for arrival in waiting):
            return dg.SkipReason("Files are still arriving.")
        clear_dead_runs(context.instance, project.state.home)
        own = dg.RunsFilter(job_name=job_name(defined, "predict"), statuses=UNFINISHED)
        if context.instance.get_runs(own, limit=1):
            return dg.SkipReason("The last run is still reading.")
        work = digest([[(each.name, each.attempt) for each in waiting], time.time() // _RETRY])
        if work == context.cursor:
            return dg.SkipReason("The last run left these files. It is tried again each hour.")
        context.update_cursor(work)
        return dg.RunRequest(tags={UNATTENDED_TAG: "true"})

    return arrivals


def _summary(entries: Sequence[Entry]) -> dict[str, Any]:
    """Dagster plots every number in here over time."""
    written = [entry for entry in entries if entry.status == "written"]
    summary: dict[str, Any] = {
        "inputs": len(written),
        "failed": sum(entry.status == "failed" for entry in entries),
        "kept": sum(entry.status == "kept" for entry in entries),
    }
    if confidences := [entry.confidence for entry in written if entry.confidence is not None]:
        summary["confidence"] = fmean(confidences)
    if written:
        summary["warned_share"] = fmean(bool(entry.warnings) for entry in written)
    rows = [
        {
            "input": entry.input,
            "status": entry.status,
            "version": str(entry.version or ""),
            "confidence": entry.confidence,
            "note": entry.error or "; ".join(entry.warnings),
        }
        for entry in sorted(entries, key=lambda entry: entry.confidence or 0)[:_LISTED]
    ]
    if rows:
        summary["least sure first"] = dg.MetadataValue.table(list(map(dg.TableRecord, rows)))
    return summary


def _check(
    key: dg.AssetKey, recent: tuple[float, int] | None, expected: float | None
) -> dg.AssetCheckResult:
    passed = True
    if recent is None:
        message = "this model has given no confidence"
    else:
        mean, count = recent
        message = f"the mean confidence of the last {count:,} inputs is {mean:.3f}"
        if expected is None:
            message += "; the model's `evaluate` gave none to hold against that"
        else:
            passed = mean >= expected - _WELL_BELOW
            message += f", against {expected:.3f} on the test set"
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=_CHECK,
        passed=passed,
        description=message if passed else f"{message}. These files may be of a new kind",
        severity=dg.AssetCheckSeverity.WARN,
    )
