"""Dagster definitions of projects, to load as they are or to merge with your own.

`defs` has the project files that `TRAINWRIGHT_PROJECTS` names. It is made on first use, so that
importing `for_projects` reads no project.
"""

import typing as _typing

from trainwright import _packages

_definitions = _packages.import_ours("pipelines.orchestration.definitions")

if _typing.TYPE_CHECKING:
    import dagster

    from pipelines.orchestration.definitions import for_projects

    defs: dagster.Definitions
else:
    for_projects = _definitions.for_projects

__all__ = ["defs", "for_projects"]


def __getattr__(name: str) -> _typing.Any:
    if name != "defs":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = _definitions.load_definitions()
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
