"""The `start` step."""

import shutil
import stat
from pathlib import Path
from pkgutil import resolve_name

from ml.engine import Config, Context, load_model
from ml.engine.base.file_names import MODEL_MANIFEST, STEP_RECORD
from ml.recipes.table.start.weights import write_architecture
from ml.recipes.table.steps.architectures import ARCHITECTURES, inspect_start


def take_start(config: Config, context: Context) -> None:
    """Keeps `options.init_from` in our layout."""
    location = Path(context.options["init_from"])
    start = inspect_start(location)
    published = ARCHITECTURES[start.architecture].published
    if published and start.weights:
        resolve_name(published.convert)(start, context.output, context.options["init_heads"])
        if start.supplies == "model":
            write_architecture(context.output, start.architecture)
        return
    load_model(location)  # it must be whole, and of a format that we can read
    own = shutil.ignore_patterns(STEP_RECORD, MODEL_MANIFEST, ".*")
    shutil.copytree(location, context.output, ignore=own, dirs_exist_ok=True)
    for path in (context.output, *context.output.rglob("*")):  # the package may be read-only
        path.chmod(path.stat().st_mode | stat.S_IWUSR)
