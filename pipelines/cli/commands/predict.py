"""`trainwright predict` and `trainwright score`, which pass their work to the recipe."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ml.engine.base.errors import InputError, ProjectError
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
    terminal, written, failed = Terminal(), {}, {}
    with stdout_reserved():
        folder = locate_model(model)
        recipe = recipe_of(folder)
        loaded = load_folder(folder)
        try:
            work = resolve(recipe.predict or "ml.engine.serving.record_files:predict_records")(
                loaded, inputs, out, kind, words, partial(terminal.warn, "predict")
            )
        except InputError as error:
            raise ProjectError(str(error)) from None
        try:
            for done, (file, write) in enumerate(work.items()):
                progress = {
                    "kind": "progress",
                    "label": "reading",
                    "done": done,
                    "total": len(work),
                }
                terminal.hear("predict", progress)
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
        files = (
            next(iter(written.values()))
            if len(written) == 1
            else f"{len(written):,} files in {out}"
        )
        print(f"Wrote {files}" + (f"; {len(failed):,} inputs failed" if failed else ""))
    return int(bool(failed))
