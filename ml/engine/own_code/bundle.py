"""The files of a user's recipe at one moment, and their place in a model's folder."""

from __future__ import annotations

import ast
import hashlib
import os
import shutil
import subprocess
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from pydantic import BaseModel

from ml.engine.base.config import digest
from ml.engine.base.errors import InputError

FOLDER = "trainwright_code"


class Commit(BaseModel):
    id: str
    dirty: bool
    """Some of the files differ from it, or are not in it."""


class Contents(BaseModel):
    """`code` in `model.json`. Files are named from `origin`."""

    origin: Path
    modules: dict[str, str]
    """Each module's file, by the name under which it is imported."""
    files: dict[str, str]
    """Each one's SHA-256."""
    left_out: dict[str, str]
    """Files and folders that the code names and that stay at `origin`, each with the reason."""
    git: Commit | None
    load: list[str]
    """The definitions that `Recipe.load` starts from."""
    evaluate: list[str]
    """Those that the step `evaluate` starts from."""
    evaluate_versions: list[int]
    """Of that step, and of any that it replaces."""
    requirements: list[str]


@dataclass(frozen=True)
class Bundle:
    contents: Contents
    files: dict[str, bytes]

    @cached_property
    def digest(self) -> str:
        """Comments, layout and the place of the whole do not count. Versions are tagged with it."""
        meanings = {
            name: _meaning(data) if name.endswith(".py") else self.contents.files[name]
            for name, data in self.files.items()
        }
        return f"code-{digest(meanings)}"

    def write(self, folder: Path) -> None:
        for name, data in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)

    @classmethod
    def read(cls, folder: Path, contents: Contents) -> Bundle:
        for name in (*contents.files, *contents.left_out, *contents.modules.values()):
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise InputError(f"{folder} is damaged: it lists {name}, which lies outside it")
        files = {name: (folder / name).read_bytes() for name in contents.files}
        for name, data in files.items():
            if sha256(data) != contents.files[name]:
                raise InputError(
                    f"{folder / name} has been changed since the model was made. If it is in a "
                    "downloaded copy of a registered version, delete that, and it is fetched again"
                )
        return cls(contents, files)


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def module_name_of(file: Path) -> str:
    """For a file that a reference names by its path."""
    return f"_recipe_{digest(str(file))}"


@lru_cache(1024)
def parsed(source: bytes) -> ast.Module:
    """Empty if it is no Python, and so can be no part of a recipe that works."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


@lru_cache(1024)
def _meaning(source: bytes) -> str:
    return digest(ast.unparse(parsed(source)))


class Repository:
    """What git knows of some files. Without git, or outside a repository, it knows nothing."""

    def __init__(self, file: Path) -> None:
        """The one that holds the file. One that ignores the file, as in `.venv`, does not count."""
        self._root = file.parent
        top = self._ask("rev-parse", "--show-toplevel").rstrip("\n")
        self._exists = bool(top)
        if top:
            self._root = Path(top)
            self._exists = not self.ignored([file])

    def ignored(self, files: Iterable[Path]) -> set[Path]:
        inside = self._inside(files)
        said = self._ask("check-ignore", "-z", "--stdin", text="\0".join(inside)) if inside else ""
        return {inside[name] for name in said.split("\0") if name}

    def commit(self, files: Iterable[Path]) -> Commit | None:
        """Changes to other files do not make it dirty."""
        head = self._ask("rev-parse", "--verify", "--quiet", "HEAD").strip() if self._exists else ""
        if not head:
            return None
        names = self._inside(files)
        changes = self._ask("--literal-pathspecs", "status", "--porcelain", "-uall", "--", *names)
        return Commit(id=head, dirty=bool(changes))

    def _inside(self, files: Iterable[Path]) -> dict[str, Path]:
        real = {file.resolve(): file for file in files} if self._exists else {}
        return {str(path): file for path, file in real.items() if path.is_relative_to(self._root)}

    def _ask(self, *arguments: str, text: str = "") -> str:
        if not shutil.which("git"):
            return ""
        command = ["git", "--no-optional-locks", "-C", str(self._root), *arguments]
        done = subprocess.run(command, input=os.fsencode(text), capture_output=True)
        return os.fsdecode(done.stdout)
