"""The option `init_from`, in any recipe that has it: it becomes a path, keyed by its files."""

import os
import re
from pathlib import Path

from ml.engine.base.config import Config, digest
from ml.engine.base.errors import Failure
from ml.engine.base.file_names import INIT_FROM, STEP_RECORD
from ml.engine.project.state import State
from ml.engine.recipe.model_folder import shipped_model
from ml.engine.tracking.registry import CHAMPION, fetch


def names_champion(given: object, folder: Path) -> bool:
    """A file or folder of that name comes first, as with a model of the package."""
    return given == CHAMPION and not os.path.lexists(folder / CHAMPION)


def locate(given: str, folder: Path, state: State) -> Path:
    """Raises `ValueError`."""
    if shipped := shipped_model(given, folder):
        return shipped
    if not given.startswith("models:"):
        location = (folder / Path(given).expanduser()).resolve()
        if not location.exists():
            raise ValueError(f"{location} does not exist; paths start from this file")
        return location
    if not re.fullmatch(r"models:/[\w-]+/\d+/?", given):
        raise ValueError(
            f"'{given}' should be a numbered version, as in models:/NAME/3, or `champion` for "
            "this project's own. An alias would cause a retraining each time that it moves"
        )
    try:
        return fetch(given, state.tracker, state.store)
    except Failure as error:
        raise ValueError(str(error)) from None


def location_in(options: Config) -> Path | None:
    """Of a project's options, in which it has been located."""
    location = getattr(options, INIT_FROM, None)
    return Path(location) if location else None


def digest_of(location: Path, state: State) -> str:
    stamps = state.scanner.list_files(location, ())
    stamps.pop(STEP_RECORD, None)
    root = location if location.is_dir() else location.parent
    return digest(state.scanner.hash_files(root, stamps))
