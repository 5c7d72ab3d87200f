"""The `beit` step of `unitable`, whose VQ-VAE sees each image at half the encoder's size."""

from functools import partial

import numpy as np
import torch

from ml.engine import Context
from ml.recipes.table.pretraining.crops import Crops
from ml.recipes.table.pretraining.masking import (
    Batch,
    MaskedCodes,
    MaskedCrops,
    block_mask,
    pretrain,
)
from ml.recipes.table.pretraining.vqvae import VQVAE
from ml.recipes.table.unitable.network import Beit, as_pixels
from ml.recipes.table.unitable.settings import PATCH, BeitSettings


class WholeImages(Crops):
    """Each image, stretched to a square."""

    def __getitem__(self, index: int) -> torch.Tensor:
        picture = self._samples[index].picture()
        left, top, right, bottom = np.random.uniform(0, 0.08, 4) * np.tile(picture.size, 2)
        box = int(left), int(top), picture.width - int(right), picture.height - int(bottom)
        return as_pixels(picture.crop(box), (self._side, self._side))[None]


def train_beit(config: BeitSettings, context: Context) -> dict[str, float]:
    def examples(split: str) -> MaskedCrops:
        images = WholeImages(context, split, config.crop)
        mask = partial(block_mask, share=config.masked, smallest=config.min_block)
        return MaskedCrops(images, PATCH, mask)

    def module(vqvae: VQVAE) -> MaskedCodes:
        return MaskedCodes(Beit(config, vqvae.codebook.num_embeddings), vqvae, context)

    return pretrain(module, examples, config, config.train, context, _joined)


def _joined(samples: Batch) -> Batch:
    images, masks = zip(*samples, strict=True)
    return [(torch.cat(images), torch.cat(masks))]
