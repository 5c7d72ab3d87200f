"""Masked pretraining: an encoder learns to predict the VQ-VAE's codes where the image is hidden."""

import math
from collections.abc import Callable

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, interpolate

from ml.engine import Config, Context, TrainConfig, fit
from ml.nn.saved import save_settings
from ml.recipes.table.pretraining.crops import Crops
from ml.recipes.table.pretraining.vqvae import CODE_STRIDE, VQVAE, load_vqvae
from ml.recipes.table.start import starting_part

Batch = list[tuple[Tensor, Tensor]]
"""Images of one size, with their masks, for each size."""


def block_mask(shape: tuple[int, int], share: float, smallest: int = 2) -> np.ndarray:
    """Random rectangles of patches, until about `share` of them are masked."""
    mask = np.zeros(shape, bool)
    wanted = max(1, round(share * shape[0] * shape[1]))
    while (left := wanted - int(mask.sum())) >= smallest / 2 or not mask.any():
        area = np.random.uniform(smallest, max(smallest, min(left, wanted / 4)))
        aspect = math.exp(np.random.uniform(math.log(0.3), math.log(3.3)))
        height, width = (
            min(side, max(1, round(math.sqrt(area * a))))
            for side, a in zip(shape, (aspect, 1 / aspect), strict=True)
        )
        y, x = np.random.randint(shape[0] - height + 1), np.random.randint(shape[1] - width + 1)
        mask[y : y + height, x : x + width] = True
    return mask


def band_mask(shape: tuple[int, int], share: float) -> np.ndarray:
    """Whole rows and whole columns of patches, which only the table's order can fill in."""
    each = 1 - math.sqrt(1 - share)
    rows, columns = (np.random.permutation(n) < max(1, round(each * n)) for n in shape)
    return rows[:, None] | columns


class MaskedCrops:
    def __init__(
        self, crops: Crops, patch: int, mask: Callable[[tuple[int, int]], np.ndarray]
    ) -> None:
        self._crops, self._patch, self._mask = crops, patch, mask

    def __len__(self) -> int:
        return len(self._crops)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        images = self._crops[index]
        shape = images.shape[2] // self._patch, images.shape[3] // self._patch
        masks = [self._mask(shape) for _ in images]
        return images, torch.from_numpy(np.stack(masks))


class MaskedCodes(LightningModule):
    def __init__(self, model: nn.Module, vqvae: VQVAE, context: Context) -> None:
        super().__init__()
        self.vqvae, self._context = vqvae, context
        self.model = model
        self._uses = torch.zeros(vqvae.codebook.num_embeddings)

    def no_weight_decay(self) -> list[str]:
        return [name for name, _ in self.named_parameters() if name.endswith("positions")]

    def training_step(self, batch: Batch) -> Tensor:
        return torch.stack([cross_entropy(*self._guess(*part)) for part in batch]).mean()

    def validation_step(self, batch: Batch) -> Tensor:
        logits, codes = map(torch.cat, zip(*(self._guess(*part) for part in batch), strict=True))
        self._uses += codes.bincount(minlength=len(self._uses)).cpu()
        self.log("val_accuracy", (logits.argmax(1) == codes).float().mean(), batch_size=len(codes))
        return cross_entropy(logits, codes)

    def on_validation_epoch_end(self) -> None:
        uses = torch.stack(self._context.gather(self._uses)).sum(dim=0)
        self.log("commonest_code_accuracy", uses.max() / uses.sum())
        self._uses.zero_()

    def _guess(self, images: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        # One code for each patch: where patches are larger than codes, the VQ-VAE sees less.
        seen = interpolate(images, [side * CODE_STRIDE for side in masks.shape[1:]], mode="area")
        codes = self.vqvae.codes(seen.contiguous(memory_format=torch.channels_last))
        return self.logits_and_targets(images, masks, codes)

    def logits_and_targets(
        self, images: Tensor, masks: Tensor, codes: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self.model(images, masks), codes[masks]


def pretrain(
    make_module: Callable[[VQVAE], MaskedCodes],
    examples: Callable[[str], MaskedCrops],
    config: Config,
    train: TrainConfig,
    context: Context,
    collate: Callable[[Batch], Batch],
) -> dict[str, float]:
    vqvae = load_vqvae(starting_part("vqvae", context) or context.inputs["vqvae"])
    module = make_module(vqvae)
    save_settings(config, context)
    return fit(module, examples("train"), examples("val"), train, context, collate=collate)
