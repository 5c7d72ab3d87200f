"""A training step's network, as later steps and the model folder find it."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from ml.engine import Config, Context
from ml.engine.base.file_names import SETTINGS, WEIGHTS

if TYPE_CHECKING:
    from torch import Tensor, nn

Settings = TypeVar("Settings", bound=Config)
Network = TypeVar("Network", bound="nn.Module")


def save_settings(config: Config, context: Context) -> None:
    if context.rank == 0:
        write_settings(config, context.output)


def write_settings(config: Config, folder: Path) -> None:
    (folder / SETTINGS).write_text(config.model_dump_json(indent=2, exclude={"train"}), "utf-8")


def load_settings(folder: Path, kind: type[Settings]) -> Settings:
    return kind.model_validate_json((folder / SETTINGS).read_bytes())


def load_weights(folder: Path) -> dict[str, Tensor]:
    """Each step's module keeps its network as `model`."""
    import safetensors.torch

    weights = safetensors.torch.load_file(folder / WEIGHTS)
    return {k.removeprefix("model."): v for k, v in weights.items() if k.startswith("model.")}


def load_network(folder: Path, network: Network) -> Network:
    network.load_state_dict(load_weights(folder))
    return network.eval().requires_grad_(False)


def copy_network(folder: Path, context: Context, *more: Path) -> dict[str, float]:
    """Copies a training step's network, and `more` files, into the model. Returns its metrics."""
    for file in (folder / SETTINGS, folder / WEIGHTS, *more):
        shutil.copyfile(file, context.output / file.name)
    return {"megabytes": (folder / WEIGHTS).stat().st_size / 1e6}
