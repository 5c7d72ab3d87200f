"""The `start` step, which keeps `options.init_from` in our layout, and how later steps use it."""

from __future__ import annotations

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from ml.engine import Config, Context, TrainConfig, load_model
from ml.recipes.table.starting import ARCHITECTURE, inspect_start

Settings = TypeVar("Settings", bound=Config)


def take_start(config: Config, context: Context) -> None:
    location = Path(context.options["init_from"])
    start = inspect_start(location)
    if not start.weights:
        load_model(location)  # it must be whole, and of a format that we can read
        own = shutil.ignore_patterns("step.json", "model.json", ".*")
        shutil.copytree(location, context.output, ignore=own, dirs_exist_ok=True)
        return
    from ml.recipes.table.unitable.published import import_published

    import_published(start, context.output, context.options["init_heads"])
    if start.supplies == "model":
        (context.output / ARCHITECTURE).write_text(json.dumps({"architecture": "unitable"}))


def starting_part(part: str, context: Context) -> Path | None:
    start = context.inputs.get("start")
    return start / part if start and (start / part).exists() else None


def keep_as_it_is(part: str, train: TrainConfig, context: Context) -> bool:
    """With no steps to train, the starting network stays untouched, and so does its vocabulary."""
    folder = starting_part(part, context)
    if folder is None or train.max_steps != 0:
        return False
    if context.rank == 0:
        shutil.copytree(folder, context.output, dirs_exist_ok=True)
    return True


def adopt(config: Settings, saved: Config, sizes: Sequence[str], context: Context) -> Settings:
    """Weights only fit the sizes that they were made with."""
    taken = {n: getattr(saved, n) for n in sizes if getattr(saved, n) != getattr(config, n)}
    if taken:
        shown = json.dumps(saved.model_dump(mode="json", include=set(taken)))
        context.warn(f"these sizes come from options.init_from, not from the settings: {shown}")
    return config.model_copy(update=taken)
