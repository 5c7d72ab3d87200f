"""The architectures by name, and the one that a project, a model or a starting point has."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from ml.engine.base.file_names import MODEL_MANIFEST, PRETRAINED_ON, SETTINGS, STEP_RECORD, WEIGHTS
from ml.recipes.table import grid, unitable
from ml.recipes.table.start import ARCHITECTURE_FILE, Start, architecture_of

if TYPE_CHECKING:
    from ml.tables.model import TableModel

ARCHITECTURES = {each.name: each for each in (grid.ARCHITECTURE, unitable.ARCHITECTURE)}
PRETRAINING_FILES = (SETTINGS, WEIGHTS, PRETRAINED_ON)


def load_table_model(folder: Path) -> TableModel:
    from ml.recipes.table.saved.parts import load_detector
    from ml.tables.model import TableModel

    recogniser = resolve_name(ARCHITECTURES[architecture_of(folder)].recogniser)
    return TableModel(partial(recogniser, folder), partial(load_detector, folder))


def inspect_start(location: Path) -> Start:
    """What `options.init_from` holds, judged without loading it. Raises `ValueError`."""
    if (location / MODEL_MANIFEST).exists():
        try:
            return Start("model", architecture_of(location))
        except (OSError, ValueError, LookupError):
            raise ValueError(f"{location} is no table model, or is not whole") from None
    if (location / WEIGHTS).exists() and (location / ARCHITECTURE_FILE).exists():
        return _inspect_pretraining(location)
    known = [each.published for each in ARCHITECTURES.values() if each.published]
    for published in known:
        if start := published.find(location):
            return start
    if (location / STEP_RECORD).exists():
        raise ValueError(
            f"{location} is a step's output, but no model and no `beit` that lists its images. "
            "Run its project again"
        )
    names = ", ".join(published.names for published in known)
    raise ValueError(f"{location} holds no model: no {MODEL_MANIFEST}, output of beit, {names}")


def _inspect_pretraining(location: Path) -> Start:
    # Without the list of its images, a test score could be flattered unnoticed.
    if missing := [name for name in PRETRAINING_FILES if not (location / name).is_file()]:
        raise ValueError(f"{location} is not a whole pretraining: it lacks {', '.join(missing)}")
    try:
        return Start("beit", ARCHITECTURES[architecture_of(location)].name)
    except (ValueError, LookupError, TypeError):
        raise ValueError(f"{location / ARCHITECTURE_FILE} is damaged") from None
