"""The folder through which a supervisor and its ranks talk, on one machine or several."""

from __future__ import annotations

import json
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from ml.engine.launch.job import Job

_REPORT_BYTES = 32_768


@dataclass(frozen=True)
class Report:
    """How one rank ended. An exit status proves nothing, so each rank says so itself.

    Only for one that died without a word does its agent write it.
    """

    rank: int
    ending: Literal["done", "stopped", "bad input", "failed", "lost a peer", "died"]
    text: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    written: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Attempt:
    folder: Path

    @classmethod
    def create(cls, folder: Path, job: Job) -> Attempt:
        folder.mkdir(parents=True)
        (folder / "job.json").write_text(job.model_dump_json(), "utf-8")
        for rank in range(job.runtime.world_size):
            # Space is taken now, so that a rank can still report a full disk.
            (folder / f"rank-{rank}.json").write_bytes(b" " * _REPORT_BYTES)
        return cls(folder)

    @property
    def job(self) -> Job:
        return Job.model_validate_json((self.folder / "job.json").read_bytes())

    @property
    def stop_file(self) -> Path:
        return self.folder / "stop"

    def command(self, module: str) -> list[str]:
        return command(module, self.folder)

    def report(self, report: Report) -> None:
        with (self.folder / f"rank-{report.rank}.json").open("r+b") as file:
            file.write(json.dumps(asdict(report)).encode())

    def reports(self) -> list[Report]:
        """The earliest first."""
        reports = []
        for file in self.folder.glob("rank-*.json"):
            with suppress(ValueError):
                reports.append(Report(**json.loads(file.read_bytes())))
        return sorted(reports, key=lambda report: report.written)


def command(module: str, *arguments: object) -> list[str]:
    # `trainwright` finds our `ml`, even where a user's own comes first on the path.
    name = f"ml.engine.launch.{module}"
    code = f"import trainwright, runpy; runpy.run_module('{name}', None, '__main__', True)"
    return [sys.executable, "-P", "-c", code, *map(str, arguments)]


def describe_death(who: str, status: int) -> str:
    """For a process that ended without a report. A negative status is the signal that ended it."""
    if status == -signal.SIGKILL:
        return (
            f"{who} was killed (signal 9), which is also what the system does when it runs out of "
            "memory; if so, lower the step's train.micro_batch_size"
        )
    if -status in set(signal.Signals):
        return f"{who} was ended by {signal.Signals(-status).name} ({signal.strsignal(-status)})"
    return f"{who} ended with status {status} before the step was done"


def hold_lifeline(while_alive: Callable[[], None] = lambda: None) -> None:
    """Ends this process when standard input closes, as it does however the supervisor ends."""
    import psutil

    def watch() -> None:
        while not select.select([0], [], [], 0.1)[0] or os.read(0, 1):
            while_alive()
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
