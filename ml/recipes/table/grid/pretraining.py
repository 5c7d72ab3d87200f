"""The `beit` step of `grid`: its encoder learns to predict the VQ-VAE's codes."""

import numpy as np
import torch
from torch import Tensor, nn

from ml.engine import Context
from ml.recipes.table.grid.encoder import COLUMN_STRIDE, ROW_STRIDE, Encoder
from ml.recipes.table.grid.settings import BeitSettings
from ml.recipes.table.grid.split_merge import as_input
from ml.recipes.table.imaging.images import TEXT_HEIGHT, as_ink, without_margin
from ml.recipes.table.pretraining.crops import Crops
from ml.recipes.table.pretraining.masking import MaskedCodes, MaskedCrops, pretrain
from ml.recipes.table.pretraining.vqvae import CODE_STRIDE, VQVAE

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
        """Logits (masked patches, codes), for a batch of one grey image."""
        return self.guess_all(images, masks)[masks[0]]

    def guess_all(self, images: Tensor, masks: Tensor) -> Tensor:
        """Logits (rows, columns, codes). Pixels are masked: convolutions would leak a token's."""
        grey = images[0, 0]
        [mask] = masks
        hidden = mask.repeat_interleave(CODE_STRIDE, 0).repeat_interleave(CODE_STRIDE, 1)
        _, rows, columns = self.encoder((1 - grey).masked_fill(hidden, _HIDDEN_INK))
        rows = self.from_rows(rows.reshape(mask.shape[0], -1))
        columns = self.from_columns(columns.reshape(mask.shape[1], -1))
        return self.head((rows[:, None] + columns).relu())


class _AllCodes(MaskedCodes):
    """Through the bottleneck of row and column states, even a visible patch teaches something."""

    model: Beit

    def logits_and_targets(
        self, images: Tensor, masks: Tensor, codes: Tensor
    ) -> tuple[Tensor, Tensor]:
        if self.training:
            return self.model.guess_all(images, masks).flatten(0, 1), codes.flatten()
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


def train_beit(config: BeitSettings, context: Context) -> dict[str, float]:
    def module(vqvae: VQVAE) -> MaskedCodes:
        return _AllCodes(Beit(config, vqvae.codebook.num_embeddings), vqvae, context)

    def examples(split: str) -> MaskedCrops:
        crops = LargeParts(context.inputs["corpus"], split, config.crop)
        return MaskedCrops(crops, CODE_STRIDE, config.masked)

    return pretrain(module, examples, config, config.train, context, list)
