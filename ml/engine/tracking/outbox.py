"""Carries a step's journal to its MLflow run, from disk and in the background.

How far delivery has come is on disk too. So a retry continues the same run, replayed steps add no
second points, and what an absent MLflow missed arrives when it is back.
"""

import math
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from ml.engine.base.config import flatten
from ml.engine.base.file_names import JOURNAL, WORK
from ml.engine.base.files import read_json, read_note, write_json
from ml.engine.base.journal import Began, Info, Listener, Metrics, Warn, append, read_from
from ml.engine.base.process import repeatedly
from ml.engine.store.store import remove
from ml.engine.tracking.client import Tracker, accepted_names, as_params, brief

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
    replayed: dict[str, int] = field(default_factory=dict)
    """How far each curve had come when the present attempt began."""
    status: str = "RUNNING"
    results: dict[str, float] = field(default_factory=dict)
    attachments: list[str] = field(default_factory=list)


class Outbox:
    def __init__(self, tracker: Tracker, folder: Path, fresh: RunLog, listener: Listener) -> None:
        saved = read_note(folder / WORK / _STATE, {})
        self.log = RunLog(**saved) if saved else fresh
        self._tracker, self._folder, self._listener = tracker, folder, listener
        self._opened = self._failing = False

    @contextmanager
    def delivering(self) -> Iterator[None]:
        """Before it ends, the block fills in the log's `results` and `attachments`."""
        self.log.status = "RUNNING"
        append(self._folder / WORK / JOURNAL, Began())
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
                text = f"cannot log to MLflow ({brief(error)}); what it lacks is kept on disk"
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


def deliver_overdue(tracker: Tracker, listener: Listener) -> None:
    """Sends what finished steps had to set aside. One that MLflow refuses holds up no other."""
    with FileLock(tracker.home / "outbox.lock"):
        for state in sorted(tracker.home.glob(f"outbox/*/{WORK}/{_STATE}")):
            folder = state.parents[1]
            try:
                log = RunLog(**read_json(state))
                _open_run(tracker, folder, log)
                _deliver(tracker, folder, log)
                remove(folder)
            except Exception as error:
                problem = f"MLflow still does not take all of {folder} ({brief(error)})"
                listener(Warn(f"{problem}; to give up on it, delete that folder"))


def _open_run(tracker: Tracker, folder: Path, log: RunLog) -> None:
    client = tracker.client
    own_run = f"attributes.run_id = '{log.run_id}'"
    # The run may have been deleted, or be in another MLflow.
    if not (log.run_id and client.search_runs([log.experiment_id or ""], own_run)):
        log.experiment_id, log.run_id = tracker.start_run(log.project, log.day, log.step, log.tags)
        log.offset = 0
        log.last_steps, log.replayed = {}, {}
        _save(folder, log)
    client.update_run(log.run_id, "RUNNING")
    settings = {k: v for k, v in log.identity.items() if k in ("options", "seed", "version")}
    values = flatten(log.identity["config"]) | flatten(settings)
    client.log_batch(log.run_id, params=as_params(values))


def _deliver(tracker: Tracker, folder: Path, log: RunLog) -> None:
    """Files come last: their place may be unwritable, or refuse us, while metrics are taken."""
    assert log.run_id
    _deliver_curves(tracker, folder, log)
    if log.status == "RUNNING":
        return
    # A result that is also a curve is that curve's value at the best checkpoint.
    results = {f"best/{k}" if k in log.last_steps else k: v for k, v in log.results.items()}
    _log_points(tracker, log, [Metrics(0, results)])
    log.results = {}
    _save(folder, log)
    tracker.client.set_terminated(log.run_id, log.status)
    tracker.client.log_dict(log.run_id, log.identity, "config.json")  # params are cut short
    for name in log.attachments:
        tracker.client.log_artifact(log.run_id, str(folder / name), name.rpartition("/")[0] or None)


def _deliver_curves(tracker: Tracker, folder: Path, log: RunLog) -> None:
    last_steps, replayed = dict(log.last_steps), log.replayed
    points = []
    events, offset = read_from(folder / WORK / JOURNAL, log.offset)
    for event in events:
        if isinstance(event, Began):
            replayed = dict(last_steps)
        elif isinstance(event, Metrics):
            new = {k: v for k, v in event.values.items() if event.step > replayed.get(k, -math.inf)}
            last_steps |= {name: max(event.step, last_steps.get(name, 0)) for name in new}
            points.append(replace(event, values=new))
    if points:
        _log_points(tracker, log, points)
        log.offset, log.last_steps, log.replayed = offset, last_steps, replayed
        _save(folder, log)


def _log_points(tracker: Tracker, log: RunLog, points: list[Metrics]) -> None:
    from mlflow.entities import Metric

    assert log.run_id
    names = accepted_names([*log.last_steps, *(name for point in points for name in point.values)])
    metrics = [
        Metric(names[name], value, int(point.time * 1000), point.step)
        for point in points
        for name, value in point.values.items()
    ]
    tracker.client.log_batch(log.run_id, metrics)


def _save(folder: Path, log: RunLog) -> None:
    write_json(folder / WORK / _STATE, asdict(log))
