"""`trainwright gc`."""

from collections.abc import Iterator
from functools import partial

from rich.filesize import decimal

from ml.engine.base.errors import ProjectError
from ml.engine.planning.plan import Plan
from ml.engine.project.project import load_project
from ml.engine.project.state import State, project_files
from ml.engine.running.garbage import collect
from ml.engine.store.leases import Address
from pipelines.cli.console.terminal import Terminal, print_json, stdout_reserved


def collect_garbage(delete: bool, as_json: bool) -> None:
    state = State.from_environment()
    with stdout_reserved():
        garbage = collect(
            state, list(_wanted_today(state)), delete, partial(Terminal().on_event, "gc")
        )
    total = sum(item.size for item in garbage)
    if as_json:
        items = [{"step": g.step, "key": g.key, "path": g.place, "bytes": g.size} for g in garbage]
        print_json({"deleted": delete, "bytes": total, "items": items})
        return
    for item in garbage:
        print(f"{decimal(item.size):>10}  {item.place.removeprefix(f'{state.home}/')}")
    if not garbage:
        print("Nothing to free.")
    elif delete:
        print(f"Freed {decimal(total)}.")
    else:
        print(f"`trainwright gc --delete` frees {decimal(total)}.")


def _wanted_today(state: State) -> Iterator[Address]:
    for file in project_files():
        try:
            project = load_project(file, state)
            if any(entry.sql for entry in project.entries):  # it counts as today's run saw it
                plan = Plan(project, project.today(), project.steps, taken={})
            else:
                plan = Plan(project, project.today(), project.names())
            yield from plan.addresses()
        except ProjectError as error:
            Terminal().warn("gc", f"keeping only what it last ran for {error}")
