"""`trainwright score`, which passes its work to the recipe."""

from functools import partial
from pathlib import Path

from ml.engine.recipe.recipe import BUILT_IN, load_recipe, resolve
from pipelines.cli.console.terminal import Terminal, print_json


def score_files(predicted: Path, true: Path, as_json: bool) -> None:
    scorer = next(recipe.score for recipe in map(load_recipe, BUILT_IN) if recipe.score)
    scores = resolve(scorer)(predicted, true, partial(Terminal().warn, "score"))
    if as_json:
        print_json(scores)
        return
    for name, value in scores.items():
        print(f"{name:<8} {len(value):,}" if isinstance(value, dict) else f"{name:<8} {value:.4f}")
