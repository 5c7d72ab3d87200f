"""A step's progress as occasional lines, for a log or for a terminal that cannot redraw."""

from __future__ import annotations

import time
from datetime import timedelta

from ml.engine.base.journal import Event

_SECONDS_BETWEEN_LINES = 15
_BAR = 20


class ProgressLines:
    def __init__(self) -> None:
        self._label, self._first = "", 0
        self._started = self._shown = 0.0

    def line(self, event: Event) -> str | None:
        """A line if one is due."""
        now, done, total = event.get("time", time.time()), event["done"], event["total"]
        if event["label"] != self._label or done <= self._first:
            self._label, self._first, self._started, self._shown = event["label"], done, now, now
            return None
        closes_shown_bar = done == total and self._shown > self._started
        if now - self._shown < _SECONDS_BETWEEN_LINES and not closes_shown_bar:
            return None
        self._shown = now
        if not total:
            return f"{self._label} {done:,}"
        left = timedelta(
            seconds=round((now - self._started) / (done - self._first) * (total - done))
        )
        bar = ("#" * (_BAR * done // total)).ljust(_BAR, "-")
        parts = [f"{self._label} [{bar}] {done:,}/{total:,}", f"{left} left", event.get("text")]
        return ", ".join(filter(None, parts))
