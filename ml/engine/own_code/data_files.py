"""Which of the files that code names a model may carry. It takes no secret and no data set."""

# Any text may be tried as a path here, and `os.path` answers where `Path` would raise.
# ruff: noqa: PTH110, PTH112, PTH113, PTH117, PTH207

import ast
import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, product
from pathlib import Path

from ml.engine.own_code.bundle import parsed
from ml.engine.own_code.modules import called_name

_MOST_BYTES = 10_000_000
_MOST_FILES = 1000
"""Both for all that one path or pattern names."""
_TOO_LARGE = f"over {_MOST_BYTES // 10**6} MB or {_MOST_FILES:,} files"
SECRET = "may be a secret"
_SECRET_NAME = re.compile(
    r"^\.|^id_(rsa|dsa|ecdsa|ed25519)|^local_settings\.|\.(env|pem|key|p12|pfx|jks|keytab)$"
    r"|(^|[_.-])(secrets?|credentials?|creds|passwords?|token|(api|access|private)[_-]?keys?"
    r"|service[_-]?account)(\.\w+)?$",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----\s*(\\n)?\s*[A-Za-z0-9+/]{16}")
UNKNOWN = "\0"
_ROOT = "\1"
"""It starts each path that comes from the place of the code."""
_JOINING = {"Path", "PurePath", "join", "joinpath", "glob", "str", "fspath", "as_file", "as_posix"}
_JOINING |= {"abspath", "realpath", "normpath", "resolve", "absolute", "expanduser"}
_IN_A_PACKAGE = {"files", "get_data", "read_text", "read_binary", "open_text", "open_binary"}
_PASSES = 3
"""A name may be used above its assignment, or in another module."""
_MOST_VALUES = 64


def is_secret(file: Path) -> bool:
    """By its name, or a private key in it. A module so named counts only if it assigns text."""
    data = file.read_bytes() if file.is_file() else b""
    if _PRIVATE_KEY.search(data):
        return True
    if not any(_SECRET_NAME.search(path.name) for path in (file, file.resolve())):
        return False
    return file.suffix != ".py" or any(map(_assigns_text, ast.walk(parsed(data))))


def _assigns_text(node: ast.AST) -> bool:
    match node:
        case ast.Assign(value=value) | ast.AnnAssign(value=value) | ast.keyword(value=value):
            values = [value]
        case ast.Dict(values=inner) | ast.Tuple(elts=inner) | ast.List(elts=inner):
            values = list(inner)
        case _:
            return False
    return any(isinstance(getattr(value, "value", None), str | bytes) for value in values)


def find_data_files(
    trees: Mapping[Path, ast.Module], modules: Mapping[str, Path], barred: Sequence[Path]
) -> dict[Path, str | None]:
    """Each with the reason to leave it out, if there is one. `barred` holds data, or our state."""
    code_folders = {folder for file in trees for folder in file.parents}
    found: dict[Path, str | None] = {}
    for named in sorted(named_paths(trees, modules)):
        pattern = Path(named.replace(UNKNOWN, "*"))
        is_vague = pattern.name == "*" or pattern in trees
        folder = pattern.parent if is_vague else pattern
        if folder in code_folders:
            # All of that folder would be too much, so only the files that the code spells out.
            groups = [[folder / text] for text in _texts(trees) if os.path.isfile(folder / text)]
        else:
            groups = [_matches(pattern)]
        for group in groups:
            paths = [Path(os.path.normpath(path)) for path in group]
            paths = [path for path in paths if path not in code_folders]
            for path, reason in _judge(paths, barred).items():
                if path not in found or reason is None:
                    found[path] = reason
    return {path: reason for path, reason in found.items() if path not in trees}


def _matches(pattern: Path) -> list[Path]:
    if os.path.exists(pattern):
        return [pattern]
    fixed = next(folder for folder in pattern.parents if os.path.isdir(folder))
    # Unlike `Path.glob`, this stays out of hidden folders.
    names = glob.iglob(str(pattern.relative_to(fixed)), root_dir=fixed, recursive=True)
    matches = [fixed / name for name in islice(names, _MOST_FILES + 1)]
    return [fixed] if len(matches) > _MOST_FILES else matches


def _judge(paths: list[Path], barred: Sequence[Path]) -> dict[Path, str | None]:
    everything = (entry for path in paths for entry in _entries(path, barred))
    verdicts = dict(islice(everything, _MOST_FILES + 1))
    files = [file for file, reason in verdicts.items() if reason is None]
    if len(verdicts) > _MOST_FILES or sum(file.stat().st_size for file in files) > _MOST_BYTES:
        return dict.fromkeys(paths, _TOO_LARGE)
    return verdicts | {file: SECRET for file in files if is_secret(file)}


def _entries(path: Path, barred: Sequence[Path]) -> Iterator[tuple[Path, str | None]]:
    if any(path.resolve().is_relative_to(place) for place in barred):
        yield path, "data of the project"
    elif not os.access(path, os.R_OK):
        yield path, "not readable"
    elif path.is_file():
        yield path, SECRET if _SECRET_NAME.search(path.parent.name.lstrip(".")) else None
    elif path.is_dir():
        for inner in sorted(path.glob("[!.]*")):
            if inner.name != "__pycache__":
                yield from _entries(inner, barred)


def _texts(trees: Mapping[Path, ast.Module]) -> set[str]:
    nodes = (node for tree in trees.values() for node in ast.walk(tree))
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {text for text in values if isinstance(text, str) and not os.path.isabs(text)}


def named_paths(trees: Mapping[Path, ast.Module], modules: Mapping[str, Path]) -> set[str]:
    """Those that code builds from its own place, as in `Path(__file__).parent / "labels.json"`.

    They are worked out by reading it. A part that is known only when it runs becomes `UNKNOWN`.
    """
    shared: dict[str, set[str]] = {}
    readers = [_Reader(file, tree, modules, shared) for file, tree in trees.items()]
    for _ in range(_PASSES):
        for reader in readers:
            reader.learn_names()
    used = (path for reader in readers for path in reader.used_paths())
    return {os.path.normpath(path.removeprefix(_ROOT)) for path in used}


class _Reader:
    def __init__(
        self, file: Path, tree: ast.Module, modules: Mapping[str, Path], shared: dict[str, set[str]]
    ) -> None:
        self._file = file
        self._tree = tree
        self._modules = modules
        self._shared = shared
        self._own: dict[str, set[str]] = {}
        self._assignments = [
            node for node in ast.walk(tree) if isinstance(node, ast.Assign | ast.AnnAssign)
        ]

    def learn_names(self) -> None:
        for node in self._assignments:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            name = getattr(target, "id", getattr(target, "attr", ""))
            values = self._values(node.value)
            # Plain text is taken only from a constant, since a variable may hold any other.
            known = values if name.isupper() else _rooted(values)
            if name and known:
                self._own.setdefault(name, set()).update(known)
                self._shared.setdefault(name, set()).update(known)

    def used_paths(self) -> Iterator[str]:
        """Each as far as it is built. A folder that only gets a name is not used yet."""
        waiting: list[ast.AST] = [self._tree]
        while waiting:
            node = waiting.pop()
            if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("sys.path."):
                continue
            if isinstance(node, ast.Assign | ast.AnnAssign):
                paths = _rooted(self._values(node.value))
                yield from (path for path in paths if not Path(path.removeprefix(_ROOT)).is_dir())
                if node.value and not paths:
                    waiting.append(node.value)
            elif paths := _rooted(self._values(node)):
                yield from paths
            else:
                waiting += ast.iter_child_nodes(node)

    def _values(self, node: ast.AST | None) -> set[str]:
        match node:
            case ast.Constant(value=str(text)):
                return {text}
            case ast.Name(id="__file__"):
                return {f"{_ROOT}{self._file}"}
            case ast.Subscript(value=ast.Name(id="__path__")):
                return {f"{_ROOT}{self._file.parent}"}
            case ast.Attribute(value=module, attr="__file__"):
                return {f"{_ROOT}{self._module_file(module) or self._file}"}
            case ast.Attribute(value=path, attr="parent"):
                return _parents(self._values(path), 1)
            case ast.Subscript(ast.Attribute(path, "parents"), ast.Constant(value=int(index))):
                return _parents(self._values(path), index + 1)
            case ast.Name(id=name) | ast.Attribute(attr=name):
                return self._own.get(name) or self._shared.get(name) or {UNKNOWN}
            case ast.BinOp(left, ast.Div(), right):
                return _joined([self._values(left), self._values(right)], "/")
            case ast.BinOp(left, ast.Add(), right):
                return _joined([self._values(left), self._values(right)], "")
            case ast.JoinedStr(values=parts):
                return _joined([self._values(part) for part in parts], "")
            case ast.FormattedValue(value=inner):
                return self._values(inner)
            case ast.Call():
                return self._result(node)
        return {UNKNOWN}

    def _result(self, call: ast.Call) -> set[str]:
        name = called_name(call)
        if name in ("getfile", "getsourcefile"):
            return {f"{_ROOT}{self._file}"}
        if name in _IN_A_PACKAGE and call.args and (file := self._module_file(call.args[0])):
            return _joined([{f"{_ROOT}{file.parent}"}, *map(self._values, call.args[1:2])], "/")
        if name not in (*_JOINING, "dirname", "with_name", "with_suffix", "rglob"):
            return {UNKNOWN}
        owner = _rooted(self._values(getattr(call.func, "value", None)))
        arguments = [self._values(argument) for argument in call.args]
        if name in _JOINING:
            return _joined([owner, *arguments] if owner else arguments, "/")
        if name == "dirname" and arguments:
            return _parents(arguments[0], 1)
        if name == "with_name":
            return _joined([_parents(owner, 1), *arguments], "/")
        if name == "with_suffix":
            return _joined([{str(Path(path).with_suffix("")) for path in owner}, *arguments], "")
        return _joined([owner, {"**"}, *arguments], "/")

    def _module_file(self, node: ast.expr) -> Path | None:
        name = str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node)
        return self._file if name in ("__package__", "__name__") else self._modules.get(name)


def _rooted(values: set[str]) -> set[str]:
    return {value for value in values if value.startswith(_ROOT)}


def _joined(parts: list[set[str]], between: str) -> set[str]:
    combinations = islice(product(*map(sorted, parts)), _MOST_VALUES)
    return {between.join(combination) for combination in combinations} or {UNKNOWN}


def _parents(values: set[str], levels: int) -> set[str]:
    found = set()
    for value in _rooted(values):
        with suppress(IndexError):
            parent = Path(value.removeprefix(_ROOT)).parents[levels - 1]
            found.add(f"{_ROOT}{parent}")
    return found or {UNKNOWN}
