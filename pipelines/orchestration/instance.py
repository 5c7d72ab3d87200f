"""The Dagster instance, and the clearing of runs whose process has died.

Dagster cannot tell that a local run was killed: the run would keep its pool slot for ever. So each
run holds a file lock, which the system frees however the process ends. Under the multiprocess
executor none of our code runs in the run's own process, so its steps note which process that is.
"""

import multiprocessing
import os
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

import dagster as dg
import psutil
from dagster._core.execution.plan.instance_concurrency_context import InstanceConcurrencyContext
from filelock import FileLock

from ml.engine.base.files import read_note, write_atomically, write_json
from ml.engine.base.process import repeatedly
from ml.engine.store.store import is_held

POOL = "trainwright_devices"
UNFINISHED = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
_SECONDS_BETWEEN_SWEEPS = 5
_SECONDS_BETWEEN_CLAIMS = 0.2
_SETTINGS = b"""\
telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    max_concurrent_runs: 3
run_monitoring:
  enabled: true
  free_slots_after_run_end_seconds: 60
"""


def dagster_home(home: Path) -> Path:
    if chosen := os.environ.get("DAGSTER_HOME"):
        return Path(chosen).expanduser().resolve()
    folder = home / "dagster"
    if not (folder / "dagster.yaml").exists():
        write_atomically(folder / "dagster.yaml", _SETTINGS)
    return folder


def open_instance(home: Path) -> dg.DagsterInstance:
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "dagster.lock"):  # two first starts would both create the tables
        dagster_home(home).mkdir(parents=True, exist_ok=True)
        instance = dg.DagsterInstance.from_config(str(dagster_home(home)))
        _limit_pool(instance)
        return instance


@contextmanager
def alive(instance: dg.DagsterInstance, run_id: str, home: Path) -> Iterator[None]:
    """Marks a run as alive. Meanwhile it clears dead ones, as it may be waiting for their slot."""
    if instance.is_ephemeral:
        yield
        return
    _limit_pool(instance)
    step_workers = instance.get_records_for_run(
        run_id, of_type=dg.DagsterEventType.STEP_WORKER_STARTED, limit=1
    )
    if step_workers.records:
        _note_parent(run_id, home)
    with (
        nullcontext() if step_workers.records else _locked(run_id, home),
        _sleeping_while_waiting(),
    ):
        clear_dead_runs(instance, home)
        with repeatedly(lambda: clear_dead_runs(instance, home), _SECONDS_BETWEEN_SWEEPS):
            yield


@contextmanager
def _locked(run_id: str, home: Path) -> Iterator[None]:
    lock = FileLock(_marks(home) / f"{run_id}.lock")
    with FileLock(home / "runs.lock"):
        lock.acquire()
        (_marks(home) / f"{run_id}.run").touch()
    try:
        yield
    finally:
        with FileLock(home / "runs.lock"):
            lock.release()
            _unmark(run_id, home)


def _note_parent(run_id: str, home: Path) -> None:
    """A step that an executor started elsewhere has none. Its run is for Dagster to monitor."""
    if parent := multiprocessing.parent_process():
        mark = _marks(home) / f"{run_id}.run"
        with FileLock(home / "runs.lock"):
            write_json(mark, {"host": socket.gethostname(), "pid": parent.pid})


def _may_be_alive(mark: Path, run: dg.DagsterRun) -> bool:
    if not (process := read_note(mark, {})):
        return is_held(mark.with_suffix(".lock"))
    if run.is_finished:
        return False
    if process["host"] != socket.gethostname():
        return True
    try:
        return psutil.Process(process["pid"]).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def clear_dead_runs(instance: dg.DagsterInstance, home: Path) -> list[str]:
    cleared = []
    marks = _marks(home)
    with FileLock(home / "runs.lock"):
        for mark in marks.glob("*.run"):
            run = instance.get_run_by_id(mark.stem)
            if run is None or _may_be_alive(mark, run):
                continue
            if not run.is_finished:
                instance.report_run_failed(run, "Its process died. The next run resumes its work.")
                cleared.append(run.run_id)
            instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)
            _unmark(run.run_id, home)
    return cleared


def _sleeping_while_waiting() -> AbstractContextManager[object]:
    """Dagster 1.13 waits for a pool at full speed, and deaf to Ctrl-C, however long it takes."""

    def interval(_: object) -> float:
        with dg.raise_execution_interrupts():
            return _SECONDS_BETWEEN_CLAIMS

    return patch.object(
        InstanceConcurrencyContext, "interval_to_next_pending_claim_check", interval
    )


def _limit_pool(instance: dg.DagsterInstance) -> None:
    """One step at a time, unless the instance has a limit of its own."""
    storage = instance.event_log_storage
    if (
        not storage.supports_global_concurrency_limits
        or storage.get_pool_config().default_pool_limit
    ):
        return
    if POOL not in {pool.name for pool in storage.get_pool_limits()}:
        storage.set_concurrency_slots(POOL, 1)


def _marks(home: Path) -> Path:
    (home / "runs").mkdir(parents=True, exist_ok=True)
    return home / "runs"


def _unmark(run_id: str, home: Path) -> None:
    for suffix in (".run", ".lock"):
        (_marks(home) / f"{run_id}{suffix}").unlink(missing_ok=True)
