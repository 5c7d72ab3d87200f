"""Notices that a user's recipe has other code than when a stored output was made.

The digest covers the Python files that live with the recipe. Comments and layout do not count.
"""

import ast
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from ml.engine.base.config import digest
from ml.engine.project.project import Project
from ml.engine.recipe.references import BUILT_IN
from ml.engine.store.store import StepRecord

_MARK = "files-"
"""Release 0.1.0 stored digests of another kind, which cannot be compared with these."""


def outdated(project: Project, record: StepRecord) -> str | None:
    if not (record.code or "").startswith(_MARK) or code_digest(project) in (None, record.code):
        return None
    return (
        f"the recipe's code has changed since {record.step} was stored. If that changes its "
        f"output, give the Step `version={project.steps[record.step].version + 1}`"
    )


def code_digest(project: Project) -> str | None:
    if project.recipe_reference in BUILT_IN:
        return None
    files = _recipe_files(project.recipe_reference.rpartition(":")[0])
    return _MARK + digest(sorted(_meaning(file.read_bytes()) for file in files))


def _recipe_files(module: str) -> list[Path]:
    """Those of its package, or else those beside it. An installed module stands alone."""
    if module.endswith(".py"):
        return list(_python_files(Path(module).parent))
    top = sys.modules[module.partition(".")[0]]
    if hasattr(top, "__path__"):
        return [file for folder in top.__path__ for file in Path(folder).rglob("*.py")]
    file = Path(str(top.__file__))
    return [file] if file.parent.name.endswith("-packages") else list(_python_files(file.parent))


def _python_files(folder: Path) -> Iterator[Path]:
    """It goes no deeper than there is Python, and so stays out of data and environments."""
    if files := [file for file in folder.glob("[!.]*.py") if file.is_file()]:
        yield from files
        for inner in folder.glob("[!.]*/"):
            if not inner.is_symlink():
                yield from _python_files(inner)


@lru_cache(1024)
def _meaning(source: bytes) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            return digest(ast.unparse(ast.parse(source)))
    except (SyntaxError, ValueError):
        return ""  # it cannot be imported, so it is no part of the recipe
