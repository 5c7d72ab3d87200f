"""`trainwright status`."""

import signal
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from ml.engine.base.errors import Failure, ProjectError
from ml.engine.project.project import Project, load_project
from ml.engine.project.schema import Schedule
from ml.engine.project.state import State
from ml.engine.running.notices import Notifier
from ml.engine.running.overview import Overview
from pipelines.cli.console.status_screen import print_status
from pipelines.cli.console.terminal import print_json, stdout_reserved
from pipelines.orchestration.cron import require_valid_schedule, schedule_problem


def show_status(file: Path, as_json: bool) -> int:
    """Its exit status is 1 if MLflow could not be asked, since no champion is shown then."""
    with stdout_reserved():
        project = load_project(file, State.from_environment())
        # Importing Dagster and MLflow is most of the time, so they get a process each.
        with ProcessPoolExecutor(1, None, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as other:
            activity = other.submit(_activity, project.name, project.schedule)
            report, is_whole = _from_registry(project)
            if (answer := activity.result()) is None:
                require_valid_schedule(project)
            report |= answer or {}
    notifier = Notifier.of(project)
    for note in notifier.undelivered():
        report["problems"].append(f'the message "{note["title"]}" was lost: {note["problem"]}')
    if as_json:
        print_json(report)
    else:
        print_status(project, report, file)
    return int(not is_whole)


def _from_registry(project: Project) -> tuple[dict[str, Any], bool]:
    report: dict[str, Any] = {
        "project": project.name,
        "metric": project.metric,
        "champion": None,
        "challenger": None,
        "versions": [],
        "version_count": None,
        "new_data": None,
        "new_files": None,
        "next_run": None,
        "problems": [],
        "hold": None,
    }
    try:
        overview = Overview(project)
        report |= overview.models()
        report |= overview.waiting()
    except Failure as error:
        report["problems"].append(str(error))
        return report, isinstance(error, ProjectError)
    return report, True


def _activity(name: str, schedule: Schedule) -> dict[str, Any] | None:
    from pipelines.orchestration.activity import activity_of

    return None if schedule_problem(schedule) else activity_of(name, schedule)
