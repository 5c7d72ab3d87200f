"""`trainwright review`."""

from collections.abc import Sequence
from pathlib import Path

from ml.engine.base.errors import ProjectError
from ml.engine.base.file_names import MODEL_MANIFEST
from ml.engine.base.journal import Progress
from ml.engine.project.project import Project
from ml.engine.project.starting_point import location_in
from ml.engine.recipe.model_folder import load_folder
from ml.engine.tracking.registry import CHAMPION, aliases, fetch
from ml.tables.networks import READY
from pipelines.cli.commands.plan import open_project
from pipelines.cli.console.terminal import Terminal
from pipelines.review.server import can_review, serve


def review_tables(file: Path, inputs: Sequence[Path], port: int, for_testing: bool) -> None:
    project, _ = open_project(file, None, [])
    if not can_review(project.recipe):
        raise ProjectError(f"{file} is no table project, so it has nothing to review")
    terminal = Terminal()

    def say(text: str) -> None:
        terminal.clear()
        terminal.say("review", text)

    entries = (entry for entries in project.sources.values() for entry in entries)
    local = [entry for entry in entries if entry.path and not project.in_bucket(entry)]
    serve(
        load_folder(_model_of(project, terminal)),
        inputs,
        {project.location(entry): entry for entry in local},
        today=project.today,
        port=port,
        for_testing=for_testing,
        say=say,
        warn=lambda text: terminal.warn("review", text),
        show=lambda done, total: terminal.on_event("review", Progress("reading", done, total, "")),
    )


def _model_of(project: Project, terminal: Terminal) -> Path:
    tracker = project.state.tracker
    if not tracker.is_unused:
        with tracker.connected() as client:
            has_champion = CHAMPION in aliases(client, project.name)
        if has_champion:
            return fetch(f"models:/{project.name}@{CHAMPION}", tracker, project.state.store)
    start = location_in(project.options)
    folder = start if start and (start / MODEL_MANIFEST).exists() else READY
    name = "`ready`" if folder == READY else "its starting model"
    terminal.say("review", f"{project.name} has no champion yet, so {name} reads the tables")
    return folder
