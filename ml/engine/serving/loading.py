"""Finds a model by any of its names."""

from pathlib import Path
from typing import Any

from ml.engine.base.errors import ProjectError
from ml.engine.project.project import load_project
from ml.engine.project.state import State
from ml.engine.recipe.model_folder import READY_FOLDER, is_ready, load_folder
from ml.engine.tracking.registry import fetch


def load_model(model: str | Path) -> Any:
    """Loads `ready`, a model folder, a `models:/` URI, or the champion of a project file."""
    return load_folder(locate_model(model, State.from_environment()))


def locate_model(model: str | Path, state: State) -> Path:
    if is_ready(model, Path()):
        return READY_FOLDER
    uri = str(model)
    if not uri.startswith("models:/"):
        if Path(model).is_dir():
            return Path(model)
        if not Path(model).exists():
            raise ProjectError(
                f"{model} does not exist; name a model folder, a project file, a models:/ URI "
                "or `ready`"
            )
        uri = f"models:/{load_project(Path(model), state).name}@champion"
    return fetch(uri, state.tracker, state.store)
