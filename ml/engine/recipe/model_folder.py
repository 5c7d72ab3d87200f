"""A model is one self-contained folder. `model.json` says which recipe can load it."""

import json
from pathlib import Path
from typing import Any

from ml.engine.base.errors import InputError, ProjectError
from ml.engine.base.file_names import MODEL_MANIFEST
from ml.engine.base.files import read_json, write_json
from ml.engine.recipe.recipe import Recipe, load_recipe, resolve

FORMAT = 1


def write_manifest(folder: Path, recipe_reference: str, key: str) -> None:
    files = sorted(
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        if path.is_file() and not path.relative_to(folder).parts[0].startswith(".")
    )
    manifest = {"format": FORMAT, "recipe": recipe_reference, "key": key, "files": files}
    write_json(folder / MODEL_MANIFEST, manifest)


def recipe_of(folder: Path) -> Recipe:
    try:
        manifest = read_json(folder / MODEL_MANIFEST)
        if manifest is None:
            raise ProjectError(f"{folder} is not a model folder: it has no {MODEL_MANIFEST}")
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{folder} has model format {manifest['format']}, and this Trainwright reads up "
                f"to {FORMAT}; upgrade it"
            )
        missing = [name for name in manifest["files"] if not (folder / name).is_file()]
        reference = manifest["recipe"]
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{folder / MODEL_MANIFEST} is damaged: {error!r}") from None
    if missing:
        raise InputError(f"{folder} is not whole: it lacks {', '.join(missing)}")
    module, _, attribute = reference.rpartition(":")
    if module.endswith(".py") and not Path(module).exists():
        # On another machine the recipe's file has to be importable by its name.
        reference = f"{Path(module).stem}:{attribute}"
    return load_recipe(reference)


def load_folder(folder: Path) -> Any:
    return resolve(recipe_of(folder).load)(folder)
