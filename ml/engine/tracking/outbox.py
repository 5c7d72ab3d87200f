"""Carries a step's journal to its MLflow run, from disk and in the background.

How far delivery has come is on disk too. So a retry continues the same run, replayed steps add no
second points, and what an absent MLflow missed arrives when it is back.
"""

from __future__ import annotations

import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from ml.engine.base.config import flatten
from ml.engine.base.file_names import JOURNAL, WORK
from ml.engine.base.files import read_json, write_json
from ml.engine.base.home import home
from ml.engine.base.journal import Event, read_from
from ml.engine.base.process import repeatedly
from ml.engine.store.store import StepRecord, remove
from ml.engine.tracking.client import accepted_name, brief, connect, start_run

_STATE = "outbox.json"
_SECONDS_BETWEEN_DELIVERIES = 5


@dataclass
class RunLog:
    project: str
    day: str
    step: str
    tags: dict[str, str]
    identity: dict[str, Any]
    run_id: str | None = None
    experiment_id: str | None = None
    offset: int = 0
    last_steps: dict[str, int] = field(default_factory=dict)
    status: str = "RUNNING"
    results: dict[str, float] = field(default_factory=dict)
    attachments: list[str] = field(default_factory=list)


class Outbox:
    def __init__(self, folder: Path, listener: Callable[[Event], None]) -> None:
        self.record: StepRecord | None = None
        """Set once the step is done."""
        self._folder, self._listener = folder, listener
        self._parcel: RunLog | None = None
        self._opened = self._failing = False

    @property
    def run_id(self) -> str | None:
        return self._parcel.run_id if self._parcel else None

    @property
    def experiment_id(self) -> str | None:
        return self._parcel.experiment_id if self._parcel else None

    @contextmanager
    def open(self, fresh: RunLog) -> Iterator[None]:
        saved = read_json(self._folder / WORK / _STATE)
        self._parcel = parcel = RunLog(**saved) if saved else fresh
        parcel.status = "RUNNING"
        self._try_delivery()
        try:
            with repeatedly(self._try_delivery, _SECONDS_BETWEEN_DELIVERIES):
                yield
        except BaseException as error:
            parcel.status = "FAILED" if isinstance(error, Exception) else "KILLED"
            self._try_delivery()
            raise
        assert self.record
        parcel.status, parcel.results = "FINISHED", self.record.metrics
        parcel.attachments = self.record.attachments
        if not self._try_delivery():
            self._set_aside(parcel)

    def _try_delivery(self) -> bool:
        assert self._parcel
        try:
            if not self._opened:
                _open_run(self._folder, self._parcel)
                self._opened = True
            _deliver(self._folder, self._parcel)
        except Exception as error:
            if not self._failing:
                text = f"cannot log to MLflow ({brief(error)}); metrics are kept on disk meanwhile"
                self._listener({"kind": "warning", "text": text})
            self._failing = True
            return False
        if self._failing:
            self._listener({"kind": "log", "text": "MLflow is back, and has caught up"})
        self._failing = False
        return True

    def _set_aside(self, parcel: RunLog) -> None:
        folder = home() / "outbox" / uuid.uuid4().hex
        for name in (*parcel.attachments, f"{WORK}/{JOURNAL}"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                shutil.copyfile(self._folder / name, folder / name)
        _save(folder, parcel)
        text = f"what MLflow missed stays in {folder}, and goes out with the next run"
        self._listener({"kind": "warning", "text": text})


def deliver_overdue() -> None:
    """Sends what finished steps had to set aside."""
    if not (home() / "outbox").exists():
        return
    with FileLock(home() / "outbox.lock"):
        for state in sorted((home() / "outbox").glob(f"*/{WORK}/{_STATE}")):
            folder, parcel = state.parents[1], RunLog(**read_json(state))
            _open_run(folder, parcel)
            _deliver(folder, parcel)
            remove(folder)


def _open_run(folder: Path, parcel: RunLog) -> None:
    from mlflow.entities import Param

    client = connect()
    if parcel.run_id and not client.search_runs(
        [parcel.experiment_id or ""], f"attributes.run_id = '{parcel.run_id}'"
    ):
        parcel.run_id, parcel.offset, parcel.last_steps = None, 0, {}  # deleted, or another MLflow
    if parcel.run_id is None:
        parcel.experiment_id, parcel.run_id = start_run(
            parcel.project, parcel.day, parcel.step, parcel.tags
        )
        _save(folder, parcel)
    client.update_run(parcel.run_id, "RUNNING")
    settings = {k: v for k, v in parcel.identity.items() if k in ("options", "seed", "version")}
    params = flatten(parcel.identity["config"]) | flatten(settings)
    client.log_batch(
        parcel.run_id, params=[Param(accepted_name(k), str(v)[:500]) for k, v in params.items()]
    )
    client.log_dict(parcel.run_id, parcel.identity, "config.json")  # whole, as params are cut short


def _deliver(folder: Path, parcel: RunLog) -> None:
    from mlflow.entities import Metric

    assert parcel.run_id
    client, last_steps, points = connect(), dict(parcel.last_steps), []
    events, offset = read_from(folder / WORK / JOURNAL, parcel.offset)
    for event in (event for event in events if event["kind"] == "metrics"):
        for name, value in event["values"].items():
            if event["step"] > last_steps.get(name, -1):
                last_steps[name] = event["step"]
                points.append(
                    Metric(accepted_name(name), value, int(event["time"] * 1000), event["step"])
                )
    if points:
        client.log_batch(parcel.run_id, metrics=points)
        parcel.offset, parcel.last_steps = offset, last_steps
        _save(folder, parcel)
    if parcel.status == "RUNNING":
        return
    now = int(time.time() * 1000)
    # A result that is also a curve is that curve's value at the best checkpoint.
    results = {f"best/{k}" if k in last_steps else k: v for k, v in parcel.results.items()}
    client.log_batch(
        parcel.run_id, [Metric(accepted_name(k), v, now, 0) for k, v in results.items()]
    )
    for name in parcel.attachments:
        client.log_artifact(parcel.run_id, str(folder / name), name.rpartition("/")[0] or None)
    client.set_terminated(parcel.run_id, parcel.status)


def _save(folder: Path, parcel: RunLog) -> None:
    write_json(folder / WORK / _STATE, asdict(parcel))
