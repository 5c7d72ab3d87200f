"""Finds a model by any of its names."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ml.engine.base.errors import InputError, NoChampion, ProjectError
from ml.engine.base.process import library_defaults
from ml.engine.project.document import read_document
from ml.engine.project.project import load_project
from ml.engine.project.state import State
from ml.engine.recipe.model_folder import load_folder, manifest_of, shipped_model, shipped_models
from ml.engine.recipe.references import BUILT_IN
from ml.engine.serving.champion import stand_in
from ml.engine.tracking.registry import fetch


def load_model(model: str | Path) -> Any:
    """Loads a shipped model, a model folder, a `models:/` URI, or a project's champion."""
    with library_defaults():
        return load_folder(locate_model(model, State.from_environment()))


def locate_model(
    model: str | Path, state: State, warn: Callable[[str], None] = warnings.warn
) -> Path:
    if shipped := shipped_model(model, Path()):
        return shipped
    if str(model).startswith("models:/"):
        return fetch(str(model), state.tracker, state.store)
    if Path(model).is_dir():
        return Path(model)
    if not Path(model).exists():
        raise ProjectError(
            f"{model} does not exist; name a model folder, a project file, a models:/ URI "
            f"or `{'`, `'.join(shipped_models())}`"
        )
    if found := self_contained(Path(model), state, "@champion"):
        return found[1]
    project = load_project(Path(model), state)
    try:
        return fetch(f"models:/{project.name}@champion", state.tracker, state.store)
    except NoChampion:
        if not (start := stand_in(project)):
            raise
    warn(
        f"{project.name} has no champion yet, so this is `{start.name}`, the model that it starts "
        "from"
    )
    return start.fetch()


def project_name(file: Path) -> str:
    return str(read_document(file).values.get("name") or file.stem)


def self_contained(file: Path, state: State, version: str) -> tuple[str, Path] | None:
    """A project's name and the folder of its `@alias` or `/number`, if that needs no other file.

    Today's recipe is not imported, since it may be broken or gone.
    """
    name = project_name(file)
    if read_document(file).values.get("recipe") in list(BUILT_IN):
        return None
    with suppress(InputError):  # the whole project file may explain it better
        folder = fetch(f"models:/{name}{version}", state.tracker, state.store)
        manifest = manifest_of(folder)
        if manifest.code or manifest.recipe in BUILT_IN:
            return name, folder
    return None
