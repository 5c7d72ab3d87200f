"""A model is one self-contained folder. `model.json` says which recipe can load it.

In format 2 that is a user's, whose code the folder holds. Format 1 only names its recipe.
"""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from safetensors import SafetensorError

from ml.engine.base.errors import Failure, InputError, ProjectError
from ml.engine.base.file_names import MODEL_MANIFEST, PRETRAINED_ON, TRAINED_ON
from ml.engine.base.files import read_json, write_json
from ml.engine.own_code.bundle import FOLDER, Bundle, Contents
from ml.engine.own_code.private_copy import PrivateCopy
from ml.engine.recipe import old_formats
from ml.engine.recipe.recipe import Recipe
from ml.engine.recipe.references import BUILT_IN, load_recipe, resolve

FORMAT = 2
_COPIES: dict[str, PrivateCopy] = {}
"""Models with the same code share it, so that each is imported once."""


class Manifest(BaseModel):
    recipe: str
    files: list[str]
    code: Contents | None = None


def write_manifest(
    folder: Path, files: list[str], recipe_reference: str, key: str, code: Bundle | None
) -> None:
    """A model without code keeps format 1, which every release reads."""
    manifest = {"format": 1, "recipe": recipe_reference, "key": key, "files": files}
    if code:
        manifest |= {"format": 2, "code": code.contents.model_dump(mode="json")}
    write_json(folder / MODEL_MANIFEST, manifest)


def shipped_models() -> dict[str, Path]:
    return {name: at for recipe in BUILT_IN for name, at in load_recipe(recipe)._shipped.items()}


def shipped_model(name: str | Path, folder: Path) -> Path | None:
    """A file or folder of that name, in `folder`, comes before a model of the package."""
    if not str(name).isidentifier() or os.path.lexists(folder / name):
        return None
    found = (load_recipe(recipe)._shipped.get(str(name)) for recipe in BUILT_IN)
    return next(filter(None, found), None)


def seen_by(model: Path) -> set[str]:
    """The ids of the samples that it was trained or pretrained on, as far as it lists them."""
    files = (model / name for name in (TRAINED_ON, PRETRAINED_ON) if (model / name).is_file())
    return {line for file in files for line in file.read_text("utf-8").splitlines()}


def inherit_seen(model: Path, start: Path) -> None:
    """A model has seen all that its starting model has, whether or not its recipe says so."""
    if unlisted := seen_by(start) - seen_by(model):
        with (model / PRETRAINED_ON).open("a", encoding="utf-8") as file:
            file.write("".join(f"\n{name}" for name in sorted(unlisted)))


def manifest_of(folder: Path) -> Manifest:
    """Of a model that has all its files."""
    try:
        values = read_json(folder / MODEL_MANIFEST)
        if values is None:
            raise ProjectError(f"{folder} is not a model folder: it has no {MODEL_MANIFEST}")
        if values["format"] > FORMAT:
            raise InputError(
                f"{folder} has model format {values['format']}, and this Trainwright reads up "
                f"to {FORMAT}; upgrade it"
            )
        manifest = Manifest(**values)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / MODEL_MANIFEST} is damaged: {error!r}") from None
    files = old_formats.stored_files(manifest.files)
    if missing := [name for name in files if not (folder / name).is_file()]:
        raise InputError(f"{folder} is not whole: it lacks {', '.join(missing)}")
    return manifest


def code_of(folder: Path) -> Bundle | None:
    contents = manifest_of(folder).code
    return Bundle.read(folder / FOLDER, contents) if contents else None


def recipe_of(folder: Path) -> Recipe:
    """Its `load` and `predict` run the model's own code, if the model holds any."""
    reference = manifest_of(folder).recipe
    code = code_of(folder)
    if code is None:
        return load_recipe(
            reference if reference in BUILT_IN else old_formats.named_recipe(reference, folder)
        )
    key = code.contents.model_dump_json(include={"origin", "modules", "files", "left_out"})
    if key not in _COPIES:
        _COPIES[key] = PrivateCopy(code)
    copy = _COPIES[key]
    try:
        recipe: Recipe = copy.resolve(reference)
        load, predict = copy.resolve(recipe.load), copy.resolve(recipe.predict)
    except Failure:
        raise
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        raise ProjectError(f"the code in {folder / FOLDER} cannot be loaded: {cause}") from error
    return replace(recipe, load=copy.within(load), predict=predict)


def load_folder(folder: Path) -> Any:
    try:
        return resolve(recipe_of(folder).load)(folder)
    except SafetensorError as error:
        raise InputError(
            f"the weights in {folder} are damaged ({error}). If it is a downloaded copy of a "
            "registered version, delete it, and it is fetched again"
        ) from None


def takes_columns(model: Any) -> bool:
    """Such a model reads each row by itself, and many almost as soon as one.

    Not if a user's code has wrapped or replaced its `predict`.
    """
    return "_predict_columns" in vars(type(model)) and "predict" not in vars(model)
