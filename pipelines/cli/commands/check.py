"""`trainwright check`, which passes the sources' files to the recipe."""

import os
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ml.engine.base.errors import ProjectError
from ml.engine.base.file_names import JOURNAL, WORK
from ml.engine.base.journal import CheckResult, Event, following
from ml.engine.planning.snapshot import Snapshots
from ml.engine.recipe.context import Context
from ml.engine.recipe.references import resolve
from pipelines.cli.commands.plan import open_project
from pipelines.cli.console.terminal import Terminal, print_json, stdout_reserved


def check_project(
    file: Path, export: Path | None, day: date | None, overrides: Sequence[str], as_json: bool
) -> int:
    project, day = open_project(file, day, overrides)
    snapshots = Snapshots(project)
    terminal = Terminal()
    failed = []
    sources = {name: snapshots.current_files(name, day) for name in project.sources}
    if project.recipe.check is None and export:
        raise ProjectError(f"the recipe {project.recipe.name} has nothing to export")

    def on_event(event: Event) -> None:
        if isinstance(event, CheckResult) and not event.passed:
            failed.append(event.text)
        terminal.on_event("check", event)

    files = sum(len(entry.hashes) for entries in sources.values() for entry in entries)
    result: dict[str, Any] = {"accepted": files, "rejected": []}
    if project.recipe.check:
        with TemporaryDirectory() as folder, stdout_reserved():
            context = Context(Path(folder), sources=sources, options=dict(project.options))
            try:
                with following(context.output / WORK / JOURNAL, on_event):
                    result = resolve(project.recipe.check)(project.configs, context, export)
            finally:
                terminal.clear()
    if as_json:
        print_json(result)
    else:
        _print(result)
    for problem in failed:
        terminal.say("check", f"error: {problem}", "red")
    return int(bool(failed))


def _print(result: dict[str, Any]) -> None:
    here = f"{Path.cwd()}{os.sep}"
    for item in result["rejected"]:
        line = f", line {item['line']}" if item["line"] else ""
        print(f"{item['file'].removeprefix(here)}{line}: {item['reason']}")
    for item in result.get("unaligned", ()):
        print(f"{item['label']}: {item['reason']}")
    for item in result.get("copies", ()):
        print(f"{item['copy']} is a copy of {item['of']}")
    print(f"{result['accepted']:,} accepted, {len(result['rejected']):,} set aside")
    for name, value in result.get("statistics", {}).items():
        parts = value.items() if isinstance(value, dict) else [("", value)]
        shown = ", ".join(f"{part} {number:,}".strip() for part, number in parts)
        print(f"  {name:<18} {shown}".replace("_", " "))
