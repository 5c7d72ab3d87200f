"""`trainwright review`."""

import shlex
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from ml.engine.base.errors import ProjectError
from ml.engine.base.file_names import MODEL_MANIFEST
from ml.engine.project.project import Project
from ml.engine.project.starting_point import location_in
from ml.engine.project.state import State
from ml.engine.recipe.model_folder import load_folder
from ml.engine.tracking.registry import CHAMPION, aliases, fetch
from ml.tables.networks import READY
from pipelines.cli.commands.plan import open_project
from pipelines.cli.console.terminal import Terminal


def review_tables(file: Path, inputs: Sequence[Path], port: int, for_testing: bool) -> None:
    project, _ = open_project(file, None, [])
    # MLflow and the reader of tables each take a second or two to import, so they do that at once.
    with ProcessPoolExecutor(1) as pool:
        champion = pool.submit(_champion_of, project.name)
        from pipelines.review.server import can_review, serve

    if not can_review(project.recipe):
        raise ProjectError(f"{file} is no table project, so it has nothing to review")
    terminal = Terminal()
    folder, model = champion.result() or _start_of(project)
    terminal.say("review", f"the pages are read by {model}")
    entries = (entry for entries in project.sources.values() for entry in entries)
    local = [entry for entry in entries if entry.path and not project.in_bucket(entry)]
    about = {
        "project": project.name,
        "model": model,
        "least_tested": project.gate.min_samples,
        "review": shlex.join(["trainwright", "review", *map(str, (file, *inputs))]),
        "run": shlex.join(["trainwright", "run", str(file)]),
        "trains_finder": "document_pages" in project.steps,
    }
    serve(
        load_folder(folder),
        inputs,
        {project.location(entry): entry for entry in local},
        about,
        today=project.today,
        port=port,
        use="test" if for_testing else "train",
        say=lambda text: terminal.say("review", text),
        warn=lambda text: terminal.warn("review", text),
    )


def _champion_of(name: str) -> tuple[Path, str] | None:
    """Its folder, and what to call it."""
    state = State.from_environment()
    if state.tracker.is_unused:
        return None
    with state.tracker.connected() as client:
        version = aliases(client, name).get(CHAMPION)
    if not version:
        return None
    folder = fetch(f"models:/{name}/{version}", state.tracker, state.store)
    return folder, f"the champion, version {version}"


def _start_of(project: Project) -> tuple[Path, str]:
    start = location_in(project.options)
    folder = start if start and (start / MODEL_MANIFEST).exists() else READY
    name = "ready" if folder == READY else "the starting model"
    return folder, f"{name}, until there is a champion"
