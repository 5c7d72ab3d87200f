"""`trainwright run`."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ml.engine.planning.plan import Outcome, Plan, force
from ml.engine.project.project import Project
from ml.engine.running.build import Builder
from ml.engine.running.notices import Notifier
from ml.engine.store.store import Store
from pipelines.cli.commands.plan import as_report, open_project
from pipelines.cli.console.repeats import Repeats
from pipelines.cli.console.summary import print_summary
from pipelines.cli.console.terminal import Terminal, print_json, stdout_reserved
from pipelines.orchestration.cron import require_valid_schedule


def run_project(
    file: Path,
    last: str,
    forced: Sequence[str],
    day: date | None,
    overrides: Sequence[str],
    as_json: bool,
) -> int:
    project, day = open_project(file, day, overrides, checks_schedule=False)
    last = last.removeprefix(f"{project.name}/")
    forced = [name.removeprefix(f"{project.name}/") for name in forced]
    wanted = project.names(last)
    # This finds every mistake in the sources before any work starts.
    with Notifier.of(project).reporting("the run could not start"):
        plan = Plan(project, day, wanted, gated=last == "register")
    decision = None
    status = 0
    repeats = Repeats(plan)
    if not (repeated := None if forced or project.runtime.debug else repeats.recall()):
        require_valid_schedule(project)  # which takes Dagster
    if repeated:
        outcomes, decision = repeated
        terminal = Terminal(steps=project.steps)
        for name, outcome in outcomes.items():
            terminal.say(name, outcome.reason if name == "register" else outcome.status)
    elif project.runtime.debug:
        outcomes = _debug(
            project, day, [name for name in plan.wanted if name != "register"], forced
        )
    else:
        from pipelines.cli.console.execution import executing

        force(plan, forced)
        with executing(project) as execution:
            outcomes = execution.train(plan)
            if not execution.errors and "register" in outcomes and not project.is_experiment:
                decision = execution.promote(int(outcomes["register"].metrics["version"]))
            status = execution.status
        if status == 0:
            repeats.remember(outcomes)
    if as_json:
        print_json(as_report(day, outcomes, bool(decision and decision.verdict == "promoted")))
        if decision:
            Terminal().say("promote", decision.reason)
    elif status == 0:
        print_summary(plan.project, outcomes, decision)
    return status


def _debug(project: Project, day: date, names: list[str], forced: list[str]) -> dict[str, Outcome]:
    """In this process and without Dagster, so that a debugger works and a traceback is whole."""
    terminal = Terminal(steps=project.steps)
    outcomes = {}
    with TemporaryDirectory() as folder, stdout_reserved():
        state = replace(project.state, store=Store(Path(folder), fallback=project.state.store))
        plan = Plan(replace(project, state=state), day, names)
        force(plan, forced)
        for name in names:
            builder = Builder(plan, partial(terminal.on_event, name), lambda _: None)
            try:
                done = builder.build(name)
            finally:
                terminal.clear()
            outcomes[name] = Outcome(done.status, done.key, None, done.reason, done.metrics)
            terminal.say(name, "ran; nothing is stored" if done.status == "built" else done.status)
    return outcomes
