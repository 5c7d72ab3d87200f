"""Starts a step's processes, and finds out how they really ended.

Every process below holds a pipe from here and ends when it closes, so none outlives the supervisor.
They sit in sessions of their own: a signal comes here, and goes on as a request to checkpoint.
"""

import os
import shlex
import signal
import subprocess
import time
import uuid
from contextlib import nullcontext, suppress

from ml.engine.base.errors import Failure, InputError, Interrupted, StepDied, explain
from ml.engine.base.file_names import ATTEMPTS
from ml.engine.base.process import on_stop_signal, require_posix
from ml.engine.launch.attempt import Attempt, command, describe_death
from ml.engine.launch.job import Job
from ml.engine.launch.mailbox import SupervisorsEnd, agents_arguments
from ml.engine.recipe.recipe import Step, uses_devices
from ml.engine.recipe.runtime import Runtime
from ml.engine.store.store import remove

_SECONDS_TO_CHECKPOINT = 120
_SECONDS_TO_END = 10


def is_launched(step: Step, runtime: Runtime) -> bool:
    """Whether it runs in processes of its own."""
    if runtime.debug:
        return False
    if uses_devices(step):
        return runtime.isolate or runtime.needs_agents
    return step._on_all_nodes and runtime.nodes > 1


def launch(job: Job) -> dict[str, float]:
    require_posix(f"the step {job.step}")
    runtime = job.runtime
    if is_launched(job.definition(), runtime):
        return _supervise(job)
    try:
        return job.execute()
    except Exception as error:
        if runtime.debug:
            raise
        raise explain(error) from None


def _supervise(job: Job) -> dict[str, float]:
    attempts = job.output / ATTEMPTS
    remove(attempts)
    attempt = Attempt.create(attempts / uuid.uuid4().hex[:8], job)
    processes: list[subprocess.Popen[bytes]] = []
    stops: list[float] = []

    def request_stop() -> None:
        stops.append(time.monotonic())
        attempt.stop_file.touch()

    def out_of_patience() -> bool:
        # Dagster and the terminal may both pass on one Ctrl-C; a second one comes later.
        repeated = stops[-1] - stops[0] > 1
        return repeated or time.monotonic() - stops[0] > _SECONDS_TO_CHECKPOINT

    with (
        SupervisorsEnd(attempt).open() if job.store else nullcontext(),
        on_stop_signal(request_stop),
    ):
        try:
            for each in _commands(attempt, job):
                processes.append(_start(each))
            while True:
                statuses = [process.poll() for process in processes]
                all_ended = None not in statuses
                if all_ended or any(statuses) or (stops and out_of_patience()):
                    break
                time.sleep(0.05)
        finally:
            _end(processes)
    return _verdict(attempt, job, statuses, stopped=bool(stops))


def _commands(attempt: Attempt, job: Job) -> list[list[str]]:
    runtime = job.runtime
    if runtime.launcher == "ray":
        return [attempt.command("ray_agents")]
    if not runtime.needs_agents:
        return [attempt.command("worker")]
    commands = []
    for node in range(runtime.nodes):
        prefix = (runtime.prefix or "").replace("{node}", str(node))
        commands.append(shlex.split(prefix) + command("agent", *agents_arguments(attempt, node)))
    return commands


def _start(arguments: list[str]) -> subprocess.Popen[bytes]:
    try:
        # Standard output is kept for the command's result.
        return subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=2, start_new_session=True)
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"runtime.prefix: cannot run {arguments[0]}: {error.strerror}") from None


def _end(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        assert process.stdin
        process.stdin.close()
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_END)
        # Also the data loaders of a rank that was killed.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _verdict(
    attempt: Attempt, job: Job, statuses: list[int | None], stopped: bool
) -> dict[str, float]:
    reports = attempt.reports()
    endings = [report.ending for report in reports]
    stop = next((report.text for report in reports if report.ending == "stopped"), "stopped")
    if stopped:
        raise Interrupted(stop)
    if endings == ["done"] * job.runtime.world_size:
        return next(report.metrics for report in reports if report.rank == 0)
    for report in reports:
        if report.ending == "bad input":
            raise InputError(report.text)
        if report.ending == "failed":
            where = f"on rank {report.rank}: " if job.runtime.world_size > 1 else ""
            raise Failure(where + report.text)
    if endings == ["stopped"] * job.runtime.world_size:
        raise Interrupted(stop)
    for report in reports:
        if report.ending == "died":
            raise StepDied(report.text)
    # A shell in the prefix passes a kill on as 128 + 9.
    if any(status in (-signal.SIGKILL, 128 + signal.SIGKILL) for status in statuses):
        raise StepDied(describe_death("a process", -signal.SIGKILL))
    for report in reports:
        if report.ending == "lost a peer":
            raise StepDied(f"rank {report.rank} lost touch with the others: {report.text}")
    raise StepDied(describe_death("a process", next(filter(None, statuses), 0)))
