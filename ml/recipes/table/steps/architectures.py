"""The architectures by name, and the one that a project, a model or a starting point has."""

from __future__ import annotations

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from ml.engine.base.file_names import MODEL_MANIFEST
from ml.recipes.table import grid, unitable
from ml.recipes.table.start.weights import Start, architecture_of

if TYPE_CHECKING:
    from ml.recipes.table.inference.model import TableModel

ARCHITECTURES = {each.name: each for each in (grid.ARCHITECTURE, unitable.ARCHITECTURE)}


def load_table_model(folder: Path) -> TableModel:
    return resolve_name(ARCHITECTURES[architecture_of(folder)].model)(folder)


def inspect_start(location: Path) -> Start:
    """What `options.init_from` holds, judged without loading it. Raises `ValueError`."""
    if (location / MODEL_MANIFEST).exists():
        try:
            return Start("model", architecture_of(location))
        except (OSError, ValueError, LookupError):
            raise ValueError(f"{location} is no table model, or is not whole") from None
    known = [each.published for each in ARCHITECTURES.values() if each.published]
    for published in known:
        if start := published.find(location):
            return start
    names = ", ".join(published.names for published in known)
    raise ValueError(f"{location} holds no model: no {MODEL_MANIFEST}, {names}")
