"""Runs a project's Dagster jobs in this process, on the instance that the UI shows."""

import os
import signal
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import dagster as dg

from ml.engine.base.errors import INTERRUPTED, Failure, ProjectError
from ml.engine.base.journal import Event
from ml.engine.base.process import repeatedly
from ml.engine.planning.plan import Outcome, Plan
from ml.engine.project.project import Project
from ml.engine.running.gate import Decision
from ml.engine.running.notices import Notifier
from ml.engine.running.registration import registration
from pipelines.cli.console.terminal import Terminal, stdout_reserved
from pipelines.orchestration.champion import version_config
from pipelines.orchestration.definitions import definitions_of
from pipelines.orchestration.failures import announce_failures
from pipelines.orchestration.instance import (
    POOL,
    clear_dead_runs,
    open_instance,
)
from pipelines.orchestration.names import job_name
from pipelines.orchestration.run import Observer, run_config

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Execution(Observer):
    """Follows the jobs that it starts, in the terminal."""

    def __init__(self, project: Project, instance: dg.DagsterInstance, terminal: Terminal) -> None:
        self.errors: dict[str, BaseException] = {}
        """Of the last job, by step."""
        self._project = project
        self._instance = instance
        self._terminal = terminal
        self._results: dict[str, Any] = {}
        self._told_of_wait = False

    @property
    def interrupted(self) -> bool:
        return any(isinstance(error, KeyboardInterrupt) for error in self.errors.values())

    @property
    def status(self) -> int:
        if self.interrupted:
            return INTERRUPTED
        return 1 if self.errors else 0

    def train(self, plan: Plan, tags: Mapping[str, str] | None = None) -> dict[str, Outcome]:
        """Materializes what the plan wants. Steps that did not finish come back as not built."""
        planned = plan.outcomes()
        if "register" in plan.wanted:  # MLflow is not asked: training can start without it
            planned["register"] = registration(plan.project, planned["model"].key, None)
        selection = [dg.AssetKey([plan.project.name, name]) for name in planned]
        job = job_name(plan.project, "train")
        self._execute(
            job, {}, plan, partition_key=str(plan.day), asset_selection=selection, tags=tags
        )
        for name in self.errors.keys() & planned.keys():
            planned[name] = Outcome("failed", planned[name].key, None, str(self.errors[name]))
        return {name: self._results.get(name, outcome) for name, outcome in planned.items()}

    def promote(self, version: int | None, by_hand: bool = False) -> Decision | None:
        project, kind = self._project, "rollback" if by_hand else "promote"
        if not project.makes_a_model:
            raise ProjectError(f"{project.file} makes no model, so it has nothing to promote")
        self._execute(job_name(project, kind), version_config(project, kind, version))
        return self._results.get("promote")

    def on_start(self) -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])

    def on_event(self, step: str, event: Event) -> None:
        self._terminal.on_event(step, event)

    def on_result(self, step: str, result: Outcome | Decision) -> None:
        self._terminal.clear()
        self._results[step] = result
        if isinstance(result, Outcome):
            seconds = result.record.seconds if result.record and result.status == "built" else 0
            took = f" in {timedelta(seconds=round(seconds))}" if seconds >= 1 else ""
            text = result.reason if step == "register" else result.status + took
            self._terminal.say(step, text, "green" if result.status == "built" else "")

    def on_failure(self, step: str, error: BaseException) -> None:
        self._terminal.clear()
        self.errors[step] = error
        if isinstance(error, KeyboardInterrupt):
            self._terminal.say(step, f"{error}. The same command carries on from here", "yellow")
        else:
            self._terminal.say(step, f"error: {error}", "red")

    def _execute(self, job: str, config: dict[str, Any], *plans: Plan, **selection: Any) -> None:
        self.errors = {}
        self._results = {}
        project = plans[0].project if plans else self._project
        definitions = definitions_of([project], project.state, self, *plans)
        config = {**config, **_QUIET, **run_config(project.overrides)}
        try:
            with repeatedly(self._mention_waiting, 5):
                # Before the first step, Dagster starts processes that copy the run's output. They
                # inherit this, or Ctrl-C would end them with a traceback. It still reaches us,
                # through the thread above.
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
                result = definitions.resolve_job_def(job).execute_in_process(
                    config, self._instance, raise_on_error=False, **selection
                )
        except (KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
            if not self.interrupted:
                self.on_failure("run", KeyboardInterrupt("stopped"))
            return
        finally:
            self.on_start()
        if not result.success and not self.errors:
            texts = [str(e.event_specific_data) for e in result.all_events if e.is_failure]
            stopped = not texts or "Interrupted" in texts[0]
            self.on_failure("run", KeyboardInterrupt("stopped") if stopped else Failure(texts[0]))

    def _mention_waiting(self) -> None:
        storage = self._instance.event_log_storage
        if not self._told_of_wait and storage.supports_global_concurrency_limits:
            self._told_of_wait = storage.get_concurrency_info(POOL).pending_step_count > 0
            if self._told_of_wait:
                self._terminal.say("run", f"runs are taking turns on the devices (pool {POOL})")


@contextmanager
def executing(project: Project) -> Iterator[Execution]:
    # Our own copy of standard error: Dagster turns the usual one into a file while a run lasts.
    screen = os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="backslashreplace")
    terminal = Terminal(screen, project.steps)
    with screen, stdout_reserved(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="dagster")
        try:
            with open_instance(project.state.home) as instance:
                clear_dead_runs(instance, project.state.home)
                announce_failures(instance, project.state)
                for variable in Notifier.of(project).unset():
                    terminal.warn("notify", f"{variable} is not set, so nobody will be told")
                yield Execution(project, instance, terminal)
                announce_failures(instance, project.state)
        finally:
            terminal.clear()
