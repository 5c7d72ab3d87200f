"""`trainwright extract`."""

import getpass
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ml.engine.base.errors import ProjectError
from ml.engine.project.state import State
from ml.engine.recipe.model_folder import load_folder
from ml.engine.serving.loading import locate_model
from ml.tables.files import documents
from ml.tables.files.document_formats import NUMBERED
from ml.tables.model import TableModel
from pipelines.cli.commands.predict import predicting, summary
from pipelines.cli.console.terminal import Terminal, stdout_reserved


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
        loaded = load_folder(folder)
    if not isinstance(loaded, TableModel):
        raise ProjectError(f"{model} is no table model, so it cannot extract tables")
    kinds = list(dict.fromkeys(kind.lower() for kind in kinds))
    has_several = len(kinds) > 1 or not NUMBERED.keys().isdisjoint(kinds)
    ask = partial(_ask_password, terminal)
    reader = partial(documents.extract_files, loaded, name=model, ask=ask, **choices)
    with predicting(terminal, "extract", model, out, overwrite, as_json, has_several) as prediction:
        prediction.run_with(reader, inputs, kinds)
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
