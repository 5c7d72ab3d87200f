"""`trainwright export`: a `grid` model with ONNX graphs, which run without torch."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from ml.engine import InputError
from ml.engine.base.file_names import MODEL_MANIFEST
from ml.nn.graphs import write_graph
from ml.nn.network import GRAPHS, checksum
from ml.recipes.table.documents.finding import READY, load_detector
from ml.recipes.table.documents.settings import DETECTOR
from ml.recipes.table.grid.cell_reader import CellReader
from ml.recipes.table.grid.paths import stack_strips
from ml.recipes.table.grid.splitter import Splitter
from ml.recipes.table.imaging.strips import STRIP_HEIGHT
from ml.recipes.table.start.weights import architecture_of

_NEEDED = (
    *("beautifulsoup4", "defusedxml", "filelock", "lxml", "numpy", "onnxruntime", "openpyxl"),
    *("pillow", "psutil", "pydantic", "pypdfium2", "rapidfuzz", "rich", "ruamel.yaml"),
    *("safetensors", "scipy", "tokenizers", "typer"),
)
"""All that `predict` and `extract` import."""


def export_model(model: Path, out: Path) -> None:
    """`out` is an empty folder."""
    if (architecture := architecture_of(model)) != "grid":
        raise InputError(f"only a grid model can be exported, and this one is {architecture}")
    manifest = json.loads((model / MODEL_MANIFEST).read_bytes())
    files = {name: model / name for name in manifest["files"] if (model / name).is_file()}
    if not (model / DETECTOR).is_dir():
        files |= {f"{DETECTOR}/{file.name}": file for file in (READY / DETECTOR).iterdir()}
    for name, file in files.items():
        if not (out / name).resolve().is_relative_to(out.resolve()):
            raise InputError(f"{model / MODEL_MANIFEST} lists {name}, which is outside the model")
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, out / name)
    _write_graphs(out)
    names = (file.relative_to(out).as_posix() for file in out.rglob("*") if file.is_file())
    manifest["files"] = sorted(names)
    (out / MODEL_MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")
    needed = "".join(f"{name}=={version(name)}\n" for name in _NEEDED)
    (out / "requirements.txt").write_text(needed, "utf-8")


@torch.no_grad()
def _write_graphs(model: Path) -> None:
    splitter = Splitter.load(model)
    ink = {"ink": torch.zeros(48, 96)}
    write_graph(splitter.splitting.module, ink, model / "split.onnx", "structure")

    seen = splitter.splitting.module(**ink)
    lines = {"ys": torch.linspace(0, 48, 4), "xs": torch.linspace(0, 96, 6)}
    states = {n: seen[n] for n in ("row_states", "column_states", "fine", "coarse") if n in seen}
    write_graph(splitter.merging.module, ink | lines | states, model / "merge.onnx", "structure")

    batch = map(torch.from_numpy, stack_strips([np.zeros((STRIP_HEIGHT, 64), np.uint8)] * 3))
    strips = dict(zip(("strips", "frames"), batch, strict=True))
    write_graph(CellReader(model).network.module, strips, model / "read.onnx", "cell")

    page = {"ink": torch.zeros(96, 128)}
    write_graph(load_detector(model).network.module, page, model / "detect.onnx", DETECTOR)
    parts = ("structure", "cell", DETECTOR)
    (model / GRAPHS).write_bytes(b"".join(checksum(model, part) for part in parts))
