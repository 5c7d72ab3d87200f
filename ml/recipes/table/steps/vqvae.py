"""The `vqvae` step."""

from __future__ import annotations

import math
from pathlib import Path

import torch
from lightning import LightningModule
from PIL import Image
from torch import Tensor
from torch.nn.functional import mse_loss

from ml.engine import Context, fit
from ml.nn.saved import load_network, load_settings, save_settings
from ml.recipes.table.models.vqvae import VQVAE
from ml.recipes.table.settings import VqvaeSettings
from ml.recipes.table.steps.crops import Crops, WholeImages


class Reconstruction(LightningModule):
    def __init__(self, config: VqvaeSettings, context: Context) -> None:
        super().__init__()
        self.model = VQVAE(config.codes, config.code_width, config.hidden)
        self._config, self._context = config, context
        self._uses = torch.zeros(config.codes)

    def training_step(self, images: Tensor) -> Tensor:
        config, progress = self._config, self.global_step / self.trainer.max_steps
        temperature = config.temperature * (config.min_temperature / config.temperature) ** progress
        rebuilt, logits = self.model(images, temperature)
        error, log_shares = mse_loss(rebuilt, images), logits.log_softmax(dim=1)
        divergence = (log_shares.exp() * log_shares).sum(dim=1).mean() + math.log(config.codes)
        shares = log_shares.exp().mean(dim=(0, 2, 3))
        crowding = (shares * (shares * config.codes + 1e-8).log()).sum()
        self.log_dict({"reconstruction": error, "kl": divergence, "crowding": crowding})
        return error + config.kl_weight * divergence + config.crowding_weight * crowding

    def validation_step(self, images: Tensor) -> Tensor:
        codes = self.model.codes(images)
        self._uses += codes.flatten().bincount(minlength=len(self._uses)).cpu()
        self.log("flat_loss", images.var())  # the error of a decoder that ignores the codes
        return mse_loss(self.model.decode(codes), images)

    def on_validation_epoch_end(self) -> None:
        uses = torch.stack(self._context.gather(self._uses)).sum(dim=0)
        self.log("codebook_usage", (uses > 0).float().mean())
        self.log("codebook_perplexity", torch.special.entr(uses / uses.sum()).sum().exp())
        self._uses.zero_()


def train_vqvae(config: VqvaeSettings, context: Context) -> dict[str, float]:
    kind = WholeImages if context.options["architecture"] == "unitable" else Crops
    train, val = (kind(context.inputs["corpus"], s, config.crop) for s in ("train", "val"))
    module = Reconstruction(config, context)
    metrics = fit(module, train, val, config.train, context, collate=torch.cat)
    if metrics["steps"] >= 100 and metrics["val_loss"] > 0.95 * metrics["flat_loss"]:
        context.warn(
            "its codes rebuild an image no better than one flat colour does, so pretraining will "
            "help little. Give it more steps, or a lower train.lr"
        )
    save_settings(config, context)
    if context.rank == 0:
        _draw_reconstructions(module.model, val, context.output / "reconstructions.png")
        context.attach(context.output / "reconstructions.png")
    return metrics


def load_vqvae(folder: Path) -> VQVAE:
    config = load_settings(folder, VqvaeSettings)
    return load_network(folder, VQVAE(config.codes, config.code_width, config.hidden))


@torch.no_grad()
def _draw_reconstructions(model: VQVAE, crops: Crops, file: Path) -> None:
    """Crops above, and what their codes decode to below."""
    images = torch.stack([crops[index][0] for index in range(min(6, len(crops)))])
    rows = [images, model.decode(model.codes(images)).clamp(0, 1)]
    framed = [torch.nn.functional.pad(row, (1, 1, 1, 1), value=0.5) for row in rows]
    sheet = torch.cat([torch.cat(list(row), dim=2) for row in framed], dim=1)
    picture = Image.fromarray((sheet.permute(1, 2, 0) * 255).byte().numpy())
    picture.resize((2 * picture.width, 2 * picture.height), Image.Resampling.NEAREST).save(file)
