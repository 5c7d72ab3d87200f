"""`trainwright export`: a `grid` model with a detector, and the list of what it needs installed."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

from ml.engine import InputError
from ml.engine.base.file_names import MODEL_MANIFEST
from ml.recipes.table.detection.settings import DETECTOR
from ml.recipes.table.saved.graphs import write_graphs
from ml.recipes.table.start import architecture_of
from ml.tables.networks import PARTS, READY

_NEEDED = (
    *("chardet", "defusedxml", "filelock", "lxml", "numpy", "onnxruntime", "openpyxl"),
    *("pillow", "psutil", "pydantic", "pypdfium2", "rapidfuzz", "rich", "ruamel.yaml"),
    *("safetensors", "scipy", "threadpoolctl", "tokenizers", "typer"),
    *("fastapi", "fastapi-offline", "prometheus-client", "python-multipart", "uvicorn"),
)
"""All that `predict`, `extract` and `serve` import."""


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
    write_graphs(out, list(PARTS))
    names = (file.relative_to(out).as_posix() for file in out.rglob("*") if file.is_file())
    manifest["files"] = sorted(names)
    (out / MODEL_MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")
    needed = "".join(f"{name}=={version(name)}\n" for name in _NEEDED)
    (out / "requirements.txt").write_text(needed, "utf-8")
