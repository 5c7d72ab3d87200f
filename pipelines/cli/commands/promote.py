"""`trainwright promote`."""

from dataclasses import asdict
from pathlib import Path

from ml.engine.base.errors import ProjectError
from pipelines.cli.commands.plan import open_project
from pipelines.cli.console.terminal import print_json


def promote_project(file: Path, version: int | None, as_json: bool) -> int:
    project, _ = open_project(file, None, ())
    from pipelines.cli.console.execution import executing

    with executing(project) as execution:
        decision = execution.promote(version, by_hand=version is not None)
    if decision is None:
        return 2 if isinstance(execution.errors.get("promote"), ProjectError) else execution.status
    if as_json:
        print_json({"promoted": decision.verdict == "promoted", **asdict(decision)})
    else:
        print(decision.reason)
    return 0
