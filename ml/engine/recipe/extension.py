"""What follows for a recipe that extends another.

Its own steps carry its name into their keys. All others keep theirs, and so their stored work.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ml.engine.base.config import Config
from ml.engine.recipe.context import Context
from ml.engine.recipe.recipe import Recipe, Step
from ml.engine.recipe.references import resolve


def built_in_loader(recipe: Recipe) -> str | None:
    """The built-in recipe that it comes from, if its models need no code but that one's."""
    base = recipe._built_in
    if base is None or (recipe.load, recipe.predict) != (base.load, base.predict):
        return None
    return base.name


def key_parts(recipe: Recipe, step: Step) -> dict[str, Any]:
    """What tells a step from the one of that name in the recipe that was extended."""
    parts: dict[str, Any] = {}
    if step._extension:
        parts["extension"] = step._extension
    if step.name == "model" and recipe._extension and not built_in_loader(recipe):
        parts["loaded_by"] = recipe._extension  # a model's folder names its recipe
    older = step._replaces
    while older:
        parts.setdefault("replaces", []).append([older._extension, older.version])
        older = older._replaces
    return parts


def replaced_by(step: Step) -> Callable[[Config, Context], Any] | None:
    """What `Context.run_replaced` calls."""
    return partial(_run, step._replaces) if step._replaces else None


def _run(step: Step, config: Config, context: Context) -> Any:
    # Only its own settings: it may save them, for a reader that refuses unknown ones.
    own = step.config(**{name: getattr(config, name) for name in step.config.model_fields})
    return resolve(step.run)(own, replace(context, _replaced=replaced_by(step)))
