"""`init_from: champion`: which version a training starts from.

The choice is noted under a digest of the data and the settings, and stands for as long as those
do. So a promotion alone changes no key. A version that has seen data from after the run's date is
never chosen: the last champion before it stands in.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import date
from typing import TYPE_CHECKING

from ml.engine.base.config import digest
from ml.engine.base.errors import InputError
from ml.engine.base.file_names import INIT_FROM
from ml.engine.planning.keys import FORCED, Node, nodes_of
from ml.engine.project.project import Project
from ml.engine.recipe.step import Step
from ml.engine.tracking.registry import (
    CHAMPION,
    DATA_UNTIL,
    DECISION,
    EXPERIMENT,
    MODEL_KEY,
    aliases,
    download,
    newest_data,
    versions,
)

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion


@dataclass(frozen=True)
class Start:
    said: str
    """What `plan` says of it."""
    version: int | None = None
    model: str = ""
    """The key of that version's model."""
    until: str = ""
    """The date of the newest data that the version has seen."""
    note: str | None = None
    """The note that is to hold this choice, if every source is known."""

    def keep(self, project: Project) -> None:
        if self.note:
            project.state.store.write_note(project.name, self.note, asdict(self))


def takes_start(step: Step) -> bool:
    return step.trains or INIT_FROM in step.options


def choose_start(
    cold: Project, sources: Mapping[str, str], day: date, anew: bool = False
) -> tuple[Project, Start]:
    """From the project without a start, and its snapshots' keys. `anew` passes over the note."""
    if not cold.makes_a_model:
        return cold, _afresh("it makes no model")
    nodes, store = nodes_of(cold, sources, day), cold.state.store
    trainings = [name for name, step in cold.steps.items() if step.trains] or ["model"]
    note = _note(cold, sources, nodes, trainings) if "model" in nodes else None
    if note and not anew and (noted := store.read_note(cold.name, note, {})):
        start = Start(**noted)
        if start.version is None:
            return cold, start
        if start.until <= str(day):
            with suppress(InputError):  # the version has been deleted since
                return _from(cold, start), start
    project, start = _from_registry(cold, day, nodes["model"].key if note and not anew else None)
    return project, replace(start, note=note)


def _note(
    cold: Project, sources: Mapping[str, str], nodes: Mapping[str, Node], trainings: list[str]
) -> str:
    """Not of the keys themselves, which `--force` and `by_content` may yet change."""
    steps = {name for training in trainings for name in cold.names(training)} & nodes.keys()
    settings = {
        name: {k: v for k, v in nodes[name].identity.items() if k not in ("inputs", FORCED)}
        for name in steps
    }
    data = {name: sources[name] for name in cold.names("model") if name in sources}
    return f"starts/{digest([data, settings])}.json"


def _from_registry(cold: Project, day: date, model: str | None) -> tuple[Project, Start]:
    """`model` is its key without a start, which it may have had before `init_from` was set."""
    known, champion = _registered(cold)
    for earlier, own in known.items():
        if own.tags[MODEL_KEY] == model and own.tags[EXPERIMENT] != "true":
            return cold, _afresh(f"version {earlier} did on this data")
    if champion not in known:
        return cold, _afresh("there is no champion")
    former = [n for n, own in known.items() if own.tags.get(DECISION) == "promoted"]
    number = next((n for n in [champion, *former[::-1]] if _until(known[n]) <= str(day)), None)
    if number is None:
        return cold, _afresh(f"the champion, version {champion}, has seen later data")
    version, said = known[number], f"starts from version {number}"
    if number != champion:
        said += f", as version {champion} has seen later data"
    start = Start(said, number, version.tags[MODEL_KEY], _until(version))
    try:
        return _from(cold, start), start
    except InputError as error:
        cause = str(error).rpartition("options.init_from: ")[2].rpartition("options: ")[2]
        return cold, _afresh(f"version {number} does not fit: {cause}")


def _from(cold: Project, start: Start) -> Project:
    state = cold.state
    if state.store.find("model", start.model):
        folder = state.store.folder("model", start.model)
    else:
        same = [own for own in _registered(cold)[0].values() if own.tags[MODEL_KEY] == start.model]
        if not same:
            raise InputError("it has been deleted")
        folder = download(state.tracker, state.store, same[0])
    if not cold.is_own_model(folder):
        raise InputError("it is a model of another recipe")
    return cold.starting_from(str(folder))


def _registered(project: Project) -> tuple[dict[int, ModelVersion], int]:
    """Its versions, and the champion's number or 0."""
    if project.state.tracker.is_unused:
        return {}, 0
    with project.state.tracker.connected() as client:
        return versions(client, project.name), aliases(client, project.name).get(CHAMPION, 0)


def _until(version: ModelVersion) -> str:
    return version.tags.get(DATA_UNTIL) or newest_data(version)


def _afresh(cause: str) -> Start:
    return Start(f"starts afresh, as {cause}")
