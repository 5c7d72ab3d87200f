"""A trained network as a function of NumPy arrays.

On a CPU it runs on onnxruntime if it has a graph, and torch is then never imported.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ml.cores import usable_cores
from ml.engine import InputError
from ml.engine.base.file_names import WEIGHTS

if TYPE_CHECKING:
    from torch import nn

GRAPHS = "onnx.sha256"
"""In a model with graphs: the SHA-256 of each part's weights, whose bytes the graphs point into."""


class Network:
    def __init__(self, build: Callable[[], nn.Module], graph: Path | None = None) -> None:
        """The module takes tensors by name, and returns a dict of them."""
        self._build, self._graph = build, graph
        self._module = None if graph else build()
        self._sessions: dict[int, Any] = {}
        """By process, as a session's threads do not outlive a fork."""
        self._device = "cpu"

    @property
    def module(self) -> nn.Module:
        if self._module is None:
            self._module = self._build()
        return self._module

    def to(self, device: object) -> Self:
        self._device = str(device)
        if self._module or self._device != "cpu":
            self.module.to(self._device)
        return self

    def __call__(self, **arrays: np.ndarray) -> dict[str, np.ndarray]:
        if self._graph and self._device == "cpu":
            return self._run_graph(arrays)
        import torch

        device = next(self.module.parameters()).device
        with torch.inference_mode():
            tensors = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
            results = self.module(**tensors)
            return {name: result.float().cpu().numpy() for name, result in results.items()}

    def _run_graph(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        assert self._graph
        if os.getpid() not in self._sessions:
            self._sessions[os.getpid()] = _open(self._graph)
        session = self._sessions[os.getpid()]
        results = session.run(None, {each.name: arrays[each.name] for each in session.get_inputs()})
        return dict(zip((each.name for each in session.get_outputs()), results, strict=True))


def graph_in(model: Path, part: str, name: str) -> Path | None:
    """None if the model has no graphs, or if the part's weights changed after they were written."""
    listing = model / GRAPHS
    is_current = listing.exists() and checksum(model, part) in listing.read_bytes()
    return model / f"{name}.onnx" if is_current else None


def checksum(model: Path, part: str) -> bytes:
    """A line as `sha256sum` writes it."""
    sha256 = hashlib.sha256((model / part / WEIGHTS).read_bytes()).hexdigest()
    return f"{sha256}  {part}/{WEIGHTS}\n".encode()


def thread_count() -> int:
    """As torch would choose it."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdigit() and int(asked) else min(usable_cores(), 8)


def import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def _open(graph: Path) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # no two images have one size
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(f"{graph} cannot be loaded; export the model again ({error})") from None
