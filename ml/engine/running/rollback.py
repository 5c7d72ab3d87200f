"""Moves the champion by hand while the project's own recipe is broken or gone."""

from dataclasses import dataclass
from pathlib import Path

from ml.engine.base.config import Config
from ml.engine.project.document import read_document
from ml.engine.project.schema import Gate, Notice
from ml.engine.project.state import State
from ml.engine.project.validation import validate
from ml.engine.recipe.model_folder import recipe_of
from ml.engine.running.gate import Decision
from ml.engine.running.notices import Notifier
from ml.engine.running.promotion import set_champion
from ml.engine.serving.loading import self_contained


class _Sections(Config):
    promote: Gate = Gate()
    notify: tuple[Notice, ...] = ()


@dataclass(frozen=True)
class _WithoutRecipe:
    name: str
    state: State
    gate: Gate
    metric: str


def roll_back(file: Path, state: State, number: int) -> tuple[Decision, Notifier] | None:
    """The decision, and whom to tell of it. None if that version cannot load without the recipe."""
    found = self_contained(file, state, f"/{number}")
    if found is None:
        return None
    name, folder = found
    document = read_document(file)
    sections = {
        key: document.values[key] for key in _Sections.model_fields if document.values.get(key)
    }
    settings = validate(sections, {}, _Sections, document)
    metric = settings.promote.metric or recipe_of(folder).metric
    decision = set_champion(_WithoutRecipe(name, state, settings.promote, metric), number)
    return decision, Notifier(name, settings.notify, state)
