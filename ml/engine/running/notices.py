"""Tells the addresses under `notify` of a failure or a decision, once.

A process of its own sends each message, so that no endpoint can hold a run up. Only that process
reads the URL from its variable, and all that it prints is thrown away.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from ml.engine.base.config import digest
from ml.engine.base.errors import Unavailable, explain, without_credentials
from ml.engine.base.files import read_note, write_json
from ml.engine.project.project import Project
from ml.engine.project.schema import Notice, NoticeEvent
from ml.engine.project.state import State
from ml.engine.running.gate import Decision

_LONGEST_REASON = 1500  # characters; chat services refuse a long message
_SENDER = Path(__file__).with_name("notice_sender.py")
_senders: dict[Path, subprocess.Popen[bytes]] = {}
"""Those that this process has started, by their notes."""


@dataclass(frozen=True)
class Notifier:
    project: str
    addresses: Sequence[Notice]
    state: State

    @classmethod
    def of(cls, project: Project) -> Self:
        return cls(project.name, project.notify, project.state)

    @contextmanager
    def reporting(self, about: str) -> Iterator[None]:
        """For what fails before there is a run. A cause that lasts is told of once a day."""
        try:
            yield
        except Unavailable:
            raise
        except Exception as error:
            cause = f"{about}: {explain(error)}"
            self.failed([str(datetime.now(UTC).date()), cause], cause, {})
            raise

    def unset(self) -> list[str]:
        """The variables that should hold a URL, and are empty here."""
        return [each.url_from for each in self.addresses if not os.environ.get(each.url_from)]

    def failed(self, occasion: object, cause: str, links: Mapping[str, str | None]) -> None:
        """Nothing is sent if this occasion has been told of."""
        summary = cause.partition("\n\nTraceback")[0]
        self._tell("failed", occasion, "a run failed", summary, links)

    def decided(self, decision: Decision, links: Mapping[str, str | None]) -> None:
        if decision.verdict == "unchanged":
            return
        tracker = self.state.tracker
        pages = {
            "Version": tracker.page(f"models/{self.project}/versions/{decision.version}"),
            "Comparison": decision.page and decision.page.link,
            **links,
        }
        if decision.verdict == "promoted":
            headline = f"version {decision.version} is the champion"
            self._tell("promoted", time.time(), headline, decision.reason, pages)
        else:  # the gate may give the same refusal at every tick
            headline = f"version {decision.version} is not promoted"
            self._tell("not_promoted", decision.reason, headline, decision.reason, pages)

    def undelivered(self) -> list[dict[str, Any]]:
        """For each address whose last message did not arrive, the note of that message."""
        notes = [read_note(file, {}) for file in self._folder.glob("*.json")]
        ended = sorted((note for note in notes if "problem" in note), key=lambda note: note["time"])
        last = {note["variable"]: note for note in ended}
        wanted = {each.url_from for each in self.addresses}
        return [note for variable, note in last.items() if variable in wanted and note["problem"]]

    @property
    def _folder(self) -> Path:
        return self.state.store.note(self.project, "notices")

    def _tell(
        self,
        event: NoticeEvent,
        occasion: object,
        headline: str,
        reason: str,
        links: Mapping[str, str | None],
    ) -> None:
        if len(reason) > _LONGEST_REASON:
            reason = f"{reason[:_LONGEST_REASON]}…"
        addresses = (f"{name}: {url}" for name, url in links.items() if url)
        body = "\n".join([without_credentials(reason), "", *addresses]).strip()
        message = {"event": event, "title": f"{self.project}: {headline}", "body": body}
        for variable in {each.url_from for each in self.addresses if event in each.events}:
            try:
                _send(
                    self._folder / f"{digest([event, occasion, variable])}.json", variable, message
                )
            except OSError as error:  # the full disk that failed the run, perhaps
                print(f"warning: no message could be sent to {variable}: {error}", file=sys.stderr)


def await_delivery(seconds: float) -> list[str]:
    """Why messages of this process did not arrive. One that takes longer goes on by itself."""
    deadline = time.monotonic() + seconds
    while any(sender.poll() is None for sender in _senders.values()):
        if time.monotonic() > deadline:
            break
        time.sleep(0.05)
    notes = [read_note(file, {}) for file in _senders]
    _senders.clear()
    return [note["problem"] for note in notes if note.get("problem")]


def _send(note: Path, variable: str, message: Mapping[str, str]) -> None:
    note.parent.mkdir(parents=True, exist_ok=True)
    try:
        note.touch(exist_ok=False)
    except FileExistsError:
        return
    try:
        write_json(note, {**message, "variable": variable, "time": datetime.now(UTC).isoformat()})
    except OSError:
        note.unlink()  # an empty note would count as sent
        raise
    _senders[note] = subprocess.Popen(
        [sys.executable, "-P", _SENDER, note],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
