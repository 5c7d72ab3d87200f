"""The discrete VAE whose codes BEiT learns to predict: one code for each 8 × 8 pixels."""

import math
from pathlib import Path

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from ml.engine import Context
from ml.nn.saved import load_network, load_settings
from ml.recipes.table.pretraining.settings import VqvaeSettings

CODE_STRIDE = 8


class VQVAE(nn.Module):
    def __init__(self, codes: int, code_width: int, hidden: int) -> None:
        super().__init__()
        self.codebook = nn.Embedding(codes, code_width)
        down = [
            nn.Sequential(nn.Conv2d(inputs, hidden, 4, 2, 1), nn.ReLU(), _Residual(hidden))
            for inputs in (3, hidden, hidden)
        ]
        up = [
            nn.Sequential(nn.ConvTranspose2d(inputs, hidden, 4, 2, 1), nn.ReLU(), _Residual(hidden))
            for inputs in (code_width, hidden, hidden)
        ]
        self.encoder = nn.Sequential(*down, nn.Conv2d(hidden, codes, 1))
        self.decoder = nn.Sequential(*up, nn.Conv2d(hidden, 3, 1))
        self._start_apart()

    def forward(self, images: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        """RGB in [0, 1] to its reconstruction from sampled codes, and the code logits."""
        logits = self.encoder(images)
        choices = nn.functional.gumbel_softmax(logits.float(), temperature, dim=1)
        return self.decoder(torch.einsum("bkhw,kc->bchw", choices, self.codebook.weight)), logits

    def codes(self, images: Tensor) -> Tensor:
        return self.encoder(images).argmax(dim=1)

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(self.codebook(codes).permute(0, 3, 1, 2))

    @torch.no_grad()
    def _start_apart(self) -> None:
        """Tables are mostly white, and torch's defaults give every patch the same code.

        So the first layer starts blind to white, and the logits start well above the Gumbel noise.
        White gets code 0: if it drew codes at random, the decoder would learn to ignore them.
        """
        for layer in self.encoder.modules():
            if isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight)
                layer.bias.zero_()
        first = self.encoder.get_parameter("0.0.weight")
        self.encoder.get_parameter("0.0.bias").copy_(-first.sum(dim=(1, 2, 3)))
        self.encoder.get_parameter("3.weight").mul_(4)
        self.encoder.get_parameter("3.bias")[0] = 8
        self.decoder.get_parameter("3.bias").fill_(0.9)
        for block in self.modules():
            if isinstance(block, _Residual):
                block.get_parameter("net.4.weight").zero_()


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.net = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.net(features)


class Reconstruction(LightningModule):
    def __init__(self, config: VqvaeSettings, context: Context) -> None:
        super().__init__()
        self.model = VQVAE(config.codes, config.code_width, config.hidden)
        self._config, self._context = config, context
        self._uses = torch.zeros(config.codes)

    def training_step(self, images: Tensor) -> Tensor:
        config = self._config
        progress = self.global_step / self.trainer.max_steps
        temperature = config.temperature * (config.min_temperature / config.temperature) ** progress
        rebuilt, logits = self.model(images, temperature)
        error = mse_loss(rebuilt, images)
        log_shares = logits.log_softmax(dim=1)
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


def load_vqvae(folder: Path) -> VQVAE:
    config = load_settings(folder, VqvaeSettings)
    return load_network(folder, VQVAE(config.codes, config.code_width, config.hidden))
