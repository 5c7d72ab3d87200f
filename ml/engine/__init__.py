"""The engine. A recipe, ours or a user's, takes from it only the names in `__all__`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ml.engine.base.config import Config
    from ml.engine.base.errors import InputError
    from ml.engine.recipe.context import Context
    from ml.engine.recipe.recipe import Recipe, Step
    from ml.engine.recipe.source import Source, SourceFiles
    from ml.engine.serving.loading import load_model
    from ml.engine.training.config import TrainConfig
    from ml.engine.training.fit import fit

__all__ = [
    "Config",
    "Context",
    "InputError",
    "Recipe",
    "Source",
    "SourceFiles",
    "Step",
    "TrainConfig",
    "fit",
    "load_model",
]

# Loaded on first use, so that planning never pays for torch.
_MODULES = {
    "Config": "base.config",
    "Context": "recipe.context",
    "InputError": "base.errors",
    "Recipe": "recipe.recipe",
    "Source": "recipe.source",
    "SourceFiles": "recipe.source",
    "Step": "recipe.recipe",
    "TrainConfig": "training.config",
    "fit": "training.fit",
    "load_model": "serving.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
