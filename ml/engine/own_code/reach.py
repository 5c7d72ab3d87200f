"""Tells apart the two halves of a recipe's code that a score depends on.

The model is every top-level definition that `load` can reach. The measure is what else `evaluate`
can reach. Definitions are told by their bare names, so a half may hold too much.
"""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ml.engine.own_code.bundle import Bundle, parsed

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class _Definition:
    file: str | None
    """None for `import … as`."""
    text: str
    uses: frozenset[str]


class Halves:
    def __init__(self, bundle: Bundle) -> None:
        contents = bundle.contents
        self._definitions: dict[str, list[_Definition]] = defaultdict(list)
        for file in set(contents.modules.values()) & bundle.files.keys():
            for name, definition in _definitions(file, bundle):
                self._definitions[name].append(definition)
        self.model_names = self._reach(contents.load, ())
        self.measure_names = self._reach(contents.evaluate, self.model_names)
        data = {n: sha for n, sha in contents.files.items() if n not in contents.modules.values()}
        model_text = "\n".join(self._texts(self.model_names))
        unclaimed = [
            sha for name, sha in data.items() if not any(p in model_text for p in Path(name).parts)
        ]
        self.model = {*self._texts(self.model_names), *contents.load, *data.values()}
        self.measure = {*self._texts(self.measure_names), *contents.evaluate, *unclaimed}

    def files_defining(self, name: str) -> list[str]:
        return sorted({d.file for d in self._definitions.get(name, ()) if d.file})

    def _reach(self, starts: Iterable[str], barred: Collection[str]) -> set[str]:
        reached: set[str] = set()
        waiting = list(starts)
        while waiting:
            name = waiting.pop()
            if name in self._definitions and name not in reached and name not in barred:
                reached.add(name)
                waiting += (used for d in self._definitions[name] for used in d.uses)
        return reached

    def _texts(self, names: set[str]) -> set[str]:
        return {d.text for name in names for d in self._definitions[name] if d.text}


def starting_names(function: Any, modules: Collection[str]) -> list[str]:
    """The top-level names behind a callable or a reference. A library's is given whole."""
    if isinstance(function, str):
        module, _, attribute = function.rpartition(":")
        is_own = module in modules or module.endswith(".py")
        return [attribute.partition(".")[0] if is_own else function]
    if isinstance(function, partial):
        parts = (function.func, *function.args, *function.keywords.values())
        return [name for part in filter(callable, parts) for name in starting_names(part, modules)]
    name = getattr(function, "__qualname__", type(function).__qualname__)
    if name.startswith("<lambda>"):
        return list(function.__code__.co_names)
    if getattr(function, "__module__", None) not in modules:
        return [f"{getattr(function, '__module__', '')}:{name}"]
    return [name.partition(".")[0]]


def _definitions(file: str, bundle: Bundle) -> Iterator[tuple[str, _Definition]]:
    tree = parsed(bundle.files[file])
    modules = bundle.contents.modules
    own_modules = {part for module in modules for part in module.split(".")}
    from_libraries = set()
    for node in (n for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom)):
        for alias in node.names:
            source = getattr(node, "module", None) or alias.name
            if not getattr(node, "level", 0) and source.partition(".")[0] not in modules:
                from_libraries.add(alias.asname or alias.name.partition(".")[0])
            elif alias.asname and alias.name.rpartition(".")[2] in own_modules:
                own_modules.add(alias.asname)
            elif alias.asname:
                yield alias.asname, _Definition(None, "", frozenset([alias.name]))
    for statement in tree.body:
        text = ast.unparse(statement)
        if not text.startswith("if __name__ == '__main__'"):
            definition = _Definition(file, text, _uses(statement, own_modules))
            yield from ((name, definition) for name in {*_changed_by(statement)} - from_libraries)


def _changed_by(node: ast.AST) -> Iterator[str]:
    """What a top-level statement binds, or alters as in `NAMES[0] = …` or `NAMES.append(…)`."""
    if isinstance(node, _SCOPES):
        yield node.name
    elif isinstance(node, ast.Expr) or isinstance(getattr(node, "ctx", None), ast.Store):
        while inner := getattr(node, "value", getattr(node, "func", None)):
            if not isinstance(inner, ast.AST):
                return
            node = inner
        if isinstance(node, ast.Name):
            yield node.id
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _changed_by(child)


def _uses(statement: ast.stmt, own_modules: set[str]) -> frozenset[str]:
    read: set[str] = set()
    local: set[str] = set()
    members: set[str] = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else local).add(node.id)
        elif isinstance(node, ast.arg):
            local.add(node.arg)
        elif isinstance(node, ast.Attribute):
            owner = getattr(node.value, "id", getattr(node.value, "attr", None))
            if owner in own_modules:
                members.add(node.attr)
    return frozenset((read - local) | members)
