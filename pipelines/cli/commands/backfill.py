"""`trainwright backfill`. It keeps no state: the store already knows which dates are done."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

from ml.engine.base.errors import INTERRUPTED, EmptyOnDate, ProjectError
from ml.engine.planning.plan import Outcome, Plan
from ml.engine.project.project import Project
from ml.engine.recipe.runtime import DEBUG_NEEDS_RUN
from ml.engine.running.lineage import name_of_test_set
from ml.engine.running.registration import outcomes_with_registration, whole_plan
from pipelines.cli.commands.plan import as_report, open_project
from pipelines.cli.console.terminal import Terminal, print_json, stdout_reserved

Dates = Iterator[tuple[date, dict[str, Outcome]]]


def run_backfill(
    file: Path, first: date, last: date, overrides: Sequence[str], dry_run: bool, as_json: bool
) -> int:
    project, _ = open_project(file, first, overrides)
    project.check_date(last)
    if last < first:
        raise ProjectError(f"--to {last} is before --from {first}")
    if project.runtime.debug:
        raise ProjectError(DEBUG_NEEDS_RUN)
    if not any(entry.window or entry.sql for entry in project.entries):
        Plan(project, last, project.names())  # a mistake that every date shares is reported once
    days = [first + timedelta(days=n) for n in range((last - first).days + 1)]
    results: dict[date, dict[str, Outcome]] = {}
    if dry_run:
        with stdout_reserved():
            results |= _rehearse(project, days)
        interrupted = False
    else:
        interrupted = _run(project, days, results)

    if as_json:
        print_json([as_report(day, outcomes) for day, outcomes in results.items()])
    else:
        for day in days:
            print(f"{day}  {_summary(project, results[day]) if day in results else 'not reached'}")
    failed = any(o.status == "failed" for outcomes in results.values() for o in outcomes.values())
    return INTERRUPTED if interrupted else int(failed)


def _run(project: Project, days: list[date], results: dict[date, dict[str, Outcome]]) -> bool:
    """A date that fails does not stop the next. Returns whether the backfill was interrupted."""
    from pipelines.cli.console.execution import executing

    with executing(project) as execution:
        try:
            for number, day in enumerate(days, 1):
                Terminal().say(str(day), f"date {number} of {len(days)}")
                try:
                    results[day] = execution.train(Plan(project, day, project.names()))
                except EmptyOnDate as error:
                    results[day] = _without_data(error)
                    continue
                if error_of_run := execution.errors.get("run"):
                    results[day]["run"] = Outcome("failed", "", None, str(error_of_run))
                if execution.interrupted:
                    return True
        except KeyboardInterrupt:
            return True
    return False


def _rehearse(project: Project, days: list[date]) -> Dates:
    """A key that an earlier date would build is cached by the time of a later one."""
    builders: dict[tuple[str, str], date] = {}
    for day in days:
        try:
            outcomes = outcomes_with_registration(whole_plan(project, day))
        except EmptyOnDate as error:
            yield day, _without_data(error)
            continue
        for name, outcome in outcomes.items():
            if outcome.status == "missing" and builders.setdefault((name, outcome.key), day) != day:
                reason = f"{builders[name, outcome.key]} will have built it"
                outcomes[name] = replace(outcome, status="cached", reason=reason)
        yield day, outcomes


def _without_data(error: EmptyOnDate) -> dict[str, Outcome]:
    return {error.source: Outcome("failed", "", None, str(error))}


def _summary(project: Project, outcomes: dict[str, Outcome]) -> str:
    for name, outcome in outcomes.items():
        if outcome.status == "failed":
            first_line = outcome.reason.partition("\n")[0]
            return f"failed in {name}: {first_line}"
    parts = []
    for status, verb in (("built", "built"), ("missing", "would build")):
        if names := [name for name, outcome in outcomes.items() if outcome.status == status]:
            parts.append(f"{verb} {', '.join(names)}")
    parts = parts or ["nothing to build"]
    if not project.makes_a_model:
        return "; ".join(parts)
    if (score := outcomes["evaluate"].metrics.get(project.metric)) is not None:
        record = outcomes["evaluate"].record
        test_set = f" on test set {name_of_test_set(record)}" if record else ""
        parts.append(f"{project.metric} {score:.4f}{test_set}")
    if version := outcomes["register"].metrics.get("version"):
        parts.append(f"version {version}")
    return "; ".join(parts)
