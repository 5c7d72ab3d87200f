"""Moves the champion by hand while the project's own recipe is broken or gone."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import create_model

from ml.engine.project.document import read_document
from ml.engine.project.schema import Gate
from ml.engine.project.state import State
from ml.engine.project.validation import validate
from ml.engine.recipe.model_folder import recipe_of
from ml.engine.running.gate import Decision
from ml.engine.running.promotion import set_champion
from ml.engine.serving.loading import self_contained


@dataclass(frozen=True)
class _WithoutRecipe:
    name: str
    state: State
    gate: Gate
    metric: str


def roll_back(file: Path, state: State, number: int) -> Decision | None:
    """None if that version needs the recipe too."""
    found = self_contained(file, state, f"/{number}")
    if found is None:
        return None
    name, folder = found
    document = read_document(file)
    section = {"promote": document.values.get("promote") or {}}
    gate = validate(section, {}, create_model("Promote", promote=(Gate, ...)), document).promote
    metric = gate.metric or recipe_of(folder).metric
    return set_champion(_WithoutRecipe(name, state, gate, metric), number)
