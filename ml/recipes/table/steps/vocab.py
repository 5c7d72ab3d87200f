"""The `vocab` step. A starting model's vocabularies only grow, so their old ids stay valid."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ml.engine import Context
from ml.recipes.table.settings import VocabSettings
from ml.recipes.table.shards import Samples, read_index
from ml.recipes.table.steps.start import starting_part
from ml.recipes.table.table import Table
from ml.recipes.table.unitable.sequences import (
    BASE_TOKENS,
    SPECIALS,
    TOKENS,
    TokenList,
    structure_tokens,
)
from ml.recipes.table.vocabulary import BLANK_TOKEN, TOKENIZER, Vocabulary


def build_vocab(config: VocabSettings, context: Context) -> dict[str, float]:
    """Each model's vocabulary goes into a folder of its step's name, where there are several."""
    dataset, is_unitable = context.inputs["dataset"], context.options["architecture"] == "unitable"
    samples, structure = Samples(dataset, read_index(dataset, "train")), set[str]()

    def labels() -> Iterator[Table]:
        for number in context.progress(range(len(samples)), "counting characters"):
            yield (table := samples[number].label())
            structure.update(structure_tokens(table) if is_unitable else ())

    def folder(part: str) -> Path:
        (path := context.output / part if is_unitable else context.output).mkdir(exist_ok=True)
        return path

    start = starting_part("cell", context)
    first = Vocabulary.load(start).tokens if start else SPECIALS if is_unitable else [BLANK_TOKEN]
    texts = ("".join(cell.text for cell in table.cells) for table in labels())
    text = Vocabulary.build(texts, config.max_characters, first)
    text.save(folder("cell"))
    context.attach(folder("cell") / TOKENIZER)
    metrics: dict[str, float] = {"tokens": len(text)}
    for part, seen in (("structure", structure), ("bbox", set[str]())) if is_unitable else ():
        earlier = TokenList.load(start).tokens if (start := starting_part(part, context)) else ()
        (tokens := TokenList([*earlier, *BASE_TOKENS[part], *sorted(seen)])).save(folder(part))
        context.attach(folder(part) / TOKENS)
        metrics[f"{part}_tokens"] = len(tokens)
    return metrics
