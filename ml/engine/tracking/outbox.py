"""Carries a step's journal to its MLflow run, from disk and in the background.

How far delivery has come is on disk too. So a retry continues the same run, replayed steps add no
second points, and what an absent MLflow missed arrives when it is back.
"""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from ml.engine.base.config import flatten
from ml.engine.base.file_names import JOURNAL, WORK
from ml.engine.base.files import read_json, write_json
from ml.engine.base.journal import Info, Listener, Metrics, Warn, read_from
from ml.engine.base.process import repeatedly
from ml.engine.store.store import remove
from ml.engine.tracking.client import Tracker, accepted_name, brief

_STATE = "outbox.json"
_SECONDS_BETWEEN_DELIVERIES = 5


@dataclass
class RunLog:
    """What one MLflow run should hold besides its journal, and how much has arrived."""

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
    def __init__(self, tracker: Tracker, folder: Path, fresh: RunLog, listener: Listener) -> None:
        saved = read_json(folder / WORK / _STATE)
        self.log = RunLog(**saved) if saved else fresh
        self._tracker, self._folder, self._listener = tracker, folder, listener
        self._opened = self._failing = False

    @contextmanager
    def delivering(self) -> Iterator[None]:
        """Before it ends, the block fills in the log's `results` and `attachments`."""
        self.log.status = "RUNNING"
        self._try_delivery()
        try:
            with repeatedly(self._try_delivery, _SECONDS_BETWEEN_DELIVERIES):
                yield
        except BaseException as error:
            self.log.status = "FAILED" if isinstance(error, Exception) else "KILLED"
            self._try_delivery()
            raise
        self.log.status = "FINISHED"
        if not self._try_delivery():
            self._set_aside()

    def _try_delivery(self) -> bool:
        try:
            if not self._opened:
                _open_run(self._tracker, self._folder, self.log)
                self._opened = True
            _deliver(self._tracker, self._folder, self.log)
        except Exception as error:
            if not self._failing:
                text = f"cannot log to MLflow ({brief(error)}); metrics are kept on disk meanwhile"
                self._listener(Warn(text))
            self._failing = True
            return False
        if self._failing:
            self._listener(Info("MLflow is back, and has caught up"))
        self._failing = False
        return True

    def _set_aside(self) -> None:
        folder = self._tracker.home / "outbox" / uuid.uuid4().hex
        for name in (*self.log.attachments, f"{WORK}/{JOURNAL}"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                shutil.copyfile(self._folder / name, folder / name)
        _save(folder, self.log)
        self._listener(
            Warn(f"what MLflow missed stays in {folder}, and goes out with the next run")
        )


def deliver_overdue(tracker: Tracker) -> None:
    """Sends what finished steps had to set aside."""
    with FileLock(tracker.home / "outbox.lock"):
        for state in sorted(tracker.home.glob(f"outbox/*/{WORK}/{_STATE}")):
            folder = state.parents[1]
            log = RunLog(**read_json(state))
            _open_run(tracker, folder, log)
            _deliver(tracker, folder, log)
            remove(folder)


def _open_run(tracker: Tracker, folder: Path, log: RunLog) -> None:
    from mlflow.entities import Param

    client = tracker.client
    own_run = f"attributes.run_id = '{log.run_id}'"
    # The run may have been deleted, or be in another MLflow.
    if not (log.run_id and client.search_runs([log.experiment_id or ""], own_run)):
        log.experiment_id, log.run_id = tracker.start_run(log.project, log.day, log.step, log.tags)
        log.offset = 0
        log.last_steps = {}
        _save(folder, log)
    client.update_run(log.run_id, "RUNNING")
    settings = {k: v for k, v in log.identity.items() if k in ("options", "seed", "version")}
    values = flatten(log.identity["config"]) | flatten(settings)
    params = [Param(accepted_name(name), str(value)[:500]) for name, value in values.items()]
    client.log_batch(log.run_id, params=params)
    client.log_dict(log.run_id, log.identity, "config.json")  # whole, as params are cut short


def _deliver(tracker: Tracker, folder: Path, log: RunLog) -> None:
    from mlflow.entities import Metric

    assert log.run_id
    client = tracker.client
    last_steps = dict(log.last_steps)
    points = []
    events, offset = read_from(folder / WORK / JOURNAL, log.offset)
    for event in (event for event in events if isinstance(event, Metrics)):
        moment = int(event.time * 1000)
        for name, value in event.values.items():
            if event.step > last_steps.get(name, -1):
                last_steps[name] = event.step
                points.append(Metric(accepted_name(name), value, moment, event.step))
    if points:
        client.log_batch(log.run_id, metrics=points)
        log.offset, log.last_steps = offset, last_steps
        _save(folder, log)
    if log.status == "RUNNING":
        return
    now = int(time.time() * 1000)
    # A result that is also a curve is that curve's value at the best checkpoint.
    results = {f"best/{k}" if k in last_steps else k: v for k, v in log.results.items()}
    client.log_batch(log.run_id, [Metric(accepted_name(k), v, now, 0) for k, v in results.items()])
    for name in log.attachments:
        client.log_artifact(log.run_id, str(folder / name), name.rpartition("/")[0] or None)
    client.set_terminated(log.run_id, log.status)


def _save(folder: Path, log: RunLog) -> None:
    write_json(folder / WORK / _STATE, asdict(log))
