"""The `vocab` step."""

from __future__ import annotations

from ml.engine import Context
from ml.recipes.table.settings import VocabSettings
from ml.recipes.table.shards import Samples, read_index
from ml.recipes.table.vocabulary import TOKENIZER, Vocabulary


def build_vocab(config: VocabSettings, context: Context) -> dict[str, float]:
    dataset = context.inputs["dataset"]
    samples = Samples(dataset, read_index(dataset, "train"))
    numbers = context.progress(range(len(samples)), "counting characters")
    texts = ("".join(cell.text for cell in samples[n].label().cells) for n in numbers)
    vocabulary = Vocabulary.build(texts, config.max_characters)
    vocabulary.save(context.output)
    context.attach(context.output / TOKENIZER)
    return {"tokens": len(vocabulary)}
