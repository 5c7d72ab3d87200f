"""`trainwright gc`."""

from __future__ import annotations

from collections.abc import Iterator

from rich.filesize import decimal

from ml.engine.base.errors import ProjectError
from ml.engine.planning.plan import plan
from ml.engine.project.project import load_project
from ml.engine.running.garbage import collect
from ml.engine.store.leases import Address
from ml.engine.store.store import Store
from pipelines.cli.console.terminal import Terminal, print_json, stdout_reserved
from pipelines.orchestration.project_files import project_files


def collect_garbage(delete: bool, as_json: bool) -> None:
    store = Store()
    with stdout_reserved():
        garbage = collect(store, list(_wanted_today(store)), delete)
    total = sum(item.size for item in garbage)
    if as_json:
        items = [
            {"step": g.step, "key": g.key, "path": str(g.path), "bytes": g.size} for g in garbage
        ]
        print_json({"deleted": delete, "bytes": total, "items": items})
        return
    for item in garbage:
        print(f"{decimal(item.size):>10}  {item.path.relative_to(store.root)}")
    if not garbage:
        print("Nothing to free.")
    else:
        print(
            f"Freed {decimal(total)}."
            if delete
            else f"`trainwright gc --delete` frees {decimal(total)}."
        )


def _wanted_today(store: Store) -> Iterator[Address]:
    for file in project_files():
        try:
            project = load_project(file)
            yield from ((name, o.key) for name, o in plan(project, store, project.today()).items())
        except ProjectError as error:
            Terminal().warn("gc", f"keeping only what it last ran for {error}")
