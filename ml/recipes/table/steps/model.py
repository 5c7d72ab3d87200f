"""The `model` step."""

from __future__ import annotations

import shutil

from ml.engine import Config, Context
from ml.recipes.table.shards import read_index
from ml.recipes.table.steps.saved import SETTINGS, WEIGHTS
from ml.recipes.table.vocabulary import TOKENIZER

TRAINED_ON, PRETRAINED_ON = "trained_on.txt", "pretrained_on.txt"


def assemble_model(config: Config, context: Context) -> dict[str, float]:
    output, inputs = context.output, context.inputs
    for part in ("structure", "cell"):
        (output / part).mkdir()
        for name in (SETTINGS, WEIGHTS):
            shutil.copyfile(inputs[part] / name, output / part / name)
    shutil.copyfile(inputs["vocab"] / TOKENIZER, output / TOKENIZER)
    megabytes = sum(file.stat().st_size for file in output.glob(f"*/{WEIGHTS}")) / 1e6
    for name, source in ((TRAINED_ON, "dataset"), (PRETRAINED_ON, "corpus")):
        entries = read_index(inputs[source], "train", "val") if source in inputs else []
        (output / name).write_text("".join(f"{entry.digest}\n" for entry in entries), "utf-8")
    return {"megabytes": megabytes}
