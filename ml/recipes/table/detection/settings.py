"""The settings of the `detector` step. Importing it imports no heavy library."""

from typing import Annotated, Any

from pydantic import Field

from ml.engine import Config, TrainConfig

DETECTOR = "detector"
"""The step, and the folder of a model that holds its network."""
GENTLY = {"epochs": 12, "lr": 3e-4}
"""So that a few pages do not undo a trained one."""


class DetectorSettings(Config):
    width: Annotated[int, Field(ge=2)] = 16
    """The channels of the network's finest stage. Coarser ones have up to six times as many."""
    side: Annotated[int, Field(ge=128, multiple_of=128)] = 512
    """The pixels that a page's longer side is scaled to: a multiple of 128."""
    train: TrainConfig = TrainConfig()
    """How long and how fast it trains: steps, batch size, learning rate and so on."""


def detector_preset(name: str, from_ready: bool) -> dict[str, Any]:
    train = {"batch_size": 8, "optimizer": "muon", "weight_decay": 0.05, "clip": 5.0}
    if name == "smoke":
        return {"width": 2, "side": 128, "train": {**train, "max_steps": 4, "batch_size": 2}}
    if from_ready:
        return {"train": {**train, "max_steps": 1000, **GENTLY}}
    return {"train": {**train, "max_steps": 400 if name == "demo" else 2500, "lr": 3e-3}}
