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
from ml.engine.serving.champion import find_champion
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
    local = [entry for entry in project.entries if entry.path and not project.in_bucket(entry)]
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
    champion = find_champion(name, State.from_environment())
    return (champion.fetch(), f"the champion, version {champion.version}") if champion else None


def _start_of(project: Project) -> tuple[Path, str]:
    start = location_in(project.options)
    folder = start if start and (start / MODEL_MANIFEST).exists() else READY
    name = "ready" if folder == READY else "the starting model"
    return folder, f"{name}, until there is a champion"
