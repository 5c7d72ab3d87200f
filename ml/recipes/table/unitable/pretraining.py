"""The `beit` step of `unitable`, whose VQ-VAE sees each image at half the encoder's size."""

from __future__ import annotations

import torch

from ml.engine import Context
from ml.recipes.table.steps.beit import Batch, MaskedCrops, pretrain
from ml.recipes.table.steps.crops import WholeImages
from ml.recipes.table.unitable.network import Beit
from ml.recipes.table.unitable.settings import PATCH, BeitSettings


def train_beit(config: BeitSettings, context: Context) -> dict[str, float]:
    def examples(split: str) -> MaskedCrops:
        images = WholeImages(context.inputs["corpus"], split, config.crop)
        return MaskedCrops(images, PATCH, config.masked, config.min_block)

    return pretrain(
        lambda codes: Beit(config, codes), examples, config, config.train, context, _joined
    )


def _joined(samples: Batch) -> Batch:
    images, masks = zip(*samples, strict=True)
    return [(torch.cat(images), torch.cat(masks))]
