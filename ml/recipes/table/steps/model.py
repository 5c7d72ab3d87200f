"""The `model` step."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

from ml.datasets.stored import TRAINED_ON
from ml.engine import Config, Context
from ml.nn.saved import SETTINGS, WEIGHTS
from ml.recipes.table.model import load_table_model
from ml.recipes.table.shards import read_index
from ml.recipes.table.starting import ARCHITECTURE
from ml.recipes.table.unitable.sequences import TOKENS
from ml.recipes.table.vocabulary import TOKENIZER

PRETRAINED_ON = "pretrained_on.txt"


def assemble_model(config: Config, context: Context) -> dict[str, float]:
    output, inputs = context.output, context.inputs
    parts = [part for part in ("structure", "bbox", "cell") if part in inputs]
    for part in parts:
        (output / part).mkdir()
        for name in (SETTINGS, WEIGHTS, TOKENIZER, TOKENS):
            if (inputs[part] / name).exists():
                shutil.copyfile(inputs[part] / name, output / part / name)
    (output / ARCHITECTURE).write_text(json.dumps(dict(context.options)), "utf-8")
    for name, source in ((TRAINED_ON, "dataset"), (PRETRAINED_ON, "corpus")):
        entries = read_index(inputs[source], "train", "val") if source in inputs else []
        inherited = read_digests(inputs["start"] / name) if "start" in inputs else set()
        digests = sorted(inherited | {entry.digest for entry in entries})
        (output / name).write_text("".join(f"{digest}\n" for digest in digests), "utf-8")
    for warning in load_table_model(output).warnings:
        context.warn(warning)
    return {"megabytes": sum((output / part / WEIGHTS).stat().st_size for part in parts) / 1e6}


def read_digests(file: Path) -> set[str]:
    return set(file.read_text("utf-8").split()) if file.exists() else set()
