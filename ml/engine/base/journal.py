"""A step's events, and the file that holds them as lines.

Rank 0 only appends to it. The terminal, Dagster and MLflow each read it at their own pace, from
whichever machine started the step, so none of them can hold training up.
"""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from pathlib import Path

from ml.engine.base.process import repeatedly

_SECONDS_BETWEEN_LINES = 15
_BAR = 20


@dataclass(frozen=True)
class Event:
    time: float = field(default_factory=time.time, kw_only=True)


@dataclass(frozen=True)
class Info(Event):
    text: str


@dataclass(frozen=True)
class Warn(Event):
    text: str


@dataclass(frozen=True)
class Progress(Event):
    label: str
    done: int
    total: int | None
    text: str = ""


@dataclass(frozen=True)
class Metrics(Event):
    step: int
    values: dict[str, float]


@dataclass(frozen=True)
class Validated(Event):
    """The metric that `fit` monitors, when `share` of its run is done.

    At the end of the run, `value` is the best that it reached.
    """

    name: str
    better: str
    value: float
    share: float


@dataclass(frozen=True)
class Attachment(Event):
    file: str


@dataclass(frozen=True)
class CheckResult(Event):
    name: str
    passed: bool
    text: str


@dataclass(frozen=True)
class Began(Event):
    """An attempt at the step. It may go over ground that an earlier attempt covered."""


Listener = Callable[[Event], None]
_STORED_KINDS: dict[str, type[Event]] = {
    "began": Began,
    "log": Info,
    "warning": Warn,
    "progress": Progress,
    "metrics": Metrics,
    "validated": Validated,
    "attachment": Attachment,
    "check": CheckResult,
}


class ProgressLines:
    """Progress as occasional lines, for a log or for a terminal that cannot redraw."""

    def __init__(self) -> None:
        self._label = ""
        self._first = 0
        self._started = self._shown = 0.0

    def line(self, event: Progress) -> str | None:
        """A line if one is due."""
        now, done, total = event.time, event.done, event.total
        if event.label != self._label or done <= self._first:
            self._label, self._first = event.label, done
            self._started = self._shown = now
            return None
        closes_shown_bar = done == total and self._shown > self._started
        if now - self._shown < _SECONDS_BETWEEN_LINES and not closes_shown_bar:
            return None
        self._shown = now
        if not total:
            return f"{self._label} {done:,}"
        pace = (now - self._started) / (done - self._first)
        left = timedelta(seconds=round(pace * (total - done)))
        bar = ("#" * (_BAR * done // total)).ljust(_BAR, "-")
        parts = [f"{self._label} [{bar}] {done:,}/{total:,}", f"{left} left", event.text]
        return ", ".join(filter(None, parts))


def append(file: Path, event: Event) -> None:
    kind = next(name for name, kind in _STORED_KINDS.items() if isinstance(event, kind))
    # The newline comes first too, so that a line torn by a crash cannot swallow the next.
    line = "\n" + json.dumps({"kind": kind, **asdict(event)}) + "\n"
    with file.open("a", encoding="utf-8") as journal:
        journal.write(line)


def read_from(file: Path, offset: int) -> tuple[list[Event], int]:
    """The whole events after `offset`, and the offset to go on from."""
    try:
        with file.open("rb") as journal:
            journal.seek(offset)
            data = journal.read()
    except FileNotFoundError:
        return [], offset
    whole = data[: data.rfind(b"\n") + 1]
    events = []
    for line in filter(None, whole.splitlines()):
        with suppress(ValueError):
            values = json.loads(line)
            events.append(_STORED_KINDS[values.pop("kind")](**values))
    return events, offset + len(whole)


@contextmanager
def following(file: Path, listener: Listener) -> Iterator[None]:
    """Passes on each event that is written while the block runs."""
    offset = file.stat().st_size if file.exists() else 0

    def catch_up() -> None:
        nonlocal offset
        events, offset = read_from(file, offset)
        for event in events:
            listener(event)

    try:
        with repeatedly(catch_up, 0.2):
            yield
    finally:
        catch_up()
