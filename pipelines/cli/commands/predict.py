"""`trainwright predict`, which passes its work to the recipe."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ml.cores import limit_threads
from ml.engine.base.errors import ProjectError
from ml.engine.project.state import State
from ml.engine.recipe.model_folder import load_folder, recipe_of
from ml.engine.serving.loading import locate_model
from ml.engine.serving.outputs import Outputs
from ml.engine.serving.predicting import Prediction, takes_options
from pipelines.cli.console.terminal import Terminal, print_json, stdout_reserved


def predict_files(
    model: str,
    inputs: Sequence[Path],
    kinds: Sequence[str],
    out: Path,
    words: Path | None,
    overwrite: bool,
    as_json: bool,
    **asked: Any,
) -> int:
    options = {name: value for name, value in asked.items() if value}
    terminal = Terminal()
    with stdout_reserved():
        folder = locate_model(model, State.from_environment(), partial(terminal.warn, "predict"))
        recipe = recipe_of(folder)
        if words and not recipe.predict:
            raise ProjectError("this model takes no --words")
        if options and not takes_options(recipe, options):
            raise ProjectError(f"this model takes no --{' or --'.join(options)}")
        loaded = load_folder(folder)
    limit_threads()
    kinds = list(dict.fromkeys(kinds))
    has_several = len(kinds) > 1
    with predicting(terminal, "predict", model, out, overwrite, as_json, has_several) as prediction:
        prediction.run(recipe, loaded, inputs, kinds, words, options)
    if not as_json:
        print(summary(prediction, out))
    return int(bool(prediction.failed))


@contextmanager
def predicting(
    terminal: Terminal,
    command: str,
    model: str,
    out: Path,
    overwrite: bool,
    as_json: bool,
    has_several_files: bool,
) -> Iterator[Prediction]:
    """The JSON is printed however the run ends."""
    prediction = Prediction(
        Outputs(out, overwrite),
        on_event=partial(terminal.on_event, command),
        on_failure=lambda reason: terminal.say(command, f"error: {reason}", "red"),
    )
    try:
        with stdout_reserved():
            yield prediction
    finally:
        terminal.clear()
        if as_json:
            print_json(_as_json(prediction, model, has_several_files))


def _as_json(prediction: Prediction, model: str, has_several_files: bool) -> dict[str, Any]:
    written = prediction.written
    return {
        "written": written if has_several_files else {k: v[0] for k, v in written.items()},
        "failed": prediction.failed,
        "warnings": prediction.warnings,
        "model": model,
    }


def summary(prediction: Prediction, out: Path) -> str:
    files = {file for written in prediction.written.values() for file in written}
    wrote = min(files) if len(files) == 1 else f"{len(files):,} files in {out}"
    failures = f"; {len(prediction.failed):,} failed" if prediction.failed else ""
    return f"Wrote {wrote}{failures}"
