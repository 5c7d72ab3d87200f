"""Retraining by itself: on a schedule or on new files, followed by the promotion gate."""

import json
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

import dagster as dg

from ml.engine.base.config import digest
from ml.engine.base.errors import Unavailable
from ml.engine.base.process import library_defaults
from ml.engine.planning.snapshot import Snapshots
from ml.engine.project.project import Project, load_project
from ml.engine.project.state import State
from ml.engine.recipe.source import arrival
from ml.engine.running.notices import Notifier
from ml.engine.running.promotion import is_judged
from ml.engine.running.registration import outcomes_with_registration, whole_plan
from pipelines.orchestration.champion import version_config
from pipelines.orchestration.failures import announce_failures
from pipelines.orchestration.instance import UNFINISHED, clear_dead_runs
from pipelines.orchestration.names import PROMOTE_TAG, VERSION_TAG, identifier, job_name
from pipelines.orchestration.run import RESOURCE

DEAD_RUNS = "clear_dead_runs"
_NO_RUN = "retraining could not start"
_RUNNING = dg.DefaultSensorStatus.RUNNING


def schedule_of(defined: Project) -> dg.ScheduleDefinition:
    assert defined.schedule.cron

    @dg.schedule(
        defined.schedule.cron,
        name=f"{identifier(defined.name)}_schedule",
        job_name=job_name(defined, "train"),
        execution_timezone=defined.schedule.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Retrains if the data or the settings have changed.",
    )
    def retrain(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        with Notifier.of(defined).reporting(_NO_RUN):
            project = load_project(defined.file, defined.state)
            day = context.scheduled_execution_time.date()
            return _too_early(defined, project, day) or _request(project, day, context.instance)

    return retrain


def files_sensor(defined: Project) -> dg.SensorDefinition:
    quiet_seconds = 60 * (defined.schedule.quiet_minutes or 0)

    @dg.sensor(
        name=f"{identifier(defined.name)}_new_files",
        job_name=job_name(defined, "train"),
        minimum_interval_seconds=max(5, min(60, int(quiet_seconds))),
        default_status=_RUNNING,
        description="Retrains once new files have stopped arriving.",
    )
    @Notifier.of(defined).reporting(_NO_RUN)
    def new_files(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        project = load_project(defined.file, defined.state)
        day = defined.today()
        seen = json.loads(context.cursor or "{}")
        if (files := _fingerprint(project, day)) != seen.get("files"):
            seen = {"files": files, "since": time.time()}
        if seen.get("handled"):
            result: dg.RunRequest | dg.SkipReason = dg.SkipReason("No file has changed.")
        elif (left := seen["since"] + quiet_seconds - time.time()) > 0:
            result = dg.SkipReason(f"Files may still be arriving; waiting {left:.0f} more seconds.")
        elif wait := _too_early(defined, project, day) or _busy(project, context.instance):
            result = wait
        else:
            # Once for each state of the files, so that bad data does not start a run every minute.
            result = _request(project, day, context.instance)
            seen["handled"] = True
        context.update_cursor(json.dumps(seen))
        return result

    return new_files


def promotion_sensor(project: Project, promote: Any) -> dg.SensorDefinition:
    @dg.run_status_sensor(
        dg.DagsterRunStatus.SUCCESS,
        name=f"{identifier(project.name)}_promotion",
        request_job=promote,
        minimum_interval_seconds=10,
        default_status=_RUNNING,
        description="Applies the gate after each run that the schedule or the sensor started.",
    )
    def after_training(context: dg.RunStatusSensorContext) -> dg.RunRequest | dg.SkipReason:
        run = context.dagster_run
        # A rerun from the UI inherits the tags, but may have been given overrides.
        overrides = _overrides(run)
        if run.tags.get(PROMOTE_TAG) != project.name or VERSION_TAG not in run.tags or overrides:
            return dg.SkipReason("That run was not this project's own retraining.")
        config = version_config(project, "promote", int(run.tags[VERSION_TAG]))
        return dg.RunRequest(run.run_id, config, {PROMOTE_TAG: project.name})

    return after_training


def dead_runs_sensor(state: State, name: str = DEAD_RUNS) -> dg.SensorDefinition:
    @dg.sensor(
        name=name,
        default_status=_RUNNING,
        description="Fails the runs whose process was killed, and tells `notify` of failures.",
    )
    def dead_runs(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        cleared = clear_dead_runs(context.instance, state.home)
        announce_failures(context.instance, state)
        return dg.SkipReason(f"Cleared {len(cleared)} dead runs.")

    return dead_runs


def _too_early(defined: Project, project: Project, day: date) -> dg.SkipReason | None:
    """Dagster has the partitions of the project file as it was when the definitions were loaded."""
    if day < project.start:
        return dg.SkipReason(f"The project starts on {project.start}.")
    if day < defined.start:
        return dg.SkipReason(
            "`start` has changed. Reload the definitions, so that today is a date."
        )
    return None


def _request(
    project: Project, day: date, instance: dg.DagsterInstance
) -> dg.RunRequest | dg.SkipReason:
    if busy := _busy(project, instance):
        return busy
    # Training needs no MLflow, and a run that we start waits for it afterwards.
    with suppress(Unavailable), library_defaults():
        if reason := _nothing_to_do(project, day, instance):
            return reason
    return dg.RunRequest(partition_key=str(day), tags={PROMOTE_TAG: project.name})


def _nothing_to_do(
    project: Project, day: date, instance: dg.DagsterInstance
) -> dg.SkipReason | None:
    if any(entry.sql for entry in project.entries):
        return None  # only the query can tell, and a tick has no time for it
    outcomes = outcomes_with_registration(whole_plan(project, day))
    if all(outcome.status == "cached" for outcome in outcomes.values()):
        if not project.makes_a_model:
            return dg.SkipReason("Nothing has changed: every step is in the store.")
        version = int(outcomes["register"].metrics["version"])
        if is_judged(project, version):
            return dg.SkipReason(
                f"Nothing has changed: version {version} has this data and these settings."
            )
        if _awaits_gate(project, version, instance):
            return dg.SkipReason("The last run's model is waiting for the gate.")
    return None


def _awaits_gate(project: Project, version: int, instance: dg.DagsterInstance) -> bool:
    """The gate follows a run by a moment. If it is long overdue, another run brings it on."""
    just_done = dg.RunsFilter(
        statuses=[dg.DagsterRunStatus.SUCCESS],
        tags={PROMOTE_TAG: project.name, VERSION_TAG: str(version)},
        updated_after=datetime.now(UTC) - timedelta(minutes=10),
    )
    return bool(instance.get_runs(just_done, limit=1))


def _busy(project: Project, instance: dg.DagsterInstance) -> dg.SkipReason | None:
    clear_dead_runs(instance, project.state.home)
    own = dg.RunsFilter(statuses=UNFINISHED, tags={PROMOTE_TAG: project.name})
    runs = instance.get_runs(own, limit=1)
    return dg.SkipReason(f"Run {runs[0].run_id[:8]} is still retraining.") if runs else None


def _overrides(run: dg.DagsterRun) -> list[str]:
    resources: Any = run.run_config.get("resources", {})
    return resources.get(RESOURCE, {}).get("config", {}).get("set", [])


def _fingerprint(project: Project, day: date) -> str:
    """Of names, sizes and times: a file that is still being copied need not be hashed."""
    snapshots = Snapshots(project)
    listings = []
    for source, entries in project.sources.items():
        for entry in entries:
            stamps = snapshots.listing(source, entry)
            listings.append({name: stamps[name] for name in stamps if arrival(name) <= str(day)})
    return digest(listings)
