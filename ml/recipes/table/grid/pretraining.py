"""The `beit` step of `grid`: its encoder learns to predict the VQ-VAE's codes."""

from collections import defaultdict
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ml.engine import Context
from ml.recipes.table.grid.encoder import COLUMN_STRIDE, ROW_STRIDE, Encoder
from ml.recipes.table.grid.settings import BeitSettings
from ml.recipes.table.grid.split_merge import as_input
from ml.recipes.table.pretraining.crops import Crops
from ml.recipes.table.pretraining.masking import (
    Batch,
    MaskedCodes,
    MaskedCrops,
    band_mask,
    block_mask,
    pretrain,
)
from ml.recipes.table.pretraining.vqvae import CODE_STRIDE, VQVAE
from ml.tables.pixels.images import TEXT_HEIGHT, as_ink, without_margin

_HIDDEN_INK = 0.5  # a grey that is neither paper nor text
_HEAD_WIDTH = 64


class Beit(nn.Module):
    """Its head sees only the states of a patch's row and column, as the head that splits does.

    From nearby features a patch is easier to guess, and the states then learn little.
    """

    def __init__(self, config: BeitSettings, codes: int) -> None:
        super().__init__()
        self.encoder = Encoder(config.encoder)
        states = 2 * config.encoder.hidden
        self.from_rows = nn.Linear(states * CODE_STRIDE // ROW_STRIDE, _HEAD_WIDTH)
        self.from_columns = nn.Linear(states * CODE_STRIDE // COLUMN_STRIDE, _HEAD_WIDTH)
        self.head = nn.Linear(_HEAD_WIDTH, codes)

    def forward(self, images: Tensor, masks: Tensor) -> Tensor:
        """Logits (masked patches, codes), for a batch of grey images of one size."""
        return self.guess_all(images, masks)[masks]

    def guess_all(self, images: Tensor, masks: Tensor) -> Tensor:
        """(batch, rows, columns, codes). Pixels are masked: convolutions would leak a token's."""
        hidden = masks.repeat_interleave(CODE_STRIDE, 1).repeat_interleave(CODE_STRIDE, 2)
        encoded = self.encoder((1 - images[:, 0]).masked_fill(hidden, _HIDDEN_INK).unbind())
        count, height, width = masks.shape
        rows = torch.stack([image.row_states for image in encoded]).reshape(count, height, -1)
        columns = torch.stack([image.column_states for image in encoded]).reshape(count, width, -1)
        mixed = self.from_rows(rows)[:, :, None] + self.from_columns(columns)[:, None]
        return self.head(mixed.relu())


class _AllCodes(MaskedCodes):
    """Through the bottleneck of row and column states, even a visible patch teaches something."""

    model: Beit

    def logits_and_targets(
        self, images: Tensor, masks: Tensor, codes: Tensor
    ) -> tuple[Tensor, Tensor]:
        if self.training:
            return self.model.guess_all(images, masks).flatten(0, 2), codes.flatten()
        return super().logits_and_targets(images, masks, codes)


class LargeParts(Crops):
    """Grey, without a margin, and twice as wide as high at most."""

    def __getitem__(self, index: int) -> torch.Tensor:
        sample = self._samples[index]
        reach = (self._side, 2 * self._side)
        scale = TEXT_HEIGHT / sample.text_height * np.exp(np.random.uniform(-0.2, 0.2))
        ink = as_ink(without_margin(sample.picture().convert("L"))[0], scale, scale)
        top, left = np.random.randint(np.subtract(ink.shape, reach).clip(0) + 1)
        grey = 1 - as_input(ink[top:, left:][: reach[0], : reach[1]])
        return grey.repeat(1, 3, 1, 1)  # a copy, as a view that repeats cannot be pinned


def _by_size(examples: Batch) -> Batch:
    groups = defaultdict(list)
    for example in examples:
        groups[example[0].shape].append(example)
    return [
        (torch.cat([images for images, _ in group]), torch.cat([masks for _, masks in group]))
        for group in groups.values()
    ]


def train_beit(config: BeitSettings, context: Context) -> dict[str, float]:
    def module(vqvae: VQVAE) -> MaskedCodes:
        return _AllCodes(Beit(config, vqvae.codebook.num_embeddings), vqvae, context)

    def examples(split: str) -> MaskedCrops:
        crops = LargeParts(context, split, config.crop)
        mask = band_mask if config.masks == "bands" else block_mask
        return MaskedCrops(crops, CODE_STRIDE, partial(mask, share=config.masked))

    return pretrain(module, examples, config, config.train, context, _by_size)
