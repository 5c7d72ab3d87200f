"""Finds the user's modules that a recipe may import, by reading them. It runs none of them.

A module is the user's unless it is installed. The recipe's own package always is.
"""

import ast
import re
import sys
from collections.abc import Iterable
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

from ml.engine.own_code.bundle import module_name_of, parsed

_OURS = ("trainwright", "ml", "pipelines")
_IMPORTERS = ("import_module", "__import__")
_LISTERS = ("iter_modules", "walk_packages")
_NAMED_IN_TEXT = re.compile(r"(?P<module>[A-Za-z_][\w.]*)[:.](?P<member>\w+)")


def find_modules(references: list[str], requirements: Iterable[str]) -> dict[str, Path]:
    """Each one's file. The first reference is the recipe's; all are `module:member`."""
    search = _Search(references[0].rpartition(":")[0], requirements)
    for reference in references:
        search.add_reference(reference)
    while search.unread:
        search.read(search.unread.pop())
    return search.found


def spec_of(module: str) -> ModuleSpec | None:
    """Found without importing the packages around it."""
    if loaded := sys.modules.get(module):
        return getattr(loaded, "__spec__", None)
    package, _, last = module.rpartition(".")
    if not last.isidentifier():
        return None
    if not package:
        return find_spec(module)
    parent = spec_of(package)
    return parent and PathFinder.find_spec(last, list(parent.submodule_search_locations or ()))


def called_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", getattr(call.func, "id", ""))


class _Search:
    def __init__(self, recipe_module: str, requirements: Iterable[str]) -> None:
        self.found: dict[str, Path] = {}
        self.unread: list[str] = []
        required = (re.split(r"[^\w-]", line)[0].replace("-", "_") for line in requirements)
        self._is_users = dict.fromkeys((*_OURS, *sys.stdlib_module_names, *required), False)
        top = recipe_module.partition(".")[0]
        if not recipe_module.endswith(".py") and top not in _OURS:
            self._is_users[top] = True

    def add_reference(self, reference: str) -> None:
        module = reference.rpartition(":")[0]
        if not module.endswith(".py"):
            self._add(module)
        elif Path(module).is_file():
            self._note(module_name_of(Path(module)), Path(module).absolute())

    def read(self, module: str) -> None:
        file = self.found[module]
        if file.suffix != ".py" or not file.is_file():
            return
        package = module if file.stem == "__init__" else module.rpartition(".")[0]
        for node in ast.walk(parsed(file.read_bytes())):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self._add(alias.name)
            elif isinstance(node, ast.ImportFrom):
                base = _absolute("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    self._add(f"{base}.{alias.name}")
                if node.names[0].name == "*":  # `__all__` may list modules
                    self._add_package(base)
            elif isinstance(node, ast.Call) and called_name(node) in _IMPORTERS and node.args:
                self._add_computed(node.args[0], package, file)
            elif isinstance(node, ast.Call) and called_name(node) in _LISTERS:
                self._add_folder(package, file.parent)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self._add_named(node.value)

    def _add(self, module: str) -> None:
        """And the packages around it. Its last part may be a member, and no module."""
        parts = module.split(".")
        if not self._belongs_to_user(parts[0]):
            return
        for length in range(1, len(parts) + 1):
            name = ".".join(parts[:length])
            if file := _file_of(name):
                self._note(name, file)

    def _add_computed(self, name: ast.expr, package: str, file: Path) -> None:
        """For a name that is known only when it runs, all that the name could be."""
        if isinstance(name, ast.Constant):
            self._add(_absolute(str(name.value), package))
            return
        first = name.values[0] if isinstance(name, ast.JoinedStr) else getattr(name, "left", None)
        prefix = str(first.value).rpartition(".")[0] if isinstance(first, ast.Constant) else ""
        if prefix:
            self._add_package(_absolute(prefix, package))
        else:
            self._add_folder(package, file.parent)

    def _add_package(self, package: str) -> None:
        file = _file_of(package) if self._belongs_to_user(package.partition(".")[0]) else None
        if file and file.stem == "__init__":
            self._add_folder(package, file.parent)

    def _add_folder(self, package: str, folder: Path) -> None:
        for file in folder.rglob("*.py") if package else folder.glob("*.py"):
            parts = file.relative_to(folder).with_suffix("").parts
            self._add(".".join([package, *parts]).removesuffix(".__init__").lstrip("."))

    def _add_named(self, text: str) -> None:
        """Text such as "layers.wide:Net" or "layers.wide.Net", but not "layers.json"."""
        named = _NAMED_IN_TEXT.fullmatch(text)
        if not (named and self._belongs_to_user(text.replace(":", ".").partition(".")[0])):
            return
        file = _file_of(named["module"])
        defines = re.compile(rf"(?m)^(def|class) {named['member']}\b".encode())
        if _file_of(text) or (file and file.is_file() and defines.search(file.read_bytes())):
            self._add(text.replace(":", "."))

    def _note(self, module: str, file: Path) -> None:
        if module not in self.found:
            self.found[module] = file
            self.unread.append(module)

    def _belongs_to_user(self, top: str) -> bool:
        if top not in self._is_users:
            spec = spec_of(top)
            places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
            roots = [Path(place).parent for place in places if place]
            self._is_users[top] = bool(roots) and not any(map(_holds_libraries, roots))
        return self._is_users[top]


def _file_of(module: str) -> Path | None:
    """A package without an `__init__.py` gets the path that one would have."""
    spec = spec_of(module)
    if spec is None:
        return None
    if spec.has_location and spec.origin:
        return Path(spec.origin).absolute() if Path(spec.origin).is_file() else None
    folders = [Path(place).absolute() for place in spec.submodule_search_locations or ()]
    return next((folder / "__init__.py" for folder in folders if folder.is_dir()), None)


def _holds_libraries(folder: Path) -> bool:
    return folder.name.endswith("-packages") or any(folder.glob("*.dist-info"))


def _absolute(module: str, package: str) -> str:
    name = module.lstrip(".")
    level = len(module) - len(name)
    if not level:
        return name
    return f"{package.rsplit('.', level - 1)[0]}.{name}".rstrip(".")
