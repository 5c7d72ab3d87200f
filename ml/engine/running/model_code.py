"""Finishes a model's folder: a user's code goes into it, and then `model.json`."""

import re
from collections.abc import Collection
from pathlib import Path

from ml.engine.base.file_names import MODEL_MANIFEST
from ml.engine.base.journal import Info, Listener, Warn
from ml.engine.own_code.bundle import FOLDER, Bundle
from ml.engine.own_code.private_copy import PREFIX
from ml.engine.project.project import Project
from ml.engine.recipe.model_folder import load_folder, write_manifest
from ml.engine.recipe.references import BUILT_IN
from ml.engine.store.store import Claim, remove

_NAMED = 8


def carry_code(project: Project, claim: Claim, key: str, listener: Listener) -> None:
    def write(code: Bundle | None) -> None:
        remove(claim.folder / FOLDER)  # the step may have copied a model that has its own
        remove(claim.folder / MODEL_MANIFEST)
        if code:
            code.write(claim.folder / FOLDER)
        files = [name for name in claim.files() if not name.startswith(".")]
        write_manifest(claim.folder, files, project.model_recipe, key, code)

    # A recipe that extends a built-in one may still make that one's kind of model.
    code = None if project.model_recipe in BUILT_IN else project.code.imported
    write(code)
    if code is None:
        return
    if missed := _missed_by(claim.folder):
        write(None)
        listener(
            Warn(
                f"the model carries no code, and so changes with your files, because a copy of "
                f"the code fails ({missed}). Import each module with `import`, and name each "
                'file as in `Path(__file__).parent / "labels.json"`'
            )
        )
        return
    commit = code.contents.git
    state = f", from commit {commit.id[:10]}" if commit else ""
    if commit and commit.dirty:
        state += " with changes"
    listener(Info(f"the model carries {_some(code.files)}{state}"))
    if left_out := [f"{name} ({why})" for name, why in code.contents.left_out.items()]:
        listener(
            Warn(
                f"the model does not carry {_some(left_out)}. If it needs one, it reads it from "
                f"{code.contents.origin} as it is by then; to prevent that, copy it in this step"
            )
        )


def _missed_by(model: Path) -> str | None:
    """What the copy of the code lacks, if loading shows any. Other faults are the recipe's own."""
    try:
        load_folder(model)
    except Exception as failure:
        error = failure.__cause__ or failure
        if isinstance(error, ImportError | OSError) and PREFIX in str(error):
            return re.sub(rf"[^\s'(]*{PREFIX}\w+[./]", "", str(error))
    return None


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(list(names)[:_NAMED]) + more
