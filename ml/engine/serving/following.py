"""For a program that goes on running: what a model's name means now, and whether that can move."""

from dataclasses import dataclass
from pathlib import Path

from ml.engine.project.project import load_project
from ml.engine.project.state import State
from ml.engine.serving.champion import stand_in
from ml.engine.serving.loading import locate_model, project_name
from ml.engine.store.leases import Address
from ml.engine.tracking.registry import CHAMPION, MODEL_URI, aliases, fetch, versions


@dataclass(frozen=True)
class Version:
    folder: Path
    number: int | None = None
    """None for a model that is not from the registry."""

    @property
    def address(self) -> Address:
        """As `gc` knows a downloaded copy, or a stored model."""
        return self.folder.parent.name, self.folder.name


@dataclass(frozen=True)
class Alias:
    project: str
    name: str
    """An alias in MLflow, or `latest`."""
    state: State

    def number(self) -> int | None:
        """None while no version has it."""
        if self.state.tracker.is_unused:
            return None
        with self.state.tracker.connected() as client:
            if self.name == "latest":
                return max(versions(client, self.project), default=None)
            return aliases(client, self.project).get(self.name)

    def fetch(self, number: int) -> Version:
        uri = f"models:/{self.project}/{number}"
        return Version(fetch(uri, self.state.tracker, self.state.store), number)


def find_version(model: str, state: State) -> tuple[Version, Alias | None]:
    """With the alias to follow, if the name has one."""
    parts = MODEL_URI.fullmatch(model)
    if parts and (parts["number"] or "").isdigit():
        return Version(locate_model(model, state), int(parts["number"])), None
    if parts:
        alias = Alias(parts["name"], parts["alias"] or parts["number"], state)
    elif Path(model).is_file():
        alias = Alias(project_name(Path(model)), CHAMPION, state)
    else:
        return Version(locate_model(model, state)), None
    if number := alias.number():
        return alias.fetch(number), alias
    if not parts and (start := stand_in(load_project(Path(model), state))):
        return Version(start.fetch()), alias
    return Version(locate_model(model, state)), alias  # it says what is missing
