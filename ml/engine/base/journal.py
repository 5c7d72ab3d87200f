"""A step's events, as lines in a file.

Rank 0 only appends to it. The terminal, Dagster and MLflow each read it at their own pace, from
whichever machine started the step, so none of them can hold training up.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ml.engine.base.process import repeatedly

Event = dict[str, Any]


def append(file: Path, kind: str, /, **details: Any) -> None:
    # The newline comes first too, so that a line torn by a crash cannot swallow the next.
    line = "\n" + json.dumps({"kind": kind, "time": time.time(), **details}) + "\n"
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
    whole, events = data[: data.rfind(b"\n") + 1], []
    for line in filter(None, whole.splitlines()):
        with suppress(ValueError):
            events.append(json.loads(line))
    return events, offset + len(whole)


@contextmanager
def following(file: Path, listener: Callable[[Event], None]) -> Iterator[None]:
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
