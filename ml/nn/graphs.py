"""A torch module as a function of NumPy arrays: on torch itself, or traced as an ONNX graph."""

from __future__ import annotations

import io
import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    import onnx

_OPSET = 18


def on_torch(module: nn.Module, **arrays: np.ndarray) -> dict[str, np.ndarray]:
    """The module takes tensors by name, and returns a dict of them."""
    device = next(module.parameters()).device
    with torch.inference_mode():
        results = module(**{name: torch.from_numpy(own).to(device) for name, own in arrays.items()})
        return {name: result.float().cpu().numpy() for name, result in results.items()}


@torch.no_grad()
def trace(module: nn.Module, example: Mapping[str, Tensor]) -> onnx.ModelProto:
    """The module keeps its network as `model`. Axes that are `module.varying` take any length."""
    import onnx  # training needs only `on_torch`

    varying: Mapping[str, tuple[int, ...]] = module.varying  # type: ignore[assignment]
    results = module(**example)
    axes = {name: {n: f"{name}_{n}" for n in varying[name]} for name in (*example, *results)}
    torch.onnx.register_custom_op_symbolic("aten::asinh", lambda g, x: g.op("Asinh", x), _OPSET)
    traced = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(example.values()),
            traced,  # type: ignore[arg-type]
            input_names=list(example),
            output_names=list(results),
            dynamic_axes=axes,
            opset_version=_OPSET,
            do_constant_folding=False,  # or the weights would no longer be the file's
            dynamo=False,  # that exporter would freeze the length of an LSTM's input
        )
    graph = onnx.load_from_string(traced.getvalue())
    for node in graph.graph.node:
        node.name = node.doc_string = ""
    return graph


def point_at_weights(graph: onnx.ModelProto, folder: Path, location: str) -> None:
    """The graph gives up its own copy of each tensor that this safetensors file has."""
    from onnx.external_data_helper import set_external_data

    data = (folder / location).read_bytes()
    # A safetensors file is 8 bytes with the header's length, the JSON header, and then the tensors.
    first = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:first])
    for tensor in graph.graph.initializer:
        start, stop = header.get(tensor.name, {}).get("data_offsets", (0, 0))
        if stop and data[first + start : first + stop] == tensor.raw_data:
            set_external_data(tensor, location, first + start, stop - start)
            tensor.ClearField("raw_data")
