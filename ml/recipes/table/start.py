"""What `options.init_from` holds, and how a training step takes its part from the `start` step."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from ml.engine import Config, Context, TrainConfig

ARCHITECTURE_FILE = "architecture.json"


Settings = TypeVar("Settings", bound=Config)


@dataclass(frozen=True)
class Start:
    supplies: Literal["model", "beit", "vqvae"]
    architecture: str
    weights: dict[str, Path] = field(default_factory=dict)
    """Published files by their part. A model or a pretraining of ours has none."""
    vocabularies: dict[str, Path] = field(default_factory=dict)


def architecture_of(model: Path) -> str:
    return str(json.loads((model / ARCHITECTURE_FILE).read_bytes())["architecture"])


def write_architecture(model: Path, name: str) -> None:
    (model / ARCHITECTURE_FILE).write_text(json.dumps({"architecture": name}))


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


def is_untrained(config: Any, inputs: Mapping[str, Path]) -> bool:
    return config.train.max_steps == 0 and "start" in inputs


def adopt(config: Settings, saved: Config, sizes: Sequence[str], context: Context) -> Settings:
    """Weights only fit the sizes that they were made with."""
    taken = {n: getattr(saved, n) for n in sizes if getattr(saved, n) != getattr(config, n)}
    if taken:
        shown = json.dumps(saved.model_dump(mode="json", include=set(taken)))
        context.warn(f"these sizes come from options.init_from, not from the settings: {shown}")
    return config.model_copy(update=taken)
