"""Where things are. Entry points read that from the environment once, and pass it down."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ml.engine.base.errors import ProjectError
from ml.engine.store.bucket_store import home_folder, open_store
from ml.engine.store.sources import Scanner
from ml.engine.store.store import Store
from ml.engine.tracking.client import Tracker

PROJECTS_VARIABLE = "TRAINWRIGHT_PROJECTS"
_NOT_PROJECTS = ("workspace", "dagster")


@dataclass(frozen=True)
class State:
    home: Path
    store: Store
    tracker: Tracker

    @classmethod
    def from_environment(cls) -> Self:
        home = home_folder()
        try:
            store = open_store(os.environ.get("TRAINWRIGHT_STORE"), home)
        except ValueError as problem:
            raise ProjectError(f"TRAINWRIGHT_STORE: {problem}") from None
        uris = os.environ.get("MLFLOW_TRACKING_URI"), os.environ.get("MLFLOW_REGISTRY_URI")
        return cls(home, store, Tracker(home, *uris, store.url and f"{store.url}/_artifacts"))

    @property
    def scanner(self) -> Scanner:
        return Scanner(self.home)


def project_files() -> list[Path]:
    """`TRAINWRIGHT_PROJECTS` lists files and folders as `PATH` does. The default is `configs/`."""
    named = [Path(part) for part in os.environ.get(PROJECTS_VARIABLE, "").split(os.pathsep) if part]
    if not named and Path("configs").is_dir():
        named = [Path("configs")]
    return projects_in(named)


def projects_in(paths: Iterable[Path]) -> list[Path]:
    """Each path is a project file, or a folder of them."""
    files: list[Path] = []
    for path in map(Path.expanduser, paths):
        if path.is_dir():
            files += filter(_is_project, sorted(path.glob("[!.]*")))
        else:
            files.append(path)
    return list(dict.fromkeys(file.resolve() for file in files))


def _is_project(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml") and file.stem not in _NOT_PROJECTS
