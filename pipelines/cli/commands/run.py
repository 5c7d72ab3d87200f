"""`trainwright run` and `trainwright promote`."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ml.engine.planning.plan import Outcome, plan
from ml.engine.project.project import Project
from ml.engine.running.build import Builder
from ml.engine.running.registering import registration
from ml.engine.store.store import Store
from pipelines.cli.commands.plan import as_report, open_project
from pipelines.cli.console.summary import print_summary
from pipelines.cli.console.terminal import Terminal, print_json, stdout_reserved


def plan_run(project: Project, day: date, last: str = "register") -> dict[str, Outcome]:
    """Finds every mistake in the sources before any work starts. It does not ask MLflow."""
    planned = plan(project, Store(), day, last)
    if last == "register":
        planned["register"] = registration(project, planned["model"].key, None)
    return planned


def run_project(
    file: Path, last: str, day: date | None, overrides: Sequence[str], as_json: bool
) -> int:
    project, day = open_project(file, day, overrides)
    last = last.removeprefix(f"{project.name}/")
    planned, decision, status = plan_run(project, day, last), None, 0
    if project.runtime.debug:
        outcomes = _debug(project, day, [name for name in planned if name != "register"])
    else:
        from pipelines.cli.console.execution import executing

        with executing(project) as execution:
            outcomes = execution.train(day, planned)
            if not execution.errors and "register" in outcomes and not project.is_experiment:
                decision = execution.promote(int(outcomes["register"].metrics["version"]))
            status = execution.status
    if as_json:
        print_json(as_report(day, outcomes, bool(decision and decision.verdict == "promoted")))
        if decision:
            Terminal().say("promote", decision.reason)
    elif status == 0:
        print_summary(project, outcomes, decision)
    return status


def _debug(project: Project, day: date, names: list[str]) -> dict[str, Outcome]:
    """In this process and without Dagster, so that a debugger works and a traceback is whole."""
    terminal, outcomes = Terminal(), {}
    with TemporaryDirectory() as folder, stdout_reserved():
        store = Store(Path(folder), fallback=Store())
        for name in names:
            builder = Builder(project, day, partial(terminal.hear, name), store, lambda _: None)
            try:
                done = builder.build(name)
            finally:
                terminal.clear()
            outcomes[name] = Outcome(done.status, done.key, None, done.reason, done.metrics)
            terminal.say(name, "ran; nothing is stored" if done.status == "built" else done.status)
    return outcomes
