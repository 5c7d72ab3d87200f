"""The steps that gather a model's parts and train nothing: `vocab` and `model`."""

import shutil
from pkgutil import resolve_name

from ml.datasets.stored import read_ids, write_ids
from ml.engine import Config, Context
from ml.engine.base.file_names import PRETRAINED_ON, SETTINGS, TRAINED_ON, WEIGHTS
from ml.recipes.table.data.corpus import later_copies, pretrained_ids, pretrained_rows
from ml.recipes.table.data.labelled_pages import pages_in
from ml.recipes.table.data.pdf_text import usable_pages
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.detection.settings import DETECTOR
from ml.recipes.table.layout.settings import LAYOUT
from ml.recipes.table.start import starting_part, write_architecture
from ml.recipes.table.steps.architectures import ARCHITECTURES, load_table_model
from ml.recipes.table.steps.settings import VocabSettings


def build_vocab(config: VocabSettings, context: Context) -> dict[str, float]:
    """A starting model's vocabularies only grow, so their old ids stay valid."""
    dataset = context.inputs["dataset"]
    samples = Samples(dataset, read_shard_index(dataset, "train"))
    numbers = context.progress(range(len(samples)), "counting characters")
    labels = (samples[number].label() for number in numbers)
    write = resolve_name(ARCHITECTURES[context.options["architecture"]].vocabulary)
    return write(labels, config.max_characters, context)


def assemble_model(config: Config, context: Context) -> dict[str, float]:
    output, inputs = context.output, context.inputs
    architecture = ARCHITECTURES[context.options["architecture"]]
    parts = {step.name: inputs[step.name] for step in architecture.fine_tunings}
    for part in (DETECTOR, LAYOUT):
        if trained_part := inputs.get(part) or starting_part(part, context):
            parts[part] = trained_part
    for part, folder in parts.items():
        (output / part).mkdir()
        for name in (SETTINGS, WEIGHTS, *architecture.vocabulary_files):
            if (folder / name).exists():
                shutil.copyfile(folder / name, output / part / name)
    write_architecture(output, architecture.name)
    from ml.recipes.table.saved.graphs import write_graphs  # `vocab` needs no torch

    write_graphs(output, [*architecture.graphs, "detect", "relate", "pair"])
    if architecture.calibrate:
        resolve_name(architecture.calibrate)(output, context)
    trained = read_shard_index(inputs["dataset"], "train", "val") + pages_in(
        context, "train", "val"
    )
    if "page_set" in inputs:
        trained += read_shard_index(inputs["page_set"], "train", "val")
    for name, ids in (
        (TRAINED_ON, {name for placed in trained for name in placed.ids}),
        (PRETRAINED_ON, _pretrained_on(context) | {page.group for page in usable_pages(context)}),
    ):
        inherited = read_ids(inputs["start"] / name) if "start" in inputs else set()
        write_ids(output / name, inherited | ids)
    for warning in load_table_model(output).warnings:
        context.warn(warning)
    return {"megabytes": sum((output / part / WEIGHTS).stat().st_size for part in parts) / 1e6}


def _pretrained_on(context: Context) -> set[str]:
    """The corpus's images, and the test tables that came after it and are copies of any."""
    if "corpus" not in context.inputs:
        return set()
    ids = pretrained_ids(context)
    if "left_out" not in context.inputs:
        tests = read_shard_index(context.inputs["dataset"], "test")
        copies = later_copies(pretrained_rows(context, "train", "val"), tests, context)
        ids |= {original.digest for _, original in copies}
    return ids
