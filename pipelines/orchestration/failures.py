"""Failed runs: their cause, and telling `notify` of each.

A killed run cannot speak for itself. So a run is tagged with who wants to know, and whichever
command or sensor next finds it failed sends the message.
"""

import json
import os
from datetime import UTC, datetime

import dagster as dg

from ml.engine.base.files import read_note, write_json
from ml.engine.project.project import Project
from ml.engine.project.schema import Notice
from ml.engine.project.state import State
from ml.engine.running.notices import Notifier
from pipelines.orchestration.names import PROJECT_TAG, SWEEP_TAG, is_unattended

URL_VARIABLE = "TRAINWRIGHT_DAGSTER_URL"
_PORT_FILE = "dagster_port.json"
_ADDRESSES = ".dagster/trainwright_notify"  # the UI hides tags with this prefix
_WATCHED = ".dagster/trainwright_watched"
_FAILURES = {dg.DagsterEventType.STEP_FAILURE, dg.DagsterEventType.RUN_FAILURE}


def tags_of(project: Project) -> dict[str, str]:
    """For each of its runs. They name variables, and hold no URL."""
    tags = {PROJECT_TAG: project.name}
    if addresses := [each.model_dump() for each in project.notify if "failed" in each.events]:
        tags |= {_ADDRESSES: json.dumps(addresses), _WATCHED: "true"}
    return tags


def remember_ui_port(state: State, port: int) -> None:
    write_json(state.home / _PORT_FILE, port)


def run_links(state: State, run_id: str) -> dict[str, str | None]:
    port = read_note(state.home / _PORT_FILE, 3000)
    base = os.environ.get(URL_VARIABLE) or f"http://127.0.0.1:{port}"
    return {"Run": f"{base.rstrip('/')}/runs/{run_id}"}


def cause_of(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    """The first failure's own words, with its step."""
    records = instance.get_records_for_run(run.run_id, of_type=_FAILURES, limit=1).records
    event = records[0].event_log_entry.dagster_event if records else None
    if event is None:
        return "it failed"
    error = getattr(event.event_specific_data, "error", None)
    step = f"{event.step_key.rpartition('__')[2]}: " if event.step_key else ""
    if error is None:
        return f"{step}{event.message}"
    if "Interrupted" in (error.cls_name or ""):
        return f"{step}it was stopped, by Ctrl-C or a signal"
    if error.cls_name != "Failure" and error.cause:
        error = error.cause
    return step + error.message.strip().removeprefix("dagster._core.definitions.events.Failure: ")


def announce_failures(instance: dg.DagsterInstance, state: State) -> None:
    for run in instance.get_runs(dg.RunsFilter(tags={_WATCHED: "true"})):
        if not run.is_finished:
            continue
        if run.status == dg.DagsterRunStatus.FAILURE and SWEEP_TAG not in run.tags:
            addresses = [Notice(**each) for each in json.loads(run.tags[_ADDRESSES])]
            notifier = Notifier(run.tags[PROJECT_TAG], addresses, state)
            cause = cause_of(instance, run)
            notifier.failed(_occasion(instance, run, cause), cause, run_links(state, run.run_id))
        instance.add_run_tags(run.run_id, {_WATCHED: "done"})


def _occasion(instance: dg.DagsterInstance, run: dg.DagsterRun, cause: str) -> object:
    """Bad data fails every tick. That is news once a day, or after a run that worked."""
    if not is_unattended(run.tags):
        return run.run_id
    worked = dg.RunsFilter(job_name=run.job_name, statuses=[dg.DagsterRunStatus.SUCCESS])
    last_success = [earlier.run_id for earlier in instance.get_runs(worked, limit=1)]
    return [str(datetime.now(UTC).date()), run.job_name, last_success, cause.splitlines()[0]]
