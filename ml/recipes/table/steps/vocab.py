"""The `vocab` step. A starting model's vocabularies only grow, so their old ids stay valid."""

from pkgutil import resolve_name

from ml.engine import Context
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.steps.architectures import ARCHITECTURES
from ml.recipes.table.steps.settings import VocabSettings


def build_vocab(config: VocabSettings, context: Context) -> dict[str, float]:
    dataset = context.inputs["dataset"]
    samples = Samples(dataset, read_shard_index(dataset, "train"))
    numbers = context.progress(range(len(samples)), "counting characters")
    labels = (samples[number].label() for number in numbers)
    write = resolve_name(ARCHITECTURES[context.options["architecture"]].vocabulary)
    return write(labels, config.max_characters, context)
