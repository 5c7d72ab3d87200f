"""`trainwright export`, which passes its work to the recipe."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ml.engine.base.errors import ProjectError
from ml.engine.project.state import State
from ml.engine.recipe.model_folder import load_folder, recipe_of
from ml.engine.recipe.references import resolve
from ml.engine.serving.loading import locate_model
from pipelines.cli.console.terminal import Terminal


def export_model(model: str, out: Path) -> None:
    folder = locate_model(model, State.from_environment(), partial(Terminal().warn, "export"))
    recipe = recipe_of(folder)
    if not recipe._export:
        raise ProjectError(f"{model} cannot be exported: only table, lm and text models can")
    if out.exists() and any(out.iterdir()):
        raise ProjectError(f"{out} is not empty; name a new folder")
    load_folder(folder)  # for its message, if it is damaged
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out, prefix=".") as unfinished:
        advice: str | None = resolve(recipe._export)(folder, Path(unfinished))
        for path in Path(unfinished).iterdir():
            path.rename(out / path.name)
    advice = advice or f"`trainwright predict {out} IMAGE` runs it without torch."
    print(f"Wrote {out}. {advice}")
