"""The built-in recipes, to `extend`: `table`, `ranking`, `text`, `lm` and `flow`."""

import dataclasses as _dataclasses
import typing as _typing

from trainwright import _packages

if _typing.TYPE_CHECKING:
    from ml.engine import Recipe

    table: Recipe
    ranking: Recipe
    text: Recipe
    lm: Recipe
    flow: Recipe

__all__ = ["flow", "lm", "ranking", "table", "text"]


def __getattr__(name: str) -> "Recipe":
    if name not in __all__:
        raise AttributeError(f"there is no built-in recipe {name!r}; use {', '.join(__all__)}")
    recipe = _packages.import_ours("ml.engine.recipe.references").load_recipe(name)
    globals()[name] = _dataclasses.replace(recipe, _built_in=recipe)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
