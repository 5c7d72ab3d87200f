"""The model that is live for a project."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ml.engine.base.file_names import INIT_FROM
from ml.engine.project import starting_point
from ml.engine.project.project import Project
from ml.engine.project.state import State
from ml.engine.recipe.model_folder import shipped_models
from ml.engine.tracking.registry import CHAMPION, MODEL_KEY, aliases, fetch


@dataclass(frozen=True)
class Champion:
    project: str
    state: State
    version: int | str
    """Or the name of the shipped model that stands in."""
    key: str
    run_id: str | None = None

    @property
    def name(self) -> str:
        return (
            self.version
            if isinstance(self.version, str)
            else f"models:/{self.project}/{self.version}"
        )

    def fetch(self) -> Path:
        if isinstance(self.version, str):
            return shipped_models()[self.version]
        return fetch(self.name, self.state.tracker, self.state.store)

    def test_scores(self) -> dict[str, float]:
        tracker = self.state.tracker
        if self.run_id is None:
            return {}
        with tracker.connected() as client:
            return client.get_run(self.run_id).data.metrics if tracker.has_run(self.run_id) else {}


def find_champion(name: str, state: State) -> Champion | None:
    if state.tracker.is_unused:
        return None
    with state.tracker.connected() as client:
        number = aliases(client, name).get(CHAMPION)
        if number is None:
            return None
        version = client.get_model_version(name, str(number))
    key = version.tags.get(MODEL_KEY, "")
    return Champion(name, state, int(version.version), key, version.run_id)


def stand_in(project: Project) -> Champion | None:
    """Until a project that starts from a shipped model has a champion, that model serves."""
    for name, folder in project.recipe._shipped.items():
        if starting_point.location_in(project.options) == folder:
            key = project.keyed_options[INIT_FROM]
            return Champion(project.name, project.state, name, key)
    return None


def champion_or_stand_in(project: Project) -> Champion | None:
    return find_champion(project.name, project.state) or stand_in(project)
