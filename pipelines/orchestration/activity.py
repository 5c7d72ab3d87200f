"""What Dagster says of a project, for `status`: its last runs, and its next tick."""

import time
from datetime import UTC, datetime
from typing import Any

import dagster as dg
from dagster._utils.schedules import get_next_cron_tick

from ml.engine.project.schema import Schedule
from ml.engine.project.state import State
from pipelines.orchestration.instance import clear_dead_runs, open_instance
from pipelines.orchestration.names import PROJECT_TAG, PROMOTE_TAG, VERSION_TAG, identifier
from pipelines.orchestration.reporting import cause_of

_RECENT = 6
_SILENCE = 120  # seconds, after which the daemon counts as gone
_STATUSES = {
    "SUCCESS": "succeeded",
    "FAILURE": "failed",
    "CANCELED": "cancelled",
    "STARTED": "running",
}


def activity_of(name: str, schedule: Schedule) -> dict[str, Any]:
    home = State.from_environment().home
    with open_instance(home) as instance:
        clear_dead_runs(instance, home)
        # Runs of release 0.1.0 are known only by their jobs.
        filters = [
            dg.RunsFilter(job_name=f"{identifier(name)}_{job}") for job in ("train", "promote")
        ]
        filters.append(dg.RunsFilter(tags={PROJECT_TAG: name}))
        found = {
            r.storage_id: r for each in filters for r in instance.get_run_records(each, _RECENT)
        }
        newest = [found[number] for number in sorted(found, reverse=True)]
        # A busy inbox must not push last night's training off the screen.
        reading = [r for r in newest if r.dagster_run.job_name.endswith("_predict")]
        records = [record for record in newest if record not in reading[1:]][:_RECENT]
        beats = instance.get_daemon_heartbeats().values()
        stopped = [
            each
            for each in instance.all_instigator_state()
            if each.instigator_name == f"{identifier(name)}_schedule" and not each.is_running
        ]
        return {
            "runs": [_describe(instance, name, record) for record in records],
            "next_tick": None if stopped else _next_tick(schedule),
            "daemon": any(time.time() - beat.timestamp < _SILENCE for beat in beats),
        }


def _describe(instance: dg.DagsterInstance, name: str, record: dg.RunRecord) -> dict[str, Any]:
    run = record.dagster_run
    is_own_job = run.job_name.startswith(f"{identifier(name)}_")
    started = record.create_timestamp.replace(tzinfo=UTC)
    version = run.tags.get(VERSION_TAG)
    return {
        "id": run.run_id,
        "job": run.job_name.rpartition("_")[2] if is_own_job else "materialize",
        "status": _STATUSES.get(run.status.name, run.status.name.lower()),
        "started": started.isoformat(timespec="seconds"),
        "date": run.tags.get("dagster/partition"),
        "scheduled": PROMOTE_TAG in run.tags,
        "version": int(version) if version else None,
        "cause": cause_of(instance, run) if run.status == dg.DagsterRunStatus.FAILURE else None,
    }


def _next_tick(schedule: Schedule) -> str | None:
    if schedule.cron is None:
        return None
    return get_next_cron_tick(schedule.cron, datetime.now(UTC), schedule.timezone).isoformat()
