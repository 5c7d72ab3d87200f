"""`trainwright promote`."""

from pathlib import Path

from ml.engine.base.errors import ProjectError
from ml.engine.project.state import State
from ml.engine.running.gate import Decision
from ml.engine.running.notices import Notifier
from ml.engine.running.rollback import (
    Registered,
    hold_champion,
    release_champion,
    set_champion,
    without_recipe,
)
from pipelines.cli.commands.plan import open_project
from pipelines.cli.console.terminal import Terminal, print_json, shown_path, stdout_reserved


def promote_project(
    file: Path, version: int | None, hold: bool, release: bool, as_json: bool
) -> int:
    if hold and release:
        raise ProjectError("give either --hold or --release")
    if release and version is not None:
        raise ProjectError("--version holds the champion; give --release in a second command")
    try:
        project, _ = open_project(file, None, ())
    except ProjectError as error:
        if not (version or hold or release):
            raise
        with stdout_reserved():
            known = without_recipe(file, State.from_environment(), version)
        if known is None:
            raise
        Terminal().warn("promote", f"{error}. This command does not need that")
        return _report(_without_a_run(known, version, release), as_json)
    if version is None and (hold or release):
        return _report(_without_a_run(project, None, release), as_json)
    from pipelines.cli.console.execution import executing

    with executing(project) as execution:
        decision = execution.promote(version, by_hand=version is not None)
    if decision is None:
        return 2 if isinstance(execution.errors.get("promote"), ProjectError) else execution.status
    return _report(decision, as_json)


def _without_a_run(project: Registered, version: int | None, release: bool) -> Decision:
    """Tells all whom the promotion's job would have told."""
    from pipelines.orchestration.champion import report_champion
    from pipelines.orchestration.instance import open_instance

    name, state = project.name, project.state
    with stdout_reserved():
        if version:
            decision = set_champion(project, version)
        else:
            decision = release_champion(project) if release else hold_champion(project)
        Notifier(name, project.notify, state).decided(decision, {})
        with open_instance(state.home) as instance:
            report_champion(name, state, instance)
    return decision


def _report(decision: Decision, as_json: bool) -> int:
    if as_json:
        print_json(decision.as_json())
    else:
        print(decision.reason)
        if decision.page:
            print(f"What got worse and better is in {shown_path(decision.page.file)}")
    return 0
