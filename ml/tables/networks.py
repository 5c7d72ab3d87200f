"""The one way in for trained networks: each is a function from arrays to arrays, by name.

A model folder holds them as ONNX graphs, which point into its weights' files.
"""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ml.cores import usable_cores
from ml.errors import InputError

READY = Path(__file__).with_name("ready")
"""The model that comes with the package. It may be read-only."""
PARTS = {
    **{"detect": "detector", "split": "structure", "merge": "structure", "read": "cell"},
    **{"relate": "layout", "pair": "layout"},
}
"""For each network, the folder of a model that has its weights."""
CHECKSUMS = "onnx.sha256"
"""Of the weights that the graphs were written for."""

Arrays = dict[str, np.ndarray]
Network = Callable[..., Arrays]


class Graph:
    def __init__(self, source: Path | bytes) -> None:
        self._source = source
        self._sessions: dict[int, Any] = {}
        """By process, as a session's threads do not outlive a fork."""

    def __call__(self, **arrays: np.ndarray) -> Arrays:
        if os.getpid() not in self._sessions:
            self._sessions[os.getpid()] = self._open()
        session = self._sessions[os.getpid()]
        results = session.run(None, {each.name: arrays[each.name] for each in session.get_inputs()})
        return dict(zip((each.name for each in session.get_outputs()), results, strict=True))

    def _open(self) -> Any:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False  # no two images have one size
        options.log_severity_level = 4
        try:
            return onnxruntime.InferenceSession(self._source, options, ["CPUExecutionProvider"])
        except Exception as error:
            name = self._source if isinstance(self._source, Path) else "a network"
            raise InputError(f"{name} cannot be loaded; export the model again ({error})") from None


def graph_file(model: Path, name: str) -> Path:
    return model / f"{name}.onnx"


def checksum(model: Path, name: str) -> bytes:
    """Of a network's weights: a line as `sha256sum` writes it."""
    weights = f"{PARTS[name]}/weights.safetensors"
    return f"{hashlib.sha256((model / weights).read_bytes()).hexdigest()}  {weights}\n".encode()


def thread_count() -> int:
    """As torch would choose it."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdigit() and int(asked) else min(usable_cores(), 8)


def import_onnxruntime() -> Any:
    if "ORT_DISABLE_TELEMETRY" not in os.environ:
        os.putenv("ORT_DISABLE_TELEMETRY", "1")  # for its C code, and not in the caller's `environ`
    import onnxruntime

    return onnxruntime
