"""Which project files the definitions load."""

from __future__ import annotations

import os
from pathlib import Path

VARIABLE = "TRAINWRIGHT_PROJECTS"
_NOT_PROJECTS = ("workspace", "dagster")


def project_files() -> list[Path]:
    """`TRAINWRIGHT_PROJECTS` lists files and folders as `PATH` does. The default is `configs/`."""
    named = [Path(part) for part in os.environ.get(VARIABLE, "").split(os.pathsep) if part]
    files = []
    for path in named or filter(Path.is_dir, [Path("configs")]):
        found = (file for file in path.glob("[!.]*") if file.suffix.lower() in (".yaml", ".yml"))
        files += (
            sorted(f for f in found if f.stem not in _NOT_PROJECTS) if path.is_dir() else [path]
        )
    return list(dict.fromkeys(file.expanduser().resolve() for file in files))
