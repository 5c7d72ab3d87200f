"""Trainwright's public names. `ml` and `pipelines` are private, and may change in any release."""

import sys as _sys
import typing as _typing
from importlib import import_module as _import_module
from pathlib import Path as _Path

if _typing.TYPE_CHECKING:
    from ml.engine import (
        Config,
        Context,
        InputError,
        Recipe,
        Source,
        SourceFiles,
        Step,
        TrainConfig,
        fit,
        load_model,
    )
    from ml.recipes.table.core.table import Table

__all__ = [
    "Config",
    "Context",
    "InputError",
    "Recipe",
    "Source",
    "SourceFiles",
    "Step",
    "Table",
    "TrainConfig",
    "fit",
    "load_model",
]

# Our own folder goes first for a moment, or a user's `ml/` or `pipelines/` would be found instead.
_sys.path.insert(0, str(_Path(__file__).parents[1]))
try:
    _import_module("ml")
    _import_module("pipelines")
finally:
    del _sys.path[0]


def __getattr__(name: str) -> _typing.Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "ml.recipes.table.core.table" if name == "Table" else "ml.engine"
    return getattr(_import_module(module), name)


def __dir__() -> list[str]:
    return __all__
