"""The option `init_from`, in any recipe that has it: it becomes a path, keyed by its files."""

from __future__ import annotations

import re
from pathlib import Path

from ml.engine.base.config import digest
from ml.engine.base.errors import Failure
from ml.engine.base.file_names import STEP_RECORD
from ml.engine.store.listing import hash_files, list_files

OPTION = "init_from"


def locate(given: str, folder: Path) -> Path:
    """Raises `ValueError`."""
    if not given.startswith("models:"):
        location = (folder / Path(given).expanduser()).resolve()
        if not location.exists():
            raise ValueError(f"{location} does not exist; paths start from this file")
        return location
    if not re.fullmatch(r"models:/[\w-]+/\d+/?", given):
        raise ValueError(
            f"'{given}' should be a numbered version, as in models:/NAME/3. An alias would cause "
            "a retraining each time that it moves"
        )
    from ml.engine.tracking.registry import fetch

    try:
        return fetch(given)
    except Failure as error:
        raise ValueError(str(error)) from None


def digest_of(location: Path) -> str:
    stamps = list_files(location, ())
    root = location if location.is_dir() else location.parent
    return digest(hash_files(root, stamps, [name for name in stamps if name != STEP_RECORD]))
