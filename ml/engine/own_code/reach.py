"""Which of a recipe's code a function can reach, found by reading it.

Top-level definitions are told by their bare names, so it may find too much. Comments, docstrings
and layout do not count.
"""

import ast
import re
import symtable
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from pathlib import Path
from typing import Any

from ml.engine.own_code.bundle import Bundle, parsed

EVERYTHING = "*"
"""Stands for all names, where it cannot be told which are meant."""
_SCRIPT = "__main__"
_ON_IMPORT = ""
"""Stands for the statements that do more than to define a name."""
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LOOKS_UP_NAMES = re.compile(
    r"(?<![\w.])(globals|eval|exec|__import__)\(|import_module|sys\.modules|__subclasses__"
)
_FINDS_OWN_FILES = re.compile(r"\b(__file__|__path__|importlib|pkgutil|inspect)\b")


@dataclass(frozen=True)
class _Definition:
    file: str | None
    """None for an import."""
    text: str
    uses: frozenset[str]
    looks_up_names: bool = False


class Code:
    def __init__(self, bundle: Bundle) -> None:
        contents = bundle.contents
        self._definitions: dict[str, list[_Definition]] = defaultdict(list)
        sources = [f for f in bundle.files if f in contents.modules.values() and f.endswith(".py")]
        for file in sources:
            for name, own in _definitions(file, bundle.files[file], frozenset(contents.modules)):
                self._definitions[name].append(own)
        self._others = {name: sha for name, sha in contents.files.items() if name not in sources}
        self._compiled = [self._others[f] for f in contents.modules.values() if f in self._others]

    def of_step(self, starts: Collection[str], all_starts: Collection[str]) -> list[str]:
        """All the code, less what only the recipe's other parts reach.

        What none of them names may still be found, as by a registry, so it counts for each.
        """
        unclaimed = self._definitions.keys() - self._reach([*all_starts, _SCRIPT])
        names = self._reach([*starts, *unclaimed])
        reached = (own for name in names for own in self._definitions[name])
        if EVERYTHING in starts or any(own.looks_up_names for own in reached):
            names = self._definitions.keys() - {_SCRIPT}
        return [*self._texts(names), *self._compiled]

    def files_within_reach(self, texts: Iterable[str]) -> list[tuple[str, str]]:
        """The name and the hash of each other file, if that code can find the folder at all."""
        if not any(map(_FINDS_OWN_FILES.search, texts)):
            return []
        return [(Path(name).name, sha) for name, sha in self._others.items()]

    def files_defining(self, name: str) -> list[str]:
        return sorted({d.file for d in self._definitions.get(name, ()) if d.file})

    def _reach(self, starts: Iterable[str], barred: Collection[str] = ()) -> set[str]:
        reached: set[str] = set()
        waiting = list(starts)
        while waiting:
            name = waiting.pop()
            if name in self._definitions and name not in reached and name not in barred:
                reached.add(name)
                waiting += (used for d in self._definitions[name] for used in d.uses)
        return reached

    def _texts(self, names: Iterable[str]) -> list[str]:
        return [d.text for name in sorted(names) for d in self._definitions[name]]


class Halves(Code):
    """The model is what `load` can reach. The measure is what else `evaluate` can."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        contents = bundle.contents
        self.model_names = self._reach(contents.load)
        self.measure_names = self._reach(contents.evaluate, self.model_names)
        model_text = "\n".join(self._texts(self.model_names))
        data = self._others
        unclaimed = [
            sha for name, sha in data.items() if not any(p in model_text for p in Path(name).parts)
        ]
        self.model = {*self._texts(self.model_names), *contents.load, *data.values()}
        self.measure = {*self._texts(self.measure_names), *contents.evaluate, *unclaimed}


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


def own_names(function: Any, modules: Collection[str]) -> list[str]:
    """Those that decide all that it does. A closure or a partial holds values from anywhere."""
    if not isinstance(function, str):
        module, name = (getattr(function, part, "") for part in ("__module__", "__qualname__"))
        found = reduce(lambda o, n: getattr(o, n, None), name.split("."), sys.modules.get(module))
        if found != function and (module in modules or not isinstance(function, type)):
            return [EVERYTHING]
    return [name for name in starting_names(function, modules) if ":" not in name]


@lru_cache(1024)
def _definitions(
    file: str, source: bytes, modules: frozenset[str]
) -> list[tuple[str, _Definition]]:
    tree = parsed(source)
    own_modules = {part for module in modules for part in module.split(".")}
    from_libraries = set()
    for node in (n for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom)):
        for alias in node.names:
            origin = getattr(node, "module", None) or alias.name
            if not getattr(node, "level", 0) and origin.partition(".")[0] not in modules:
                from_libraries.add(_bound_by(alias))
            elif alias.asname and alias.name.rpartition(".")[2] in own_modules:
                own_modules.add(alias.asname)
    found = []
    for statement in tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            origin = "." * getattr(statement, "level", 0) + (getattr(statement, "module", "") or "")
            for alias in statement.names:
                text = f"{origin} {ast.unparse(alias)}"
                name = _ON_IMPORT if alias.name == "*" else _bound_by(alias)
                found.append((name, _Definition(None, text, frozenset([alias.name]))))
        elif text := _without_docstrings(statement):
            looks_up = bool(_LOOKS_UP_NAMES.search(text)) or _searches(statement, own_modules)
            own = _Definition(file, text, _uses(statement, own_modules), looks_up)
            names = {*_changed_by(statement)} - from_libraries
            if text.startswith("if __name__ == '__main__'"):
                names = {_SCRIPT}
            elif not names or _has_effects(statement, from_libraries):
                names.add(_ON_IMPORT)
            found += [(name, own) for name in names]
    return found


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _without_docstrings(statement: ast.stmt) -> str:
    copy = ast.parse(ast.unparse(statement))
    for node in ast.walk(copy):
        if isinstance(node, (ast.Module, *_SCOPES)):
            node.body = [
                inner
                for inner in node.body
                if not (isinstance(inner, ast.Expr) and isinstance(inner.value, ast.Constant))
            ]
    return ast.unparse(copy)


def _has_effects(statement: ast.stmt, from_libraries: set[str]) -> bool:
    """A call by itself, or a decorator of the user's own, may enter something in a registry."""
    if not isinstance(statement, _SCOPES):
        return any(isinstance(node, ast.Expr) for node in ast.walk(statement))
    decorators = (re.split(r"\W", ast.unparse(each))[0] for each in statement.decorator_list)
    return not from_libraries.issuperset(decorators)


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
    try:
        names = set(_outer_names(symtable.symtable(ast.unparse(statement), "", "exec")))
    except SyntaxError:  # it can be no part of a recipe that works
        names = set()
    for node in ast.walk(statement):
        match node:
            case ast.Attribute(ast.Name(owner) | ast.Attribute(attr=owner), member):
                names |= {member} if owner in own_modules else set()
            case ast.alias(name):
                names.add(name)
            case ast.Constant(str(text)):  # such as "layers.wide:Net"
                first, *rest = re.split(r"[.:]", text)
                names |= set(rest[-1:]) if first in own_modules else set()
    return frozenset(names - {_ON_IMPORT})


def _outer_names(scope: symtable.SymbolTable) -> Iterator[str]:
    for symbol in scope.get_symbols():
        if symbol.is_referenced() and (symbol.is_global() or scope.get_type() != "function"):
            yield symbol.get_name()
    for inner in scope.get_children():
        yield from _outer_names(inner)


def _searches(statement: ast.stmt, own_modules: set[str]) -> bool:
    """As in `getattr(layers, config.kind)`."""
    for node in ast.walk(statement):
        match node:
            case ast.Call(
                ast.Name("getattr" | "vars"), [ast.Name(name) | ast.Attribute(attr=name), *_]
            ):
                if name in own_modules:
                    return True
    return False
