"""The `start` step."""

import shutil
import stat
from pathlib import Path
from pkgutil import resolve_name

from safetensors import SafetensorError, safe_open

from ml.engine import Config, Context, InputError, load_model
from ml.engine.base.file_names import MODEL_MANIFEST, PRETRAINED_ON, SETTINGS, STEP_RECORD, WEIGHTS
from ml.nn.saved import load_settings
from ml.recipes.table.architecture import Architecture
from ml.recipes.table.start import write_architecture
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
    if start.supplies == "beit":
        _take_pretraining(location, ARCHITECTURES[start.architecture], context.output)
        return
    load_model(location)  # it must be whole, and of a format that we can read
    own = shutil.ignore_patterns(STEP_RECORD, MODEL_MANIFEST, ".*")
    shutil.copytree(location, context.output, ignore=own, dirs_exist_ok=True)
    for path in (context.output, *context.output.rglob("*")):  # the package may be read-only
        path.chmod(path.stat().st_mode | stat.S_IWUSR)


def _take_pretraining(location: Path, architecture: Architecture, output: Path) -> None:
    try:
        load_settings(location, architecture.beit.config)
        with safe_open(location / WEIGHTS, "pt") as weights:
            names = list(weights.keys())
    except (ValueError, SafetensorError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"the pretraining in {location} is damaged: {cause:.400}") from None
    if not any(name.startswith("model.encoder.") for name in names):
        raise InputError(f"{location / WEIGHTS} holds no image encoder")
    (output / "beit").mkdir()
    for name in (SETTINGS, WEIGHTS):
        shutil.copyfile(location / name, output / "beit" / name)
    shutil.copyfile(location / PRETRAINED_ON, output / PRETRAINED_ON)
