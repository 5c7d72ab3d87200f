"""Finds our packages `ml` and `pipelines`, and explains a clash with a user's own of that name."""

import os
import signal
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

_NAMES = ("ml", "pipelines")
_ROOT = Path(__file__).resolve().parents[1]


def claim_names() -> None:
    """Our own folder goes first for a moment, or a user's package would be found instead."""
    sys.path.insert(0, str(_ROOT))
    try:
        for name in _NAMES:
            import_module(name)
    finally:
        del sys.path[0]
    sys.meta_path.append(_ClashFinder())


def import_ours(module: str) -> ModuleType:
    for name in ("ml", module.partition(".")[0]):
        if not _is_ours(name):
            raise _clash(name, sys.modules[name].__file__ or sys.modules[name].__path__[0])
    return import_module(module)


def main() -> None:
    # Before and after a command there is nothing to save, and Python would print a traceback.
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    import_ours("pipelines.cli").main()


class _ClashFinder:
    """It is asked last, so only for a module that our package does not have."""

    def find_spec(self, module: str, *_: object) -> None:
        name, _dot, inner = module.partition(".")
        if name not in _NAMES or not inner or "." in inner:
            return
        for folder in (*sys.path, "."):
            place = Path(folder, name).resolve()
            is_package = (place / "__init__.py").exists()
            is_theirs = is_package or PathFinder.find_spec(inner, [str(place)])
            if is_theirs and place != _ROOT / name and _is_ours(name):
                raise _clash(name, place)


def _is_ours(name: str) -> bool:
    file = sys.modules[name].__file__
    return file is not None and Path(file).resolve().parent == _ROOT / name


def _clash(name: str, theirs: object) -> ImportError:
    return ImportError(
        f"your package '{name}' ({theirs}) has the same name as one of Trainwright's own, and a "
        f"program can import only one of the two. Rename yours, say to my_{name}, or move it "
        f"inside another package and import it as my_project.{name}"
    )
