"""Tables and cells as the three models train on them. A label is used whole, or not at all."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from ml.datasets.mapped import MappedArray
from ml.engine import Context
from ml.recipes.table.data.aligned import samples_of
from ml.recipes.table.data.shards import Samples
from ml.recipes.table.unitable.model import cut_out
from ml.recipes.table.unitable.network import as_pixels
from ml.recipes.table.unitable.sequences import (
    END,
    PAD,
    STARTS,
    TokenList,
    box_tokens,
    is_filled,
    structure_tokens,
    text_boxes,
)
from ml.recipes.table.unitable.settings import CellSettings, SequenceSettings
from ml.tables.table import Table
from ml.tables.tokens import as_one_line
from ml.tables.vocabulary import Vocabulary

Example = tuple[Tensor, list[int]]


def collate(examples: list[Example]) -> tuple[Tensor, Tensor]:
    images, sequences = zip(*examples, strict=True)
    padded = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, sequences)), True, PAD)
    return torch.stack(images), padded


class _Examples:
    lengths: np.ndarray
    too_long: int

    def __len__(self) -> int:
        return len(self.lengths)


class TableExamples(_Examples):
    def __init__(
        self,
        part: str,
        split: str,
        vocabulary: TokenList,
        config: SequenceSettings,
        context: Context,
    ) -> None:
        self._part, self._vocabulary, self._config = part, vocabulary, config
        self._samples = samples_of(context, split)
        self._augment = split == "train"

        def measure(folder: Path) -> None:
            numbers = context.progress(range(len(self._samples)), "measuring the labels")
            lengths = [self._length(self._samples[number].label()) for number in numbers]
            np.save(folder / "lengths.npy", np.array(lengths, int))

        lengths = np.load(context.scratch(split, measure) / "lengths.npy")
        self._usable = np.flatnonzero((lengths > 0) & (lengths <= config.max_tokens))
        self.lengths = lengths[self._usable]
        self.too_long = int((lengths > config.max_tokens).sum())

    def __getitem__(self, index: int) -> Example:
        sample = self._samples[int(self._usable[index])]
        picture = sample.picture()
        table = sample.label()
        margins = np.zeros(4, int)
        if self._augment:
            margins = (np.random.uniform(0, 0.04, 4) * np.tile(picture.size, 2)).astype(int)
            if np.random.random() >= 0.7:
                margins[:] = 0
            picture = ImageOps.expand(picture, tuple(margins.tolist()), "white")
        if self._part == "structure":
            tokens = structure_tokens(table)
        else:
            boxes = np.array(text_boxes(table)).reshape(-1, 4) + np.tile(margins[:2], 2)
            tokens = box_tokens(boxes.tolist(), picture.size, self._config.image)
        ids = [STARTS[self._part], *self._vocabulary.encode(tokens), END]
        return as_pixels(picture, self._config.image), ids

    def _length(self, table: Table) -> int:
        """0 without boxes, or for a validation table with a span that training never saw."""
        if self._part == "bbox":
            boxes = text_boxes(table)
            return 0 if boxes is None else 4 * len(boxes) + 2
        tokens = structure_tokens(table)
        return len(tokens) + 2 if all(token in self._vocabulary.ids for token in tokens) else 0


class CellExamples(_Examples):
    """Cut out once, at their own size, and then read from disk."""

    def __init__(
        self, split: str, vocabulary: Vocabulary, config: CellSettings, context: Context
    ) -> None:
        self._config = config
        self._augment = split == "train"

        def cut(folder: Path) -> None:
            cells = self._cells(samples_of(context, split), vocabulary, context)
            too_long = 0
            rows = [(0, 0, 0, 0, 0)]
            with (folder / "pixels").open("wb") as pixels, (folder / "ids").open("wb") as texts:
                for crop, slack, ids in cells:
                    if len(ids) > config.max_tokens:
                        too_long += 1
                        continue
                    pixels.write(crop.tobytes())
                    texts.write(np.array(ids, np.int32).tobytes())
                    rows.append((pixels.tell(), texts.tell() // 4, *crop.size, slack))
                    if len(rows) > config.max_cells:
                        context.log(f"taking the first {config.max_cells:,} cells (max_cells)")
                        break
            np.savez(folder / "index.npz", rows=rows, too_long=too_long)

        folder = context.scratch(split, cut)
        with np.load(folder / "index.npz") as index:
            self._rows = index["rows"]
            self.too_long = int(index["too_long"])
        self.lengths = np.diff(self._rows[:, 1])
        if len(self):
            self._pixels = MappedArray(folder / "pixels", np.uint8)
            self._ids = MappedArray(folder / "ids", np.int32)

    def __getitem__(self, index: int) -> Example:
        start, first, *_ = self._rows[index].tolist()
        stop, last, width, height, slack = self._rows[index + 1].tolist()
        crop = Image.frombytes("RGB", (width, height), self._pixels[start:stop].tobytes())
        shares = np.random.uniform(0, 1.2, 4) if self._augment else np.full(4, 0.7)
        left, top, right, bottom = shares * [2 * slack, slack, 2 * slack, slack]
        crop = cut_out(crop, (left, top, width - right, height - bottom))
        return as_pixels(crop, self._config.image), self._ids[first:last].tolist()

    @staticmethod
    def _cells(
        samples: Samples, vocabulary: Vocabulary, context: Context
    ) -> Iterator[tuple[Image.Image, int, list[int]]]:
        """With slack above and below, and twice that beside: no predicted box is the label's."""
        for number in context.progress(range(len(samples)), "cutting out cells"):
            sample = samples[number]
            slack = round(sample.text_height * 0.3)
            picture = ImageOps.expand(sample.picture().convert("RGB"), (2 * slack, slack), "white")
            for cell in sample.label().cells:
                if is_filled(cell) and (box := cell.text_box):
                    crop = cut_out(picture, (*box[:2], box[2] + 4 * slack, box[3] + 2 * slack))
                    ids = [STARTS["cell"], *vocabulary.encode(as_one_line(cell.tokens)), END]
                    yield crop, slack, ids
