"""Which of the files that code names a model may carry. It takes no secret and no data set."""

# Any text may be tried as a path here, and `os.path` answers where `Path` would raise.
# ruff: noqa: PTH110, PTH112, PTH113, PTH117, PTH207

import ast
import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from ml.engine.own_code.bundle import parsed
from ml.engine.own_code.named_paths import UNKNOWN, named_paths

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
