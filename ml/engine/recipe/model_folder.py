"""A model is one self-contained folder. `model.json` says which recipe can load it."""

import os
import re
import sys
from fnmatch import fnmatch
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from ml.engine.base.errors import InputError, ProjectError
from ml.engine.base.file_names import CHECKPOINTS, MODEL_MANIFEST, PRETRAINED_ON, TRAINED_ON
from ml.engine.base.files import read_json, write_json
from ml.engine.recipe.recipe import Recipe
from ml.engine.recipe.references import BUILT_IN, load_recipe, resolve

FORMAT = 1
READY = "ready"
READY_FOLDER = Path(__file__).parents[2] / "recipes" / "table" / READY
"""The model that comes with the package. It may be read-only."""
_IMPORTED = re.compile(rb"^\s*(?:from|import) (\w[\w.]*)", re.MULTILINE)


def write_manifest(folder: Path, files: list[str], recipe_reference: str, key: str) -> None:
    manifest = {"format": FORMAT, "recipe": recipe_reference, "key": key, "files": files}
    write_json(folder / MODEL_MANIFEST, manifest)


def is_ready(name: str | Path, folder: Path) -> bool:
    """A file or folder of that name, in `folder`, comes before the package's model."""
    return str(name) == READY and not os.path.lexists(folder / READY)


def seen_by(model: Path) -> set[str]:
    """The ids of the samples that it was trained or pretrained on, as far as it lists them."""
    files = (model / name for name in (TRAINED_ON, PRETRAINED_ON) if (model / name).is_file())
    return {line for file in files for line in file.read_text("utf-8").splitlines()}


def inherit_seen(model: Path, start: Path) -> None:
    """A model has seen all that its starting model has, whether or not its recipe says so."""
    if unlisted := seen_by(start) - seen_by(model):
        with (model / PRETRAINED_ON).open("a", encoding="utf-8") as file:
            file.write("".join(f"\n{name}" for name in sorted(unlisted)))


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
        # Release 0.1.0 also listed the checkpoints of a `model` step that trained.
        files = [name for name in manifest["files"] if not fnmatch(name, CHECKPOINTS)]
        missing = [name for name in files if not (folder / name).is_file()]
        reference = str(manifest["recipe"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / MODEL_MANIFEST} is damaged: {error!r}") from None
    if missing:
        raise InputError(f"{folder} is not whole: it lacks {', '.join(missing)}")
    return load_recipe(reference if reference in BUILT_IN else _own_recipe(reference, folder))


def _own_recipe(reference: str, folder: Path) -> str:
    """A folder may come from anyone. It can name a recipe of this machine's, and no other code."""
    module, _, attribute = reference.rpartition(":")
    file: Path | None = Path(module)
    if not module.endswith(".py"):
        file = _source_of(module)
    elif file and not (file.is_absolute() and file.is_file()):
        # On another machine the recipe's file has to be importable by its name.
        module = file.stem
        file = _source_of(module)
    if file is None:
        raise ProjectError(
            f"{folder} needs the recipe {reference}, which is not here; put its file on PYTHONPATH"
        )
    if file.resolve().is_relative_to(folder.resolve()) or not _may_define(file, attribute):
        raise InputError(
            f"{folder / MODEL_MANIFEST} names {reference} as its recipe, but {file} came with the "
            "model or is no Trainwright recipe, so it is not run"
        )
    return f"{module}:{attribute}"


def _source_of(module: str) -> Path | None:
    """Found without importing the packages around it."""
    if loaded := getattr(sys.modules.get(module), "__file__", None):
        return Path(loaded)
    top, *inner = module.split(".")
    spec = find_spec(top) if top.isidentifier() else None
    for part in inner:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return Path(spec.origin) if spec and spec.has_location and spec.origin else None


def _may_define(file: Path, attribute: str) -> bool:
    """It uses Trainwright, or has the name from a neighbour or an imported module that does."""
    source = file.read_bytes()
    if b"trainwright" in source:
        return True
    is_imported = b"import" in source and attribute.partition(".")[0].encode() in source
    others = [*file.parent.glob("*.py"), *file.parent.glob("*/*.py")]
    for name in _IMPORTED.findall(source):
        if module := _source_of(name.decode()):
            others += module.parent.glob("*.py") if module.stem == "__init__" else [module]
    return is_imported and any(b"trainwright" in other.read_bytes() for other in others)


def load_folder(folder: Path) -> Any:
    try:
        return resolve(recipe_of(folder).load)(folder)
    except SafetensorError as error:
        raise InputError(
            f"the weights in {folder} are damaged ({error}). If it is a downloaded copy of a "
            "registered version, delete it, and it is fetched again"
        ) from None
