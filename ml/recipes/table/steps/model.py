"""The `model` step."""

import shutil

from ml.datasets.stored import read_ids, write_ids
from ml.engine import Config, Context
from ml.engine.base.file_names import PRETRAINED_ON, TRAINED_ON, WEIGHTS
from ml.nn.saved import SETTINGS
from ml.recipes.table.data.shards import read_shard_index
from ml.recipes.table.start.weights import write_architecture
from ml.recipes.table.steps.architectures import ARCHITECTURES, load_table_model


def assemble_model(config: Config, context: Context) -> dict[str, float]:
    output, inputs = context.output, context.inputs
    architecture = ARCHITECTURES[context.options["architecture"]]
    parts = [step.name for step in architecture.fine_tunings]
    for part in parts:
        (output / part).mkdir()
        for name in (SETTINGS, WEIGHTS, *architecture.vocabulary_files):
            if (inputs[part] / name).exists():
                shutil.copyfile(inputs[part] / name, output / part / name)
    write_architecture(output, architecture.name)
    for name, source in ((TRAINED_ON, "dataset"), (PRETRAINED_ON, "corpus")):
        rows = read_shard_index(inputs[source], "train", "val") if source in inputs else []
        inherited = read_ids(inputs["start"] / name) if "start" in inputs else set()
        write_ids(output / name, inherited | {row.digest for row in rows})
    for warning in load_table_model(output).warnings:
        context.warn(warning)
    return {"megabytes": sum((output / part / WEIGHTS).stat().st_size for part in parts) / 1e6}
