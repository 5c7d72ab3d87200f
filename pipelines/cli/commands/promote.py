"""`trainwright promote`."""

from pathlib import Path

from ml.engine.base.errors import ProjectError
from ml.engine.project.state import State
from ml.engine.running.gate import Decision
from ml.engine.running.notices import Notifier
from ml.engine.running.rollback import roll_back
from pipelines.cli.commands.plan import open_project
from pipelines.cli.console.terminal import Terminal, print_json, shown_path, stdout_reserved


def promote_project(file: Path, version: int | None, as_json: bool) -> int:
    try:
        project, _ = open_project(file, None, ())
    except ProjectError as error:
        with stdout_reserved():
            done = roll_back(file, State.from_environment(), version) if version else None
        if done is None:
            raise
        Terminal().warn("promote", f"{error}. Version {version} does not need that")
        _announce(*done)
        return _report(done[0], as_json)
    from pipelines.cli.console.execution import executing

    with executing(project) as execution:
        decision = execution.promote(version, by_hand=version is not None)
    if decision is None:
        return 2 if isinstance(execution.errors.get("promote"), ProjectError) else execution.status
    return _report(decision, as_json)


def _announce(decision: Decision, notifier: Notifier) -> None:
    """As the promotion's job would have."""
    from pipelines.orchestration.champion import report_champion
    from pipelines.orchestration.instance import open_instance

    notifier.decided(decision, {})
    with open_instance(notifier.state.home) as instance:
        report_champion(notifier.project, notifier.state, instance)


def _report(decision: Decision, as_json: bool) -> int:
    if as_json:
        print_json(decision.as_json())
    else:
        print(decision.reason)
        if decision.page:
            print(f"What got worse and better is in {shown_path(decision.page.file)}")
    return 0
