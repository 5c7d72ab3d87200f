"""Progress and messages on standard error. Standard output is kept for a command's result."""

import json
import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from ml.engine.base.journal import Event, Info, Progress, ProgressLines, Warn

_STEP_WIDTH = 10


class Terminal:
    def __init__(self, file: TextIO | None = None, steps: Iterable[str] = ()) -> None:
        self._width = max([_STEP_WIDTH, *map(len, steps)])
        self._console = Console(file=file, stderr=True, highlight=False, soft_wrap=True)
        self._lines = ProgressLines()
        self._bar: bars.Progress | None = None

    def say(self, step: str, text: str, style: str = "") -> None:
        self._console.print(Text.assemble((f"{step:<{self._width}} ", "bold"), (text, style)))

    def warn(self, step: str, text: str) -> None:
        self.say(step, f"warning: {text}", "yellow")

    def on_event(self, step: str, event: Event) -> None:
        if isinstance(event, Info):
            self.say(step, event.text, "dim")
        elif isinstance(event, Warn):
            self.warn(step, event.text)
        elif isinstance(event, Progress) and self._console.is_interactive:
            self._draw(step, event)
        elif isinstance(event, Progress) and (line := self._lines.line(event)):
            self.say(step, line)

    def clear(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None

    def _draw(self, step: str, event: Progress) -> None:
        label = f"{step:<{self._width}} {event.label}"
        if self._bar is None or self._bar.tasks[0].description != label or event.done == 0:
            self.clear()
            self._bar = bars.Progress(
                bars.TextColumn("{task.description}", markup=False),
                bars.BarColumn(24),
                bars.MofNCompleteColumn(),
                bars.TimeRemainingColumn(),
                bars.TextColumn("left  {task.fields[note]}", markup=False),
                console=self._console,
                transient=True,
                refresh_per_second=2,
                speed_estimate_period=120,
            )
            self._bar.add_task(label, total=event.total, completed=event.done, note="")
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=event.done, note=event.text)


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """Whatever a step or a library prints goes to standard error, C code and children included."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def result_console() -> Console:
    """For standard output. Users' text is never taken for markup."""
    width = None if sys.stdout.isatty() else 120
    return Console(highlight=False, markup=False, emoji=False, width=width)


def shown_path(path: Path) -> str:
    relative = os.path.relpath(path)
    return shlex.quote(str(path) if relative.startswith("..") else relative)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))
