"""Reads what earlier releases stored in another form. No other file of the engine asks for an age.

tests/release/ opens what each release really stored.
"""

import re
from fnmatch import fnmatch
from pathlib import Path

from ml.engine.base.errors import InputError, ProjectError
from ml.engine.base.file_names import CHECKPOINTS, MODEL_MANIFEST
from ml.engine.own_code.bundle import Bundle
from ml.engine.own_code.modules import spec_of
from ml.engine.store.store import StepRecord

_IMPORTED = re.compile(rb"^\s*(?:from|import) (\w[\w.]*)", re.MULTILINE)


def stored_files(listed: list[str]) -> list[str]:
    """0.1.0 also listed the checkpoints of a `model` step that trained, which are not stored."""
    return [name for name in listed if not fnmatch(name, CHECKPOINTS)]


def is_made_by(record: StepRecord | None, code: Bundle) -> bool:
    """0.2.0 left a user's code out of keys. Such work serves while that code is unchanged."""
    return record is not None and record.code == code.digest


def named_recipe(reference: str, folder: Path) -> str:
    """A model of a user's recipe from 0.1.0 holds no code, and only names its recipe.

    Such a folder may come from anyone, so it can name only a recipe of this machine's.
    """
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
    spec = spec_of(module)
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
