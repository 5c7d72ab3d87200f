"""The `cell` step, and the vocabulary that its reader writes in."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from lightning import LightningModule
from rapidfuzz.distance import Levenshtein
from torch import Tensor
from torch.nn.functional import ctc_loss

from ml.engine import Context, InputError, fit
from ml.engine.base.file_names import TOKENIZER, WEIGHTS
from ml.nn.saved import load_settings, save_settings
from ml.recipes.table.core.table import Table
from ml.recipes.table.core.vocabulary import BLANK_TOKEN, Vocabulary
from ml.recipes.table.grid.cell_examples import CellExamples, cut_examples
from ml.recipes.table.grid.settings import CellSettings
from ml.recipes.table.grid.structure_examples import boxed_samples
from ml.recipes.table.grid.text_reader import BLANK, TextReader, best_paths, stack_strips
from ml.recipes.table.start.weights import adopt, keep_as_it_is, starting_part

Batch = tuple[Tensor, Tensor, Tensor, Tensor]
"""Strips, their frame counts, all their token ids end to end, and their token counts."""


class Reading(LightningModule):
    def __init__(self, config: CellSettings, tokens: int) -> None:
        super().__init__()
        self.model = TextReader(tokens, config.width)

    def training_step(self, batch: Batch) -> Tensor:
        strips, frames, ids, lengths = batch
        log_shares = self.model(strips).float().log_softmax(dim=2).transpose(0, 1)
        if torch.are_deterministic_algorithms_enabled():  # CUDA has no such gradient for CTC
            log_shares, ids = log_shares.cpu(), ids.cpu()
        loss = ctc_loss(log_shares, ids, frames.cpu(), lengths.cpu(), BLANK, zero_infinity=True)
        return loss.to(self.device)

    def validation_step(self, batch: Batch) -> None:
        strips, frames, ids, lengths = batch
        paths = best_paths(self.model(strips), frames)
        for path, true in zip(paths, ids.split(lengths.tolist()), strict=True):
            likeness = Levenshtein.normalized_similarity(path, true.tolist())
            self.log_dict({"val_similarity": likeness, "val_exact": likeness == 1}, batch_size=1)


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
        config = adopt(config, load_settings(start, CellSettings), ["width"], context)
    vocabulary = Vocabulary.load(context.inputs["vocab"])
    if context.rank == 0:
        vocabulary.save(context.output)

    def examples(split: str) -> CellExamples | None:
        samples = boxed_samples(context, split)
        cut = partial(cut_examples, samples, vocabulary, config.max_cells, context=context)
        folder = context.scratch(split, cut)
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
        config.train,
        context,
        collate=_collate,
        sizes=train.widths,
        monitor="val_similarity",
        better="higher",
        start_from=start and start / WEIGHTS,
    )


def _collate(examples: list[tuple[np.ndarray, np.ndarray]]) -> Batch:
    strips, texts = zip(*examples, strict=True)
    lengths = torch.tensor([len(text) for text in texts])
    return *stack_strips(strips), torch.from_numpy(np.concatenate(texts)), lengths
