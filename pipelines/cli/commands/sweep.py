"""`trainwright sweep`: each trial is a Dagster run."""

import json
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from rich import box
from rich.table import Table

from ml.engine.base.errors import Failure, ProjectError
from ml.engine.recipe.runtime import DEBUG_NEEDS_RUN
from ml.engine.tuning.spaces import as_lines, as_overrides, values_of
from ml.engine.tuning.sweep import Result, Sweep, log_trials, signed
from pipelines.cli.commands.plan import open_project
from pipelines.cli.console.execution import Execution, executing
from pipelines.cli.console.terminal import Terminal, print_json, result_console, shown_path
from pipelines.orchestration.names import SWEEP_TAG


def run_sweep(
    file: Path,
    tries: Sequence[str],
    count: int | None,
    metric: str | None,
    day: date | None,
    overrides: Sequence[str],
    as_json: bool,
) -> int:
    project, day = open_project(file, day, overrides)
    if project.runtime.debug:
        raise ProjectError(DEBUG_NEEDS_RUN)
    sweep = Sweep(project, day, tries, count, metric)
    if sources := sweep.changed & project.sources.keys():
        problem = f"the trials differ in {min(sources)}, so they may be validated on other samples"
        Terminal().warn("sweep", problem)
    with sweep.opened():
        with executing(project) as execution:
            status = _run_trials(sweep, execution)
            page = _log(sweep)
            best = sweep.best()
            if best and not status:
                status = _build_the_rest(sweep, best, execution)
        results = sweep.results()
    lines = best and as_lines(sweep.plan(best.params, ()).project)
    if as_json:
        scored = best and best.score
        print_json(
            {
                "best": best and best.as_json(),
                "trials": [result.as_json() for result in results],
                "metric": scored and scored.name,
                "better": scored and scored.better,
                "yaml": lines,
            }
        )
    elif results:
        _print_table(results, best)
        if page:
            print(f"MLflow has a run for each: {page}")
        if lines:
            print(f"\nPut this into {shown_path(file)}, in place of any such section:\n\n{lines}")
    return status or int(best is None)


def _run_trials(sweep: Sweep, execution: Execution) -> int:
    """Returns the exit status. A trial that fails by itself does not stop the next."""
    terminal = Terminal()
    if done := len(sweep.results()):
        terminal.say("sweep", f"carrying on after {done} trials")
    for trial in sweep.trials():
        settings = " ".join(as_overrides(trial.params))
        terminal.say("sweep", f"trial {trial.number} of {sweep.count}: {settings}", "bold")
        try:
            plan = trial.plan()
        except ProjectError as error:
            terminal.say("sweep", f"error: {error}", "red")
            trial.fail(str(error))
            continue
        outcomes = execution.train(plan, {SWEEP_TAG: sweep.name})
        if execution.interrupted or execution.errors.keys() - sweep.changed:
            return execution.status
        if execution.errors:
            step, cause = next(iter(execution.errors.items()))
            trial.fail(f"{step}: {cause}")
        else:
            trial.finish(outcomes)
        _log(sweep, quietly=True)
    return 0


def _build_the_rest(sweep: Sweep, best: Result, execution: Execution) -> int:
    """The training that no trial needed, so that a run with the best settings has none to do."""
    project = sweep.plan(best.params, ()).project
    needed = project.names("model") if project.makes_a_model else project.names()
    training = [name for name, step in project.steps.items() if step.trains and name in needed]
    plan = sweep.plan(best.params, training)
    if all(outcome.status == "cached" for outcome in plan.outcomes().values()):
        return 0
    Terminal().say("sweep", f"trial {best.number} is the best; training its other steps", "bold")
    execution.train(plan, {SWEEP_TAG: sweep.name})
    return execution.status


def _log(sweep: Sweep, quietly: bool = False) -> str | None:
    try:
        return log_trials(sweep)
    except Failure as error:
        if not quietly:
            Terminal().warn("sweep", f"{error}. The same command logs the trials later")
        return None


def _print_table(results: Sequence[Result], best: Result | None) -> None:
    score = next((result.score for result in results if result.score), None)
    table = Table("trial", box=box.SIMPLE_HEAD)
    score_heading = f"{score.name} ({score.better} is better)" if score else ""
    for heading in (*results[0].params, score_heading):
        table.add_column(heading, justify="right", overflow="fold")
    table.add_column(overflow="fold")
    for result in sorted(results, key=lambda own: (own.status != "finished", -signed(own.score))):
        values = (json.dumps(v, ensure_ascii=False) for v in values_of(result.params).values())
        shown = f"{result.score.value:.5g}" if result.score else ""
        note = "best" if result == best else result.reason and f"{result.status}: {result.reason}"
        table.add_row(str(result.number), *values, shown, note)
    result_console().print(table)
