"""The `beit` step: the encoder learns to predict the VQ-VAE's codes where the image is hidden."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn

from ml.engine import Config, Context, TrainConfig, fit
from ml.recipes.table.models.encoder import COLUMN_STRIDE, ROW_STRIDE, Encoder
from ml.recipes.table.models.vqvae import CODE_STRIDE, VQVAE
from ml.recipes.table.settings import BeitSettings
from ml.recipes.table.steps.crops import Crops
from ml.recipes.table.steps.saved import save_settings
from ml.recipes.table.steps.start import starting_part
from ml.recipes.table.steps.vqvae import load_vqvae

_HIDDEN_INK = 0.5  # a grey that is neither paper nor text


def block_mask(side: int, share: float, smallest: int = 2) -> np.ndarray:
    """Random rectangles of patches, until about `share` of them are masked."""
    mask, wanted = np.zeros((side, side), bool), max(1, round(share * side * side))
    while (left := wanted - int(mask.sum())) >= smallest / 2 or not mask.any():
        area = np.random.uniform(smallest, max(smallest, min(left, wanted / 4)))
        aspect = math.exp(np.random.uniform(math.log(0.3), math.log(3.3)))
        height, width = (
            min(side, max(1, round(math.sqrt(area * a)))) for a in (aspect, 1 / aspect)
        )
        y, x = np.random.randint(side - height + 1), np.random.randint(side - width + 1)
        mask[y : y + height, x : x + width] = True
    return mask


class MaskedCrops:
    def __init__(self, crops: Crops, patches: int, share: float, smallest: int = 2) -> None:
        self._crops, self._masking = crops, (patches, share, smallest)

    def __len__(self) -> int:
        return len(self._crops)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        images = self._crops[index]
        masks = [block_mask(*self._masking) for _ in images]
        return images, torch.from_numpy(np.stack(masks))


class Beit(nn.Module):
    def __init__(self, config: BeitSettings, codes: int) -> None:
        super().__init__()
        self.encoder = Encoder(config.encoder)
        patch = CODE_STRIDE // ROW_STRIDE, CODE_STRIDE // COLUMN_STRIDE
        self.head = nn.Conv2d(config.encoder.width, codes, patch, patch)

    def forward(self, images: Tensor, masks: Tensor) -> Tensor:
        """Logits (masked patches, codes). Pixels are masked: convolutions would leak a token's."""
        ink = 1 - (images * images.new_tensor([0.299, 0.587, 0.114])[:, None, None]).sum(dim=1)
        hidden = masks.repeat_interleave(CODE_STRIDE, 1).repeat_interleave(CODE_STRIDE, 2)
        logits = self.head(self.encoder(ink.masked_fill(hidden, _HIDDEN_INK)[:, None]))
        return logits.permute(0, 2, 3, 1)[masks]


class MaskedCodes(LightningModule):
    def __init__(self, model: nn.Module, vqvae: VQVAE, context: Context) -> None:
        super().__init__()
        self.vqvae, self._context = vqvae, context
        self.model = model
        self._uses = torch.zeros(vqvae.codebook.num_embeddings)

    def no_weight_decay(self) -> list[str]:
        return [name for name, _ in self.named_parameters() if name.endswith("positions")]

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        return nn.functional.cross_entropy(*self._guess(*batch))

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        logits, codes = self._guess(*batch)
        self._uses += codes.bincount(minlength=len(self._uses)).cpu()
        self.log("val_accuracy", (logits.argmax(1) == codes).float().mean(), batch_size=len(codes))
        return nn.functional.cross_entropy(logits, codes)

    def on_validation_epoch_end(self) -> None:
        uses = torch.stack(self._context.gather(self._uses)).sum(dim=0)
        self.log("commonest_code_accuracy", uses.max() / uses.sum())
        self._uses.zero_()

    def _guess(self, images: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        # One code for each patch: where patches are larger than codes, the VQ-VAE sees less.
        side = masks.shape[-1] * CODE_STRIDE
        seen = nn.functional.interpolate(images, (side, side), mode="area")
        return self.model(images, masks), self.vqvae.codes(seen)[masks]


def train_beit(config: BeitSettings, context: Context) -> dict[str, float]:
    def examples(split: str) -> MaskedCrops:
        crops = Crops(context.inputs["corpus"], split, config.crop)
        return MaskedCrops(crops, config.crop // CODE_STRIDE, config.masked)

    return pretrain(lambda codes: Beit(config, codes), examples, config, config.train, context)


def pretrain(
    network: Callable[[int], nn.Module],
    examples: Callable[[str], MaskedCrops],
    config: Config,
    train: TrainConfig,
    context: Context,
) -> dict[str, float]:
    vqvae = load_vqvae(starting_part("vqvae", context) or context.inputs["vqvae"])
    module = MaskedCodes(network(vqvae.codebook.num_embeddings), vqvae, context)
    save_settings(config, context)
    return fit(module, examples("train"), examples("val"), train, context, collate=_concatenate)


def _concatenate(samples: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    images, masks = zip(*samples, strict=True)
    return torch.cat(images), torch.cat(masks)
