"""Sequences end to end in one mapped file for each split, and the samples that are cut from it."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from ml.datasets.mapped import MappedArray
from ml.datasets.rows import refusing_bad_records
from ml.datasets.stored import read_rows
from ml.engine import Config, Context
from ml.nn.saved import load_settings
from ml.reading.records import Record
from ml.recipes.lm.settings import CorpusSettings
from ml.recipes.lm.vocabulary import Vocabulary

PADDING = -1


def pack_corpus(config: Config, context: Context) -> dict[str, float]:
    folder = context.inputs.get("corpus") or context.inputs["finetune_corpus"]
    sequences = _encoder(load_settings(folder, CorpusSettings), context)
    metrics: dict[str, float] = {}
    for split in ("train", "val"):
        ends = [0]
        with (context.output / f"{split}.tokens").open("wb") as file, refusing_bad_records():
            for record in context.progress(read_rows(folder, split), f"packing {split}"):
                for sequence in sequences(record):
                    file.write(sequence.astype("<i4").tobytes())
                    ends.append(ends[-1] + len(sequence))
        np.save(context.output / f"{split}.npy", ends)
        metrics[f"{split}_tokens"] = ends[-1]
    return metrics


def _encoder(corpus: CorpusSettings, context: Context) -> Callable[[Record], list[np.ndarray]]:
    if base := context.inputs.get("pretrained"):
        from ml.recipes.lm.open_model.tokens import Tokens

        return Tokens.read(base).sequences
    vocabulary = Vocabulary(context.inputs["tokenizer"])
    return lambda record: [vocabulary.sequence(record, corpus)]


class Windows:
    """For text. Each ends on the first place of the next, so that every token is a target."""

    def __init__(self, folder: Path, split: str, window: int) -> None:
        self._stream = _stream(folder, split, 0)
        self._window = window
        self._shifts = split == "train"

    def __len__(self) -> int:
        return math.ceil((len(self._stream) - 1) / self._window)

    def __getitem__(self, index: int) -> np.ndarray:
        start = index * self._window
        if self._shifts:  # so that no token is always near the start of its window
            start += np.random.randint(-self._window // 2, self._window // 2)
            start = max(0, min(start, len(self._stream) - self._window - 1))
        return self._stream[start : start + self._window + 1]


class WholeRows:
    """For the semantic mode, where a frame makes no sense without its text."""

    def __init__(self, folder: Path, split: str, window: int, codebooks: int) -> None:
        self._stream = _stream(folder, split, codebooks)
        ends = np.load(folder / f"{split}.npy")
        fits = np.diff(ends) <= window + 1
        self._starts, self.lengths = ends[:-1][fits], np.diff(ends)[fits]
        self.too_long = int((~fits).sum())

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> np.ndarray:
        return self._stream[self._starts[index] :][: self.lengths[index]]


def stack(sequences: list[np.ndarray]) -> torch.Tensor:
    """(batch, places, 1 + codebooks)."""
    rows = [torch.from_numpy(np.array(sequence, np.int64)) for sequence in sequences]
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PADDING)


def _stream(folder: Path, split: str, codebooks: int) -> MappedArray:
    return MappedArray(folder / f"{split}.tokens", "<i4", (1 + codebooks,))
