"""Dagster definitions for project files. One broken file does not keep the others from loading."""

import re
from collections.abc import Sequence

import dagster as dg

from ml.engine.base.errors import ProjectError, explain
from ml.engine.base.process import set_library_defaults
from ml.engine.planning.plan import Plan
from ml.engine.project.project import Project, load_project
from ml.engine.project.state import State, project_files
from pipelines.orchestration import automation
from pipelines.orchestration.assets import assets_of
from pipelines.orchestration.cron import require_valid_schedule
from pipelines.orchestration.jobs import promote_job, train_job
from pipelines.orchestration.names import identifier
from pipelines.orchestration.run import RESOURCE, Observer, run_resource


def load_definitions() -> dg.Definitions:
    set_library_defaults()
    state = State.from_environment()
    projects: dict[str, Project] = {}
    broken: dict[str, list[str]] = {}
    for file in project_files():
        try:
            project = load_project(file, state)
            if rival := projects.get(identifier(project.name)):
                raise project.document.error(["name"], f"{rival.file} has this name too")
            require_valid_schedule(project)
            dg.Definitions.validate_loadable(definitions_of([project], state, Observer()))
            projects[identifier(project.name)] = project
        except Exception as error:
            message = str(error) if isinstance(error, ProjectError) else f"{file}: {explain(error)}"
            broken.setdefault(re.sub(r"\W", "_", file.stem, flags=re.ASCII), []).append(message)
    errors = [_error_asset(name, "\n\n".join(messages)) for name, messages in broken.items()]
    return dg.Definitions.merge(
        definitions_of(list(projects.values()), state, Observer()), dg.Definitions(assets=errors)
    )


def definitions_of(
    projects: Sequence[Project], state: State, observer: Observer, *plans: Plan
) -> dg.Definitions:
    resource = run_resource(state, observer, *plans)
    assets, jobs, schedules = [], [], []
    sensors = [automation.dead_runs_sensor(state.home)]
    for project in projects:
        assets += assets_of(project)
        promote = promote_job(project)
        jobs += [train_job(project), promote]
        if project.schedule.cron:
            schedules.append(automation.schedule_of(project))
        if project.schedule.quiet_minutes:
            sensors.append(automation.files_sensor(project))
        if project.schedule.cron or project.schedule.quiet_minutes:
            sensors.append(automation.promotion_sensor(project, promote))
    return dg.Definitions(
        assets=assets,
        jobs=jobs,
        schedules=schedules,
        sensors=sensors,
        resources={RESOURCE: resource, "io_manager": dg.mem_io_manager},
        # The engine gives training a process of its own; one more for each step would cost seconds.
        executor=dg.in_process_executor,
    )


def _error_asset(name: str, message: str) -> dg.AssetsDefinition:
    @dg.asset(key=[name, "project_file_error"], group_name=f"{name}_broken", description=message)
    def error() -> None:
        raise dg.Failure(message, allow_retries=False)

    return error
