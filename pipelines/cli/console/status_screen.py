"""The report of `status`, as one screen."""

import shlex
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ml.engine.project.project import Project
from ml.engine.running.model_card import describe_files
from pipelines.cli.console.terminal import result_console

Report = Mapping[str, Any]
_VERSIONS = 6
_DATES = 5
_STYLES = {"succeeded": "green", "failed": "red", "running": "yellow"}
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60}


def print_status(project: Project, report: Report, file: Path) -> None:
    """`file` is the project's as it was typed, so that the advice runs from the same folder."""
    screen = Table.grid(padding=(0, 2))
    screen.add_column(style="bold", no_wrap=True)
    screen.add_column(overflow="fold")
    for title, section in _sections(project, report, shlex.quote(str(file))):
        if screen.row_count:
            screen.add_row()
        screen.add_row(title, section)
    result_console().print(screen)


def _sections(project: Project, report: Report, file: str) -> Iterator[tuple[str, RenderableType]]:
    refused = next((v for v in report["versions"][:1] if v["decision"] == "refused"), None)
    if report["problems"]:
        yield "Problems", Text("\n".join(report["problems"]), "red")
    if champion := report["champion"]:
        yield "Champion", "\n".join(_champion(champion))
    elif report["challenger"] or refused:
        yield "Champion", "none yet"
    elif report["version_count"] is not None:
        command = "promote" if report["versions"] else "run"
        yield "Champion", f"none yet; `trainwright {command} {file}` chooses one"
    if report["hold"]:
        effect = f"no other version goes live until `trainwright promote {file} --release`"
        yield "Held", Text(f"{report['hold']}\n{effect}", "yellow")
    if challenger := report["challenger"]:
        yield "Challenger", challenger["reason"] or f"version {challenger['version']}"
    if refused and refused["version"] != (challenger and challenger["version"]):
        yield "Refused", refused["reason"]
    if report["versions"]:
        yield "Versions", _versions(project, report, file)
    yield "Runs", _runs(report["runs"]) if report["runs"] else "none yet"
    yield "Next", "\n".join(_next(project, report))


def _champion(champion: Report) -> Iterator[str]:
    yield f"version {champion['version']}, made {_distance(champion['created'])}"
    scores = ", ".join(f"{name} {value:.4f}" for name, value in champion["scores"].items())
    yield f"{scores or 'no scores'}, on test set {champion['test_set'] or 'of its own'}"
    for source, by_date in champion["data"].items():
        text = describe_files(by_date)
        if len(by_date) > 1:
            last = [f"{day} {count:,}" for day, count in by_date.items()][-_DATES:]
            if len(by_date) > _DATES:
                last.insert(0, "…")
            text += f" ({', '.join(last)})"
        yield f"{source}: {text}"
    if not champion["data"]:
        yield f"newest data: {champion['newest_data']}"
    code = champion["code"]
    parts = [f"Trainwright {code['trainwright']}"] if code["trainwright"] else []
    if code["commit"]:
        changes = " with uncommitted changes" if code["dirty"] else ""
        parts.append(f"commit {code['commit'][:10]}{changes}")
    elif code["digest"]:
        parts.append(f"your code {code['digest'].removeprefix('code-')[:10]}")
    if parts:
        yield f"code: {', '.join(parts)}"


def _versions(project: Project, report: Report, file: str) -> Table:
    """Each test set has a column of its own, so that only scores in one column invite comparing."""
    shown = report["versions"][:_VERSIONS]
    sets = {
        version["version"]: version["test_set"] or f"of {version['version']}" for version in shown
    }
    columns = list(dict.fromkeys(sets.values()))
    table = _table("", "", "", *(f"on {name}" for name in columns))
    table.show_header = True
    for version in shown:
        score = version["scores"].get(project.metric)
        cells = [""] * len(columns)
        cells[columns.index(sets[version["version"]])] = "" if score is None else f"{score:.4f}"
        state = "experiment" if version["experiment"] else version["decision"] or "not judged"
        age = _distance(version["created"])
        table.add_row(str(version["version"]), age, ", ".join(version["aliases"]) or state, *cells)
    whole = Table.grid()
    whole.add_row(f"{len(shown)} of {report['version_count']:,}, with {project.metric} by test set")
    whole.add_row(table)
    if len(columns) > 1:
        advice = f"trainwright compare {file} A B"
        whole.add_row(
            Text(f"Scores in different columns cannot be compared; use `{advice}`", "dim")
        )
    return whole


def _runs(runs: list[Report]) -> Table:
    table = _table("", "", "", "")
    for run in runs:
        job = f"{run['job']} {run['date'] or ''}"
        result = f"version {run['version']}" if run["version"] else ""
        cause = run["cause"] and run["cause"].splitlines()[0]
        status = Text(run["status"], _STYLES.get(run["status"], ""))
        table.add_row(_distance(run["started"]), job, status, cause or result)
    return table


def _next(project: Project, report: Report) -> Iterator[str]:
    if tick := report["next_tick"]:
        when = datetime.fromisoformat(tick)
        yield f"tick {_distance(tick)}, on {when:%a %Y-%m-%d at %H:%M} {project.schedule.timezone}"
    elif project.schedule.cron:
        yield "no tick: the schedule has been switched off in the UI"
    elif not project.schedule.quiet_minutes:
        yield "no tick: the project has no `schedule`"
    if project.schedule.quiet_minutes:
        yield f"a run once new files have been quiet for {project.schedule.quiet_minutes:g} minutes"
    if (tick or project.schedule.quiet_minutes or project.inbox) and not report["daemon"]:
        yield "the daemon is not running, so nothing starts by itself; `trainwright ui` runs it"
    if report["new_data"]:
        count = report["new_files"]
        noun = "files" if count > 1 else "file"
        files = f"{count:,} new or changed {noun}"
        yield f"new data waits: {files if count else report['next_run']}"
    elif report["next_run"]:
        yield f"no new data, but the next run has work: {report['next_run']}"
    elif report["new_data"] is not None:
        yield "no new data waits"


def _table(*headings: str) -> Table:
    table = Table(*headings, box=None, pad_edge=False, show_header=False, header_style="dim")
    for column in table.columns:
        column.overflow = "fold"
    for column in table.columns[:3]:
        column.no_wrap = True
    return table


def _distance(moment: str) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds()
    for unit, length in _UNITS.items():
        if count := int(abs(seconds) // length):
            span = f"{count} {unit}s" if count > 1 else f"1 {unit}"
            return f"{span} ago" if seconds > 0 else f"in {span}"
    return "just now" if seconds >= 0 else "within a minute"
