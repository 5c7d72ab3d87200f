"""Finds a model by any of its names."""

from pathlib import Path
from typing import Any

from ml.engine.base.errors import ProjectError
from ml.engine.project.project import load_project
from ml.engine.project.state import State
from ml.engine.recipe.model_folder import load_folder
from ml.engine.tracking.registry import fetch


def load_model(model: str | Path) -> Any:
    """Loads a model folder, a `models:/` URI, or the champion of a project file."""
    return load_folder(locate_model(model, State.from_environment()))


def locate_model(model: str | Path, state: State) -> Path:
    uri = str(model)
    if not uri.startswith("models:/"):
        if Path(model).is_dir():
            return Path(model)
        if not Path(model).exists():
            raise ProjectError(
                f"{model} does not exist; name a model folder, a project file or a models:/ URI"
            )
        uri = f"models:/{load_project(Path(model), state).name}@champion"
    return fetch(uri, state.tracker, state.store)
