"""`trainwright plan`."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from ml.engine.planning.plan import Outcome
from ml.engine.project.project import Project, load_project
from ml.engine.project.state import State
from ml.engine.running.registration import outcomes_with_registration, whole_plan
from pipelines.cli.console.terminal import print_json, stdout_reserved
from pipelines.orchestration.cron import require_valid_schedule


def open_project(
    file: Path, day: date | None, overrides: Sequence[str], checks_schedule: bool = True
) -> tuple[Project, date]:
    with stdout_reserved():
        project = load_project(file, State.from_environment(), overrides)
    if checks_schedule:
        require_valid_schedule(project)
    day = day or project.today()
    project.check_date(day)
    return project, day


def as_report(day: date, outcomes: Mapping[str, Outcome], promoted: bool = False) -> dict[str, Any]:
    steps = {name: outcome.as_json() for name, outcome in outcomes.items()}
    return {"date": str(day), "promoted": promoted, "steps": steps}


def show_plan(file: Path, day: date | None, overrides: Sequence[str], as_json: bool) -> None:
    project, day = open_project(file, day, overrides)
    with stdout_reserved():
        plan = whole_plan(project, day)
        outcomes = outcomes_with_registration(plan)
    if as_json:
        print_json(as_report(day, outcomes))
        return
    print(f"{project.name} on {day}" + (f" {plan.start.said}" if plan.start else ""))
    width = max(map(len, outcomes))
    for name, outcome in outcomes.items():
        verdict = "cached" if outcome.status == "cached" else f"would run: {outcome.reason}"
        print(f"  {name:<{width}}  {verdict}")
