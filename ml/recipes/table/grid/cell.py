"""The `cell` step, and the vocabulary that its reader writes in."""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from lightning import LightningModule
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from ml.engine import Context, InputError, fit
from ml.engine.base.file_names import TOKENIZER, WEIGHTS
from ml.nn.saved import load_settings, save_settings
from ml.recipes.table.data.shards import Samples
from ml.recipes.table.grid.cell_examples import CellExamples, ExampleCutter
from ml.recipes.table.grid.fine_tuning import (
    MOST_TAGGED,
    NEW_FONTS,
    NEW_SCRIPT,
    REPLAYED,
    Pace,
    fitted,
    own_tables,
    replayed_tables,
)
from ml.recipes.table.grid.pdf_examples import pdf_pages, texts_of
from ml.recipes.table.grid.settings import CellSettings
from ml.recipes.table.grid.structure_examples import boxed_samples
from ml.recipes.table.grid.text_reader import ctc_losses, make_reader
from ml.recipes.table.start import adopt, keep_as_it_is, starting_part
from ml.recipes.table.synthetic.line_text import CHARACTERS
from ml.tables.grid.ctc import best_path, stack_strips
from ml.tables.table import Table
from ml.tables.vocabulary import BLANK_TOKEN, Vocabulary

_FEWEST_TO_HALVE = 24
_MOST_NEW_CHARACTERS = 4000
_JUDGED_BY = 200  # tables
_NEW = 0.05  # the share of unfamiliar letters that makes a new script

Batch = tuple[Tensor, Tensor, Tensor, Tensor]
"""Strips, their frame counts, all their token ids end to end, and their token counts."""


class Reading(LightningModule):
    def __init__(self, config: CellSettings, tokens: int) -> None:
        super().__init__()
        self.model = make_reader(config, tokens)

    def training_step(self, parts: list[Batch]) -> Tensor:
        losses = []
        for strips, frames, ids, lengths in parts:
            own = ctc_losses(self.model(strips, frames), frames, ids, lengths)
            # Between a mean over strips and one over tokens: long texts must not drown numbers.
            losses.append(own / lengths.clamp_min(1).sqrt())
        return torch.cat(losses).mean() / 3

    def validation_step(self, parts: list[Batch]) -> None:
        for strips, frames, ids, lengths in parts:
            logits = self.model(strips, frames).float().cpu().numpy()
            paths = (best_path(own[:n]) for own, n in zip(logits, frames.tolist(), strict=True))
            for path, true in zip(paths, ids.split(lengths.tolist()), strict=True):
                likeness = Levenshtein.normalized_similarity(path, true.tolist())
                scores = {"val_similarity": likeness, "val_exact": likeness == 1}
                self.log_dict(scores, batch_size=1)


def write_vocabulary(
    labels: Iterable[Table], max_characters: int, context: Context
) -> dict[str, float]:
    start = starting_part("cell", context)
    first = Vocabulary.load(start).tokens if start else [BLANK_TOKEN]
    texts = (cell.text for table in labels for cell in table.cells)
    vocabulary = Vocabulary.build(texts, max_characters, first)
    vocabulary.save(context.output)
    context.attach(context.output / TOKENIZER)
    return {"tokens": len(vocabulary)}


def train_cell(config: CellSettings, context: Context) -> dict[str, float]:
    if keep_as_it_is("cell", config.train, context):
        return {"steps": 0}
    if start := starting_part("cell", context):
        config = adopt(config, load_settings(start, CellSettings), ["width", "depth"], context)
    vocabulary = Vocabulary.load(context.inputs["vocab"])
    if config.drawn:
        vocabulary = Vocabulary.build(CHARACTERS, len(CHARACTERS), vocabulary.tokens)
    pages = pdf_pages(context)
    if phrases := texts_of(pages):
        vocabulary = Vocabulary.build(phrases, _MOST_NEW_CHARACTERS, vocabulary.tokens)
    if context.rank == 0:
        vocabulary.save(context.output)
    tables, own = boxed_samples(context, "train"), own_tables(context)
    labels = len(own_tables(context, MOST_TAGGED["cell"]))
    pace = _pace(own, phrases) if start else None
    if start and pace is None and config.train.max_steps is None and config.train.epochs is None:
        own = own_tables(context, 3 * MOST_TAGGED["cell"])  # more would be cut out, and never seen
    if start and (len(own) or phrases):
        worth = len(own) + len(pages)
        tables = own + replayed_tables(math.ceil(worth * REPLAYED / (1 - REPLAYED)), context)

    def examples(split: str) -> CellExamples | None:
        cutter = ExampleCutter(config, vocabulary, context)
        if split == "train":
            write = partial(cutter.write, tables, pages, config.drawn or 0)
        else:
            write = partial(cutter.write, boxed_samples(context, split), None, 0)
        folder = context.scratch(split, write)
        return CellExamples(folder, split == "train") if (folder / "ids").stat().st_size else None

    train, val = examples("train"), examples("val")
    if train is None:
        raise InputError("no training cell has both text in its label and ink in its box")
    if val is None:
        context.warn("no validation cell has text and a box, so the last weights are kept")
    save_settings(config, context)
    return fit(
        Reading(config, len(vocabulary)),
        train,
        val,
        fitted("cell", config.train, labels, context, pace),
        context,
        collate=_collate,
        sizes=train.widths,
        monitor="val_similarity",
        better="higher",
        start_from=start and start / WEIGHTS,
    )


def _pace(own: Samples, phrases: list[str]) -> Pace | None:
    sampled = range(0, len(own), len(own) // _JUDGED_BY + 1)
    labels = [cell.text for number in sampled for cell in own[number].label().cells]
    for texts in (labels, phrases):
        letters = [letter for text in texts for letter in text if letter.isalpha()]
        if sum(letter not in CHARACTERS for letter in letters) > _NEW * len(letters):
            return NEW_SCRIPT
    return NEW_FONTS if phrases else None


def _collate(examples: list[tuple[np.ndarray, np.ndarray]]) -> list[Batch]:
    """Halved where the widths differ much, or the longest strips' batch would be mostly padding."""
    examples = sorted(examples, key=lambda example: example[0].shape[1])
    strips, texts = zip(*examples, strict=True)
    if len(strips) > _FEWEST_TO_HALVE and strips[-1].shape[1] > 1.5 * strips[0].shape[1]:
        return _collate(examples[: len(strips) // 2]) + _collate(examples[len(strips) // 2 :])
    lengths = torch.tensor([len(text) for text in texts])
    batch, frames = map(torch.from_numpy, stack_strips(strips))
    return [(batch, frames, torch.from_numpy(np.concatenate(texts)), lengths)]
