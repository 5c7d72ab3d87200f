"""Projects as a component, for a Dagster project that `dg` manages."""

import os
from pathlib import Path

import dagster as dg
from pydantic import Field

from ml.engine.base.config import digest
from ml.engine.base.errors import ProjectError
from ml.engine.project.state import State, projects_in
from pipelines.orchestration.automation import DEAD_RUNS, dead_runs_sensor
from pipelines.orchestration.definitions import for_projects


class ProjectComponent(dg.Component, dg.Model, dg.Resolvable):
    """The assets, jobs, schedules and sensors of Trainwright projects."""

    projects: list[str] | str = Field(
        description="Project files, or folders of them. Paths start from this defs.yaml.",
        examples=[["{{ context.project_root }}/configs"]],
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        files = []
        for name in [self.projects] if isinstance(self.projects, str) else self.projects:
            path = context.path / Path(name).expanduser()
            own = [file for file in projects_in([path]) if file.is_file() and file.stem != "defs"]
            if not own:
                raise ProjectError(
                    f"projects: {path} is no project file, and holds none. Paths start from "
                    "defs.yaml; {{ context.project_root }} is the folder of pyproject.toml"
                )
            files += own
        definitions = for_projects(files)
        # Dagster copies a component's sensors, so two components cannot share one.
        mark = digest([os.path.relpath(file, context.project_root) for file in files])[:6]
        sensors = [sensor for sensor in definitions.sensors or () if sensor.name != DEAD_RUNS]
        sensors.append(dead_runs_sensor(State.from_environment(), f"{DEAD_RUNS}_{mark}"))
        return dg.Definitions(
            assets=definitions.assets,
            jobs=definitions.jobs,
            schedules=definitions.schedules,
            sensors=sensors,
            resources=definitions.resources,
        )
