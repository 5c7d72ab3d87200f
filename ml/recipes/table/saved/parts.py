"""A model's detector and its `grid` recogniser: as graphs on a CPU, and on torch elsewhere."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from ml.recipes.table.detection.settings import DETECTOR
from ml.recipes.table.layout.settings import LAYOUT
from ml.recipes.table.saved.older_models import abilities_of, current_graph
from ml.tables.grid.recogniser import GridRecogniser
from ml.tables.networks import READY, Network, checksum
from ml.tables.phrases.grouping import LayoutNetworks
from ml.tables.regions.detector import Detector


def load_grid(model: Path, device: str) -> GridRecogniser:
    return GridRecogniser(model, partial(load_one, model, device), abilities_of(model))


def load_detector(model: Path, device: str) -> Detector:
    """A model without one, or with a copy of `ready`'s, finds tables as `ready` does."""
    is_own = (model / DETECTOR).is_dir() and checksum(model, "detect") != checksum(READY, "detect")
    owner = model if is_own else READY
    own = load_layout(model, device)
    detector = Detector.load(
        owner, load_one(owner, device, "detect"), own or load_layout(owner, device)
    )
    return replace(detector, gives_grids=own is not None)


def load_layout(model: Path, device: str) -> LayoutNetworks | None:
    if not (model / LAYOUT).is_dir():
        return None
    return LayoutNetworks(load_one(model, device, "relate"), load_one(model, device, "pair"))


def load_one(model: Path, device: str, name: str) -> Network:
    if device == "cpu":
        return current_graph(model, name)
    from ml.nn.graphs import on_torch
    from ml.recipes.table.saved.graphs import module_of

    return partial(on_torch, module_of(model, name).to(device))
