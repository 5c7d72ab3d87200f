"""Dagster definitions for project files. One broken file does not keep the others from loading."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import dagster as dg

from ml.engine.base.errors import ProjectError, explain
from ml.engine.base.process import library_defaults
from ml.engine.planning.plan import Plan
from ml.engine.project.project import Project, load_project
from ml.engine.project.state import State, project_files, projects_in
from pipelines.orchestration import automation
from pipelines.orchestration.assets import assets_of, train_job
from pipelines.orchestration.champion import champion_asset, champion_jobs, champion_sensor
from pipelines.orchestration.cron import require_valid_schedule
from pipelines.orchestration.names import identifier
from pipelines.orchestration.predictions import inbox_sensor, predict_job, predictions_asset
from pipelines.orchestration.run import RESOURCE, Observer, run_resource

_COMMON: dict[Path, dg.Definitions] = {}
"""By home. Dagster merges two resources or sensors of one name only if they are one object."""


def load_definitions() -> dg.Definitions:
    return for_projects(project_files())


def for_projects(files: Iterable[str | Path] | str | Path) -> dg.Definitions:
    """The assets, jobs, schedules and sensors of these project files, or of all in these folders.

    They set no I/O manager and no executor, so `Definitions.merge` can join them to any others.
    """
    named = [files] if isinstance(files, str | Path) else files
    state = State.from_environment()
    if state.home not in _COMMON:
        _COMMON[state.home] = _common(state, Observer())
    common = _COMMON[state.home]
    projects: dict[str, Project] = {}
    loaded = []
    broken: dict[str, list[str]] = {}
    for file in projects_in(map(Path, named)):
        try:
            with library_defaults():
                project = load_project(file, state)
            if rival := projects.get(identifier(project.name)):
                raise project.document.error(["name"], f"{rival.file} has this name too")
            require_valid_schedule(project)
            own = _of_project(project)
            dg.Definitions.validate_loadable(dg.Definitions.merge(common, own))
            projects[identifier(project.name)] = project
            loaded.append(own)
        except Exception as error:
            message = str(error) if isinstance(error, ProjectError) else f"{file}: {explain(error)}"
            broken.setdefault(re.sub(r"\W", "_", file.stem, flags=re.ASCII), []).append(message)
    errors = [_error_asset(name, "\n\n".join(messages)) for name, messages in broken.items()]
    return dg.Definitions.merge(common, *loaded, dg.Definitions(assets=errors))


def definitions_of(
    projects: Sequence[Project], state: State, observer: Observer, *plans: Plan
) -> dg.Definitions:
    """For a command of ours, which follows the run and may have planned it."""
    return dg.Definitions.merge(_common(state, observer, *plans), *map(_of_project, projects))


def _common(state: State, observer: Observer, *plans: Plan) -> dg.Definitions:
    return dg.Definitions(
        sensors=[automation.dead_runs_sensor(state)],
        resources={RESOURCE: run_resource(state, observer, *plans)},
    )


def _of_project(project: Project) -> dg.Definitions:
    assets, jobs = assets_of(project), [train_job(project)]
    schedules, sensors = [], []
    if project.makes_a_model:
        assets.append(champion_asset(project))
        promote, *by_hand = champion_jobs(project)
        jobs += [promote, *by_hand]
        sensors.append(champion_sensor(project))
        if project.schedule.cron or project.schedule.quiet_minutes:
            sensors.append(automation.promotion_sensor(project, promote))
    if project.inbox:
        assets.append(predictions_asset(project))
        jobs.append(predict_job(project))
        sensors.append(inbox_sensor(project))
    if project.schedule.cron:
        schedules.append(automation.schedule_of(project))
    if project.schedule.quiet_minutes:
        sensors.append(automation.files_sensor(project))
    return dg.Definitions(assets=assets, jobs=jobs, schedules=schedules, sensors=sensors)


def _error_asset(name: str, message: str) -> dg.AssetsDefinition:
    @dg.asset(key=[name, "project_file_error"], group_name=f"{name}_broken", description=message)
    def error() -> None:
        raise dg.Failure(message, allow_retries=False)

    return error
