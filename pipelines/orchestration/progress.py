"""A step's progress as occasional lines, for a log or for a terminal that cannot redraw."""

from datetime import timedelta

from ml.engine.base.journal import Progress

_SECONDS_BETWEEN_LINES = 15
_BAR = 20


class ProgressLines:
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
