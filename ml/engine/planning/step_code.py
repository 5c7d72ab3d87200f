"""Notices that a user's step has other code than when its stored output was made.

The digest covers the step's function and all that it names, in its own file and in the user's files
that it imports. Comments and layout do not count. Nothing is imported to work it out.
"""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Iterator
from functools import lru_cache, partial
from importlib.machinery import PathFinder
from pathlib import Path

from ml.engine.base.config import digest
from ml.engine.project.project import Project
from ml.engine.recipe.recipe import BUILT_IN, Function
from ml.engine.store.store import StepRecord

_WHOLE = "*"
_OURS = ("trainwright", "ml", "pipelines")


def outdated(project: Project, record: StepRecord) -> str | None:
    if record.code is None or code_digest(project, record.step) in (None, record.code):
        return None
    return (
        f"the code of {record.step} has changed since this stored output was made. If that changes "
        f"the output, give the Step `version={project.steps[record.step].version + 1}`"
    )


def code_digest(project: Project, step: str) -> str | None:
    if project.recipe_reference in BUILT_IN or step not in project.steps:
        return None
    try:
        file, name = _place(project.steps[step].run)
        return digest(sorted(_reach(file, name, set())))
    except (OSError, TypeError, SyntaxError):  # it has no source, or none that could run
        return None


def _place(function: Function) -> tuple[Path, str]:
    """Its file, and its name there; for what has no such name, the whole file counts."""
    if isinstance(function, str):
        module, _, name = function.rpartition(":")
        file = Path(module) if module.endswith(".py") else _find(module, sys.path)
        return file or Path(module), name.partition(".")[0]
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(function)
    owner = function if hasattr(function, "__qualname__") else type(function)
    name = owner.__qualname__.partition(".")[0]
    return Path(inspect.getfile(owner)), name if name.isidentifier() else _WHOLE


def _reach(file: Path, name: str, seen: set[tuple[Path, str]]) -> Iterator[str]:
    if (file, name) in seen:
        return
    seen.add((file, name))
    for bound, statement in _statements(file.read_bytes()):
        if name != _WHOLE and not bound & {name, _WHOLE}:
            continue
        is_import = isinstance(statement, ast.Import | ast.ImportFrom)
        yield from () if is_import else [ast.unparse(statement)]
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                yield from _reach(file, node.id, seen)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for place in _imported(file, node, name if is_import else _WHOLE):
                    yield from _reach(*place, seen)


@lru_cache(64)
def _statements(source: bytes) -> list[tuple[set[str], ast.stmt]]:
    """Each statement at the top of a file, with the names that it defines."""

    def bound(node: ast.AST) -> set[str]:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            return {node.name}
        if isinstance(node, ast.alias):
            return {node.asname or node.name.partition(".")[0]}
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            return {node.id}
        return set().union(*map(bound, ast.iter_child_nodes(node)))

    return [(bound(statement), statement) for statement in ast.parse(source).body]


def _imported(
    file: Path, node: ast.Import | ast.ImportFrom, wanted: str
) -> Iterator[tuple[Path, str]]:
    """The user's own files are those beside this one, and those of its package."""
    level, top = getattr(node, "level", 0), file.parent
    while (top / "__init__.py").exists():
        top = top.parent
    roots = [str(file.parents[level - 1] if level else top)]
    is_installed = top.name in ("site-packages", "dist-packages")
    for alias in node.names:
        module = alias.name if isinstance(node, ast.Import) else node.module or ""
        package, own_name = module.partition(".")[0], alias.asname or alias.name.partition(".")[0]
        is_foreign = package in _OURS or (is_installed and not file.is_relative_to(top / package))
        if (is_foreign and not level) or (wanted != _WHOLE and own_name not in (wanted, _WHOLE)):
            continue
        inner = module if isinstance(node, ast.Import) else f"{module}.{alias.name}".lstrip(".")
        if found := _find(inner, roots):
            yield found, _WHOLE
        elif found := _find(module or "__init__", roots):
            yield found, alias.name


def _find(module: str, roots: list[str]) -> Path | None:
    spec = None
    for part in module.split("."):
        if (spec := PathFinder.find_spec(part, roots)) is None:
            return None
        roots = list(spec.submodule_search_locations or ())
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None
