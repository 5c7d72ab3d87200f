"""`trainwright score`, which passes its work to a recipe."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from ml.engine.base.errors import ProjectError
from ml.engine.project.document import read_document
from ml.engine.project.state import project_files
from ml.engine.recipe.recipe import Recipe
from ml.engine.recipe.references import BUILT_IN, anchor, load_recipe, resolve
from pipelines.cli.console.terminal import Terminal, print_json, stdout_reserved


def score_files(predicted: Path, true: Path, project: Path | None, as_json: bool) -> int:
    with stdout_reserved():
        recipe = _recipe_of(project) if project else _default_recipe()
        if recipe.score is None:
            raise ProjectError(f"the recipe {recipe.name} has no `score`")
        scores = resolve(recipe.score)(predicted, true, partial(Terminal().warn, "score"))
    if as_json:
        print_json(scores)
    else:
        for name, value in scores.items():
            shown = f"{len(value):,}" if isinstance(value, dict) else f"{value:.4f}"
            print(f"{name:<8} {shown}")
    return int(isinstance(scores.get("failed"), dict) and bool(scores["failed"]))


def _recipe_of(project: Path) -> Recipe:
    return load_recipe(anchor(str(read_document(project).values.get("recipe")), project.parent))


def _default_recipe() -> Recipe:
    """The only one that can score among the project files', or else the built-in one that can."""
    recipes = {}
    for file in project_files():
        with suppress(ProjectError):
            if (recipe := _recipe_of(file)).score:
                recipes[recipe.name] = recipe
    if len(recipes) == 1:
        return recipes.popitem()[1]
    built_in = next(recipe for recipe in map(load_recipe, BUILT_IN) if recipe.score)
    if recipes:
        choice = f"{' and '.join(recipes)} can each score; choose with --project"
        Terminal().warn("score", f"scoring as {built_in.name}, though {choice}")
    return built_in
