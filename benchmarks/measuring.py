"""Runs the `trainwright` command, and measures its time and the memory of all its processes."""

from __future__ import annotations

import io
import json
import os
import subprocess
import sys
import time
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import psutil

PROGRAM = Path(sys.executable).with_name("trainwright")


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_gb: float
    """The largest sum of resident sizes, sampled each second. Shared pages count repeatedly."""
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output)

    def steps(self, status: str) -> list[str]:
        return [name for name, step in self.json["steps"].items() if step["status"] == status]


def trainwright(home: Path, *arguments: object, may_fail: bool = False) -> Measured:
    command = [str(PROGRAM), *map(str, arguments)]
    environment = {**os.environ, "TRAINWRIGHT_HOME": str(home)}
    with TemporaryFile("w+") as output:
        started, peak = time.monotonic(), 0
        process = subprocess.Popen(command, stdout=output, env=environment)
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
            with suppress(psutil.Error):
                root = psutil.Process(process.pid)
                peak = max(peak, sum(p.memory_info().rss for p in [root, *root.children(True)]))
        seconds = time.monotonic() - started
        if process.returncode and not may_fail:
            sys.exit(f"{' '.join(command)} ended with status {process.returncode}")
        output.seek(0)
        return Measured(seconds, peak / 1e9, output.read())


def new_folder(path: str) -> Path:
    """A benchmark that found earlier work would measure the cache."""
    folder = Path(path).resolve()
    if folder.exists():
        sys.exit(f"{folder} exists; name a new folder")
    folder.mkdir(parents=True)
    return folder


def link_tables(pubtables: Path, folder: Path, split: str, count: int | None) -> None:
    for label in sorted((pubtables / split).glob("*.xml"))[:count]:
        stem = label.stem
        for name in (f"{split}/{stem}.xml", f"images/{stem}.jpg", f"words/{stem}_words.json"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(pubtables / name)


def step_seconds(run: Measured) -> dict[str, float]:
    return {
        name: json.loads(Path(step["path"], "step.json").read_text())["seconds"]
        for name, step in run.json["steps"].items()
        if name != "register"
    }


def report(**figures: object) -> None:
    print(json.dumps(figures, indent=2), flush=True)


def command(*arguments: object) -> Any:
    """In this process, so that no figure is mostly imports."""
    from pipelines.cli import app

    with redirect_stdout(io.StringIO()) as output:
        status = app([*map(str, arguments), "--json"], standalone_mode=False)
    if status:
        sys.exit(f"{arguments} ended with status {status}")
    return json.loads(output.getvalue())
