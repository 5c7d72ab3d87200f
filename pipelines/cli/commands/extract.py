"""`trainwright extract`, which passes its work to the recipe."""

import getpass
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ml.engine.base.errors import ProjectError
from ml.engine.project.state import State
from ml.engine.recipe.model_folder import load_folder, recipe_of
from ml.engine.serving.loading import locate_model
from pipelines.cli.commands.predict import predicting, summary
from pipelines.cli.console.terminal import Terminal, stdout_reserved

_NUMBERED = {"csv", "png"}


def extract_files(
    model: str,
    inputs: Sequence[Path],
    kinds: Sequence[str],
    out: Path,
    overwrite: bool,
    as_json: bool,
    **choices: Any,
) -> int:
    terminal = Terminal()
    with stdout_reserved():
        folder = locate_model(model, State.from_environment(), partial(terminal.warn, "extract"))
        recipe = recipe_of(folder)
        if not recipe._extract:
            raise ProjectError(f"{model} is no table model, so it cannot extract tables")
        loaded = load_folder(folder)
    kinds = list(dict.fromkeys(kind.lower() for kind in kinds))
    has_several = len(kinds) > 1 or not _NUMBERED.isdisjoint(kinds)
    options = {"name": model, "ask": partial(_ask_password, terminal), **choices}
    with predicting(terminal, "extract", model, out, overwrite, as_json, has_several) as prediction:
        prediction.extract(recipe, loaded, inputs, kinds, options)
    if not as_json:
        print(summary(prediction, out))
    return int(bool(prediction.failed))


def _ask_password(terminal: Terminal, question: str) -> str | None:
    if not (sys.stdin and sys.stdin.isatty()):
        return None
    terminal.clear()
    try:
        return getpass.getpass(f"{question}: ")
    except EOFError:
        return None
