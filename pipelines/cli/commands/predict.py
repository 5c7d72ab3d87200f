"""`trainwright predict`, which passes its work to the recipe."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ml.engine.base.errors import InputError, ProjectError
from ml.engine.base.journal import Progress
from ml.engine.project.state import State
from ml.engine.recipe.model_folder import load_folder, recipe_of
from ml.engine.recipe.recipe import resolve
from ml.engine.serving.loading import locate_model
from pipelines.cli.console.terminal import Terminal, print_json, stdout_reserved


def predict_files(
    model: str,
    inputs: Sequence[Path],
    kind: str | None,
    out: Path,
    words: Path | None,
    as_json: bool,
) -> int:
    """One bad input does not stop the others."""
    terminal = Terminal()
    warn = partial(terminal.warn, "predict")
    written, failed = {}, {}
    with stdout_reserved():
        folder = locate_model(model, State.from_environment())
        recipe = recipe_of(folder)
        if words and not recipe.predict:
            raise ProjectError("this model takes no --words")
        loaded = load_folder(folder)
        try:
            if recipe.predict:
                work = resolve(recipe.predict)(loaded, inputs, out, kind, words, warn)
            else:
                from ml.engine.serving.record_files import predict_records

                work = predict_records(loaded, inputs, out, kind, warn)
        except InputError as error:
            raise ProjectError(str(error)) from None
        try:
            for done, (file, write) in enumerate(work.items()):
                terminal.on_event("predict", Progress("reading", done, len(work)))
                try:
                    written[str(file)] = str(write())
                except InputError as error:
                    failed[str(file)] = str(error)
                    terminal.say("predict", f"error: {error}", "red")
        finally:
            terminal.clear()
    if as_json:
        print_json({"written": written, "failed": failed})
    else:
        files = min(written.values()) if len(written) == 1 else f"{len(written):,} files in {out}"
        print(f"Wrote {files}" + (f"; {len(failed):,} inputs failed" if failed else ""))
    return int(bool(failed))
