"""A saved model's networks on torch, and the ONNX graphs that are traced from them."""

from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from ml.engine.base.file_names import WEIGHTS
from ml.nn.graphs import point_at_weights, trace
from ml.nn.saved import load_network, load_settings
from ml.recipes.table.detection.network import Detector, DetectStage
from ml.recipes.table.detection.settings import DetectorSettings
from ml.recipes.table.grid.settings import CellSettings, StructureSettings
from ml.recipes.table.grid.split_merge import SplitMerge
from ml.recipes.table.grid.stages import MergeStage, ReadStage, SplitStage
from ml.recipes.table.grid.text_reader import make_reader
from ml.recipes.table.layout.network import LayoutNetwork, PairStage, RelateStage, example_for
from ml.recipes.table.layout.settings import LayoutSettings
from ml.tables.grid.ctc import stack_strips
from ml.tables.networks import CHECKSUMS, PARTS, checksum, graph_file
from ml.tables.pixels.strips import STRIP_HEIGHT
from ml.tables.vocabulary import Vocabulary


def module_of(model: Path, name: str) -> nn.Module:
    part = model / PARTS[name]
    if name == "detect":
        return DetectStage(load_network(part, Detector(load_settings(part, DetectorSettings))))
    if name in ("relate", "pair"):
        layout = load_network(part, LayoutNetwork(load_settings(part, LayoutSettings)))
        return RelateStage(layout) if name == "relate" else PairStage(layout)
    if name == "read":
        reader = make_reader(load_settings(part, CellSettings), len(Vocabulary.load(part)))
        return ReadStage(load_network(part, reader))
    network = load_network(part, SplitMerge(load_settings(part, StructureSettings)))
    return SplitStage(network) if name == "split" else MergeStage(network)


def graph_of(model: Path, name: str) -> onnx.ModelProto:
    module = module_of(model, name)
    example = {"ink": torch.zeros(96, 128) if name == "detect" else torch.zeros(48, 96)}
    if isinstance(module, ReadStage):
        batch = stack_strips([np.zeros((STRIP_HEIGHT, 64), np.uint8)] * 3)
        example = dict(zip(("strips", "frames"), map(torch.from_numpy, batch), strict=True))
    elif isinstance(module, RelateStage | PairStage):
        example = example_for(module)
    elif isinstance(module, MergeStage):
        seen = SplitStage(module.model)(**example)
        example |= {"ys": torch.linspace(0, 48, 4), "xs": torch.linspace(0, 96, 6)}
        example |= {
            n: seen[n] for n in ("row_states", "column_states", "fine", "coarse") if n in seen
        }
    return trace(module, example)


def write_graphs(model: Path, names: list[str]) -> None:
    """Of those networks that it has."""
    if not (names := [name for name in names if (model / PARTS[name]).is_dir()]):
        return
    for name in names:
        graph = graph_of(model, name)
        point_at_weights(graph, model, f"{PARTS[name]}/{WEIGHTS}")
        graph_file(model, name).write_bytes(graph.SerializeToString())
    (model / CHECKSUMS).write_bytes(b"".join(dict.fromkeys(checksum(model, n) for n in names)))
