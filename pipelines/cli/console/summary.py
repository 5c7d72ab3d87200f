"""The end of a run: its scores, an example, the gate's decision, and what to try next."""

import shutil
import sys
from pathlib import Path

from rich import box
from rich.table import Table

from ml.engine.planning.plan import Outcome
from ml.engine.project.project import Project
from ml.engine.project.state import PROJECTS_VARIABLE, project_files
from ml.engine.running.gate import Decision
from pipelines.cli.console.terminal import result_console, shown_path

_SLICES_ACROSS = 5


def print_summary(
    project: Project, outcomes: dict[str, Outcome], decision: Decision | None
) -> None:
    console = result_console()
    name = "evaluate" if "register" in outcomes else list(outcomes)[-1]
    last = outcomes[name]
    if last.metrics:
        console.print(_scores(name, last.metrics))
    attached = last.attachments
    for file in attached:
        if file.suffix == ".md":
            from rich.markdown import Markdown  # slow to import

            console.print(Markdown(file.read_text("utf-8")))
    for file in attached:
        if file.suffix == ".html":
            print(f"\nThe whole report is in {shown_path(file)}")
    _print_failed_checks(outcomes)
    if "register" not in outcomes:
        print(f"{name} is in {shown_path(last.path)}" if last.path else "Nothing was stored.")
        return
    version = outcomes["register"].metrics["version"]
    experiment = f"version {version} is an experiment, so the gate leaves it alone"
    reason = decision.reason if decision else experiment
    print(f"\n{reason[0].upper()}{reason[1:]}.")
    if decision and decision.page:
        print(f"What got worse and better is in {shown_path(decision.page.file)}")
    print("\nTry next:")
    program = "trainwright" if shutil.which("trainwright") else shown_path(Path(sys.argv[0]))
    examples = [file for file in attached if file.stem == "example" and file.suffix != ".md"]
    example = shown_path(examples[0]) if examples else "INPUT"
    loaded = project.file.resolve() in project_files()
    print(f"  {program} predict models:/{project.name}/{version} {example}")
    print(f"  {program} status {shown_path(project.file)}")
    print(f"  {program} plan {shown_path(project.file)} --set seed={project.seed + 1}")
    variable = "" if loaded else f"{PROJECTS_VARIABLE}={shown_path(project.file)} "
    print(f"  {variable}{program} ui")


def _print_failed_checks(outcomes: dict[str, Outcome]) -> None:
    """Those of reused steps too, whose warnings were shown only when they were built."""
    for step, outcome in outcomes.items():
        checks = outcome.record.checks if outcome.record else {}
        for name, check in checks.items():
            if not check["passed"]:
                print(f"\nThe check {name} of {step} failed: {check['message']}")
                for file in outcome.attachments:
                    if file.name in check["message"]:
                        print(f"  {shown_path(file)}")


def _scores(step: str, metrics: dict[str, float]) -> Table:
    """Metrics named `slice/metric` get a column for each slice, or a row if there are many."""
    values = {}
    for key, value in metrics.items():
        part, _, metric = key.rpartition("/")
        values[part, metric] = value
    if len({part for part, _ in values}) > _SLICES_ACROSS:
        values = {(metric, part): value for (part, metric), value in values.items()}
    columns = list(dict.fromkeys(column for column, _ in values))
    table = Table(step, box=box.SIMPLE_HEAD)
    for column in columns:
        table.add_column(column or "all", justify="right")
    for row in dict.fromkeys(row for _, row in values):
        cells = [_as_text(values.get((column, row))) for column in columns]
        table.add_row(row or "all", *cells)
    return table


def _as_text(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,}" if type(value) is int else f"{value:.4f}"
