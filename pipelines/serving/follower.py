"""Keeps the pool on the version that an alias names. Whatever goes wrong, the old one goes on."""

import threading
import time
from collections.abc import Callable

from ml.engine.base.errors import Failure
from ml.engine.serving.following import Alias, Version
from ml.engine.tracking.client import brief

_SECONDS_BETWEEN_LOOKS = 1
_SECONDS_OF_SILENCE = 10
_FIRST_RETRY, _LAST_RETRY = 10, 600  # seconds. Each try of a bad version costs a worker.


class Follower:
    def __init__(
        self,
        alias: Alias,
        number: int | None,
        switch: Callable[[Version], None],
        say: Callable[[str], None],
        warn: Callable[[str], None],
    ) -> None:
        """`switch` returns once that version serves, or raises `Failure`."""
        self._alias, self._number, self._switch = alias, number, switch
        self._say, self._warn = say, warn
        self._problem: str | None = None
        self._asking_since: float | None = None
        self._refused: tuple[int, str] | None = None
        self._retry_at = self._delay = 0.0
        self._stopped = threading.Event()

    @property
    def problem(self) -> str | None:
        """Why the version that serves may not be the alias's."""
        since = self._asking_since
        if since and time.monotonic() - since > _SECONDS_OF_SILENCE:
            return self._problem or "MLflow does not answer"
        return self._problem

    def start(self) -> None:
        """As a daemon, so that a silent MLflow cannot delay the server's end."""
        threading.Thread(target=self._follow, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _follow(self) -> None:
        while not self._stopped.wait(_SECONDS_BETWEEN_LOOKS):
            try:
                problem = self._look()
            except Exception as error:  # each kind of registry has its own
                problem = brief(error)
            if problem not in (None, self._problem) and not self._stopped.is_set():
                self._warn(f"{problem}; the model that is loaded goes on")
            self._problem = problem

    def _look(self) -> str | None:
        self._asking_since = time.monotonic()
        try:
            number = self._alias.number()
        finally:
            self._asking_since = None
        if self._refused and self._refused[0] != number:
            self._refused, self._delay = None, 0
        if number == self._number:
            return None
        if number is None:
            return f"{self._alias.project} has no {self._alias.name} any more"
        if not self._refused or time.monotonic() > self._retry_at:
            self._try(number)
        return self._refused and self._refused[1]

    def _try(self, number: int) -> None:
        try:
            self._switch(self._alias.fetch(number))
        except Failure as cause:
            self._refused = number, f"version {number} does not load: {brief(cause)}"
            self._delay = min(2 * self._delay or _FIRST_RETRY, _LAST_RETRY)
            self._retry_at = time.monotonic() + self._delay
        else:
            self._number, self._refused, self._delay = number, None, 0
            self._say(f"version {number} serves now")
