"""Trainwright's public names. `ml` and `pipelines` are private, and may change in any release."""

import importlib as _importlib
import typing as _typing

from trainwright import _packages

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
    from ml.tables.table import Table
    from pipelines.orchestration.component import ProjectComponent

__all__ = [
    "Config",
    "Context",
    "InputError",
    "ProjectComponent",
    "Recipe",
    "Source",
    "SourceFiles",
    "Step",
    "Table",
    "TrainConfig",
    "fit",
    "load_model",
]
_MODULES = {"ProjectComponent": "pipelines.orchestration.component", "Table": "ml.tables.table"}

_packages.claim_names()


def __getattr__(name: str) -> _typing.Any:
    if name in ("definitions", "recipes"):
        return _importlib.import_module(f"{__name__}.{name}")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_packages.import_ours(_MODULES.get(name, "ml.engine")), name)


def __dir__() -> list[str]:
    return __all__
