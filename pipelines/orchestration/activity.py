"""What Dagster says of a project, for `status`: its last runs, and its next tick."""

import time
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import dagster as dg

from ml.engine.project.schema import Schedule
from ml.engine.project.state import State
from pipelines.orchestration.failures import cause_of
from pipelines.orchestration.instance import clear_dead_runs, open_instance
from pipelines.orchestration.names import (
    PARTITION_TAG,
    PROJECT_TAG,
    PROMOTE_TAG,
    VERSION_TAG,
    identifier,
)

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
        # Training is asked for by name, so that a busy inbox cannot push it off the screen.
        jobs = (None, f"{identifier(name)}_train", f"{identifier(name)}_promote")
        filters = [dg.RunsFilter(job_name=job, tags={PROJECT_TAG: name}) for job in jobs]
        found = {r.storage_id: r for f in filters for r in instance.get_run_records(f, _RECENT)}
        newest = [found[number] for number in sorted(found, reverse=True)]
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
        "date": run.tags.get(PARTITION_TAG),
        "scheduled": PROMOTE_TAG in run.tags,
        "version": int(version) if version else None,
        "cause": cause_of(instance, run) if run.status == dg.DagsterRunStatus.FAILURE else None,
    }


def _next_tick(schedule: Schedule) -> str | None:
    if schedule.cron is None:
        return None
    now = datetime.now(ZoneInfo(schedule.timezone))
    ticks = dg.TimeWindowPartitionsDefinition(
        now,
        "%Y-%m-%dT%H:%M%z",
        timezone=schedule.timezone,
        cron_schedule=schedule.cron,
        end_offset=1,
    )
    return datetime.fromisoformat(ticks.get_partition_keys(now)[0]).isoformat()
