"""What a person decides: which version is the champion, and whether the gate may move it.

None of it needs the project's recipe, which may be broken or gone just when it is wanted.
"""

from pathlib import Path
from typing import NamedTuple, Protocol

from ml.engine.base.config import Config
from ml.engine.project.document import read_document
from ml.engine.project.schema import Notice
from ml.engine.project.state import State
from ml.engine.project.validation import validate
from ml.engine.running.gate import Decision, command
from ml.engine.running.versions import Registrar
from ml.engine.serving.loading import self_contained
from ml.engine.tracking.registry import CHAMPION


class Registered(Protocol):
    """As much of a project as it takes."""

    @property
    def name(self) -> str: ...
    @property
    def file(self) -> Path: ...
    @property
    def state(self) -> State: ...
    @property
    def notify(self) -> tuple[Notice, ...]: ...


class _WithoutRecipe(NamedTuple):
    name: str
    file: Path
    state: State
    notify: tuple[Notice, ...]


class _Sections(Config):
    notify: tuple[Notice, ...] = ()


def set_champion(project: Registered, number: int) -> Decision:
    """Moves the champion, and holds it."""
    with Registrar.locked(project.name, project.state) as versions:
        if versions.aliases.get(CHAMPION) != number:
            reason = f"{versions.choose(number)}, and is held {_until(project)}"
            return Decision("promoted", reason, version=number)
    return hold_champion(project)


def hold_champion(project: Registered) -> Decision:
    with Registrar.locked(project.name, project.state) as versions:
        versions.set_hold(versions.hold or "a person asked for that")
        if versions.champion is None:
            return Decision("unchanged", f"no version becomes the champion {_until(project)}")
        number = versions.champion.version
    return Decision("unchanged", f"version {number} is held as the champion {_until(project)}")


def release_champion(project: Registered) -> Decision:
    with Registrar.locked(project.name, project.state) as versions:
        if not versions.hold:
            return Decision("unchanged", "the champion is not held")
        versions.release()
    later = f"the next run, or {command('promote', project.file)}, applies the gate"
    return Decision("unchanged", f"the champion is no longer held; {later}")


def without_recipe(file: Path, state: State, number: int | None) -> Registered | None:
    """None if that version, or else the champion, cannot load without the recipe."""
    found = self_contained(file, state, f"/{number}" if number else f"@{CHAMPION}")
    if found is None:
        return None
    document = read_document(file)
    settings = validate({"notify": document.values.get("notify") or []}, {}, _Sections, document)
    return _WithoutRecipe(found[0], file, state, settings.notify)


def _until(project: Registered) -> str:
    return f"until {command('promote', project.file, '--release')}"
