"""From a reference, such as `table` or `prices.py:recipe`, to the thing that it names."""

import importlib.util
import sys
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from ml.engine.base.errors import ProjectError
from ml.engine.own_code.bundle import module_name_of
from ml.engine.recipe.recipe import Recipe

BUILT_IN = {
    name: f"ml.recipes.{name}.recipe:recipe" for name in ("table", "ranking", "text", "lm", "flow")
}

RECIPE_FOLDERS: set[Path] = set()
"""Those of the recipe files that this process has imported."""

Resolved = TypeVar("Resolved")


def resolve(function: str | Resolved) -> Resolved:
    if not isinstance(function, str):
        return function
    module, _, attribute = function.rpartition(":")
    loaded: Any = _import_file(Path(module)) if module.endswith(".py") else import_module(module)
    return reduce(getattr, attribute.split("."), loaded)


def anchor(reference: str, folder: Path) -> str:
    """The reference in a form that means the same from any working directory."""
    module, _, attribute = reference.rpartition(":")
    return f"{(folder / module).resolve()}:{attribute}" if module.endswith(".py") else reference


def load_recipe(reference: str) -> Recipe:
    if reference not in BUILT_IN and ":" not in reference:
        raise ProjectError(
            f"there is no recipe '{reference}'. Use {', '.join(BUILT_IN)}, or name your own as "
            "my_recipe.py:recipe or my_package.module:recipe"
        )
    try:
        recipe: object = resolve(BUILT_IN.get(reference, reference))
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        raise ProjectError(f"the recipe {reference} cannot be loaded: {cause}") from error
    if not isinstance(recipe, Recipe):
        raise ProjectError(f"{reference} is a {type(recipe).__name__}, not a trainwright.Recipe")
    return recipe


def _import_file(path: Path) -> Any:
    name = module_name_of(path)
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        # Last on the path: the recipe finds its neighbours, and they cannot shadow our packages.
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        RECIPE_FOLDERS.add(path.parent)
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
