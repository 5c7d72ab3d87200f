"""`trainwright predict`, which passes its work to the recipe."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ml.engine.base.errors import ProjectError
from ml.engine.project.state import State
from ml.engine.recipe.model_folder import load_folder, recipe_of
from ml.engine.serving.loading import locate_model
from ml.engine.serving.outputs import Outputs
from ml.engine.serving.predicting import Prediction
from pipelines.cli.console.terminal import Terminal, print_json, stdout_reserved


def predict_files(
    model: str,
    inputs: Sequence[Path],
    kinds: Sequence[str],
    out: Path,
    words: Path | None,
    overwrite: bool,
    as_json: bool,
) -> int:
    with stdout_reserved():
        folder = locate_model(model, State.from_environment())
        recipe = recipe_of(folder)
        if words and not recipe.predict:
            raise ProjectError("this model takes no --words")
        loaded = load_folder(folder)
    kinds = list(dict.fromkeys(kinds))
    terminal = Terminal()
    prediction = Prediction(
        Outputs(out, overwrite),
        on_event=partial(terminal.on_event, "predict"),
        on_failure=lambda reason: terminal.say("predict", f"error: {reason}", "red"),
    )
    try:
        with stdout_reserved():
            prediction.run(recipe, loaded, inputs, kinds, words)
    finally:
        terminal.clear()
        if as_json:
            print_json(_as_json(prediction, model, len(kinds) > 1))
    if not as_json:
        print(_summary(prediction, out))
    return int(bool(prediction.failed))


def _as_json(prediction: Prediction, model: str, has_several_formats: bool) -> dict[str, Any]:
    written = prediction.written
    return {
        "written": written if has_several_formats else {k: v[0] for k, v in written.items()},
        "failed": prediction.failed,
        "warnings": prediction.warnings,
        "model": model,
    }


def _summary(prediction: Prediction, out: Path) -> str:
    files = {file for written in prediction.written.values() for file in written}
    wrote = min(files) if len(files) == 1 else f"{len(files):,} files in {out}"
    failures = f"; {len(prediction.failed):,} inputs failed" if prediction.failed else ""
    return f"Wrote {wrote}{failures}"
