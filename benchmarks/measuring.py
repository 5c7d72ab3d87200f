"""Runs the `trainwright` command, and measures its time and the memory of all its processes."""

from __future__ import annotations

import io
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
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
    cpu_seconds: float
    peak_gb: float
    """The largest sampled sum of resident sizes. Shared pages count repeatedly."""
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output)

    def steps(self, status: str) -> list[str]:
        return [name for name, step in self.json["steps"].items() if step["status"] == status]


def watched(action: Callable[[], str]) -> Measured:
    """All processes below this one count, such as a server that `action` asks."""
    started, spent, peak = time.monotonic(), _cpu_seconds(), 0
    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(action)
        while not result.done():
            wait([result], min(1, 0.05 + (time.monotonic() - started) / 20))
            with suppress(psutil.Error):
                peak = max(peak, sum(own.memory_info().rss for own in _below()))
    return Measured(time.monotonic() - started, _cpu_seconds() - spent, peak / 1e9, result.result())


def _below() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def _cpu_seconds() -> float:
    seconds = sum(os.times()[2:4])
    for process in _below():
        with suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def program(home: Path, *arguments: object, may_fail: bool = False, log: Any = None) -> Measured:
    """`log` is a file for its standard error."""
    words = list(map(str, arguments))
    environment = {**os.environ, "TRAINWRIGHT_HOME": str(home)}

    def run() -> str:
        with TemporaryFile("w+") as output:
            status = subprocess.call(words, stdout=output, stderr=log, env=environment)
            if status and not may_fail:
                sys.exit(f"{' '.join(words)} ended with status {status}")
            output.seek(0)
            return output.read()

    return watched(run)


def trainwright(home: Path, *arguments: object, may_fail: bool = False) -> Measured:
    return program(home, PROGRAM, *arguments, may_fail=may_fail)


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
