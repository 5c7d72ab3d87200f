"""`trainwright promote`."""

from dataclasses import asdict
from pathlib import Path

from ml.engine.base.errors import ProjectError
from ml.engine.project.state import State
from ml.engine.running.gate import Decision
from ml.engine.running.rollback import roll_back
from pipelines.cli.commands.plan import open_project
from pipelines.cli.console.terminal import Terminal, print_json, stdout_reserved


def promote_project(file: Path, version: int | None, as_json: bool) -> int:
    try:
        project, _ = open_project(file, None, ())
    except ProjectError as error:
        with stdout_reserved():
            decision = roll_back(file, State.from_environment(), version) if version else None
        if decision is None:
            raise
        Terminal().warn("promote", f"{error}. Version {version} does not need that")
        return _report(decision, as_json)
    from pipelines.cli.console.execution import executing

    with executing(project) as execution:
        decision = execution.promote(version, by_hand=version is not None)
    if decision is None:
        return 2 if isinstance(execution.errors.get("promote"), ProjectError) else execution.status
    return _report(decision, as_json)


def _report(decision: Decision, as_json: bool) -> int:
    if as_json:
        print_json({"promoted": decision.verdict == "promoted", **asdict(decision)})
    else:
        print(decision.reason)
    return 0
