"""The image encoder, BEiT around it, and the encoder-decoder. The layers are torch's own."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ml.recipes.table.unitable.settings import (
    PATCH,
    BeitSettings,
    EncoderSettings,
    SequenceSettings,
)

_MEAN = (0.86597056, 0.88463002, 0.87491087)
_DEVIATION = (0.20686628, 0.18201602, 0.18485524)


def as_pixels(image: Image.Image, size: tuple[int, int]) -> Tensor:
    """(3, height, width), RGB in [0, 1]."""
    stretched = image.resize(size[::-1], Image.Resampling.BILINEAR).convert("RGB")
    return torch.from_numpy(np.asarray(stretched, np.float32) / 255).permute(2, 0, 1)


def waves(count: int, width: int) -> Tensor:
    """(count, width). Learned positions start from these, so that neighbours start out alike."""
    periods = (2.0 * count) ** torch.linspace(0, 1, width // 2) * 2.5
    angles = torch.arange(count)[:, None] * (2 * torch.pi / periods)
    return torch.cat([angles.sin(), angles.cos()], dim=1)


def resize_positions(positions: Tensor, grid: tuple[int, int]) -> Tensor:
    """(rows, columns, width) to another grid, in two dimensions."""
    planes = nn.functional.interpolate(positions.permute(2, 0, 1)[None], grid, mode="bilinear")
    return planes[0].permute(1, 2, 0).contiguous()


class Encoder(nn.Module):
    def __init__(self, settings: EncoderSettings, image: tuple[int, int], dropout: float) -> None:
        super().__init__()
        rows, columns = image[0] // PATCH, image[1] // PATCH
        half = settings.width // 2
        self.stem = make_stem(settings.stem, settings.width)
        down, across = waves(rows, half)[:, None], waves(columns, half)[None]
        self.positions = nn.Parameter(torch.cat(torch.broadcast_tensors(down, across), dim=2) / 2)
        self.dropout = nn.Dropout(dropout)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(**_layer(settings, dropout)) for _ in range(settings.depth)
        )
        self.norm = nn.LayerNorm(settings.width, eps=1e-6)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.attend(self.embed(pixels))

    def embed(self, pixels: Tensor) -> Tensor:
        """(batch, rows, columns, width), before positions."""
        mean, deviation = (pixels.new_tensor(v)[:, None, None] for v in (_MEAN, _DEVIATION))
        normal = ((pixels - mean) / deviation).contiguous(memory_format=torch.channels_last)
        return self.stem(normal).permute(0, 2, 3, 1)

    def attend(self, patches: Tensor) -> Tensor:
        """(batch, patches, width)."""
        states = self.dropout(patches + self.positions).flatten(1, 2)
        for layer in self.layers:
            states = layer(states)
        return self.norm(states)


class Beit(nn.Module):
    def __init__(self, settings: BeitSettings, codes: int) -> None:
        super().__init__()
        width = settings.encoder.width
        self.encoder = Encoder(settings.encoder, (settings.crop, settings.crop), settings.dropout)
        self.mask_token = nn.Parameter(torch.zeros(width))
        self.head = nn.Linear(width, codes)
        self._stem_sees_neighbours = settings.encoder.stem != "linear"

    def forward(self, pixels: Tensor, masks: Tensor) -> Tensor:
        """Logits (masked patches, codes), for masks (batch, rows, columns)."""
        if self._stem_sees_neighbours:  # which would pass the answer on
            hidden = masks.repeat_interleave(PATCH, 1).repeat_interleave(PATCH, 2)
            pixels = pixels.masked_fill(hidden[:, None], 0.5)
        patches = self.encoder.embed(pixels)
        patches = torch.where(masks[..., None], self.mask_token.to(patches.dtype), patches)
        return self.head(self.encoder.attend(patches)[masks.flatten(1)])


class EncoderDecoder(nn.Module):
    def __init__(self, settings: SequenceSettings, tokens: int) -> None:
        super().__init__()
        width = settings.encoder.width
        dropout = settings.dropout
        self.settings = settings
        self.encoder = Encoder(settings.encoder, settings.image, dropout)
        self.tokens = nn.Embedding(tokens, width)
        nn.init.normal_(self.tokens.weight, std=0.5)
        self.positions = nn.Embedding.from_pretrained(waves(settings.max_tokens, width) / 2, False)
        self.dropout = nn.Dropout(dropout)
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(**_layer(settings.encoder, dropout))
            for _ in range(settings.decoder_depth)
        )
        self.logits = nn.Linear(width, tokens)

    def forward(self, pixels: Tensor, tokens: Tensor) -> Tensor:
        return self.logits(self.decode(self.encoder(pixels), tokens))

    def decode(self, memory: Tensor, tokens: Tensor) -> Tensor:
        """The state after each token. Padding is at the end, where no real token can see it."""
        length = tokens.shape[1]
        states = self.dropout(self.tokens(tokens) + self.positions.weight[:length])
        causal = nn.Transformer.generate_square_subsequent_mask(length, tokens.device)
        for layer in self.layers:
            states = layer(states, memory, causal, tgt_is_causal=True)
        return states


def _layer(settings: EncoderSettings, dropout: float) -> dict[str, Any]:
    return {
        "d_model": settings.width,
        "nhead": settings.heads,
        "dim_feedforward": 4 * settings.width,
        "dropout": dropout,
        "activation": "gelu",
        "batch_first": True,
        "norm_first": True,
    }


def make_stem(kind: str, width: int) -> nn.Module:
    if kind == "linear":
        return nn.Conv2d(3, width, PATCH, PATCH)
    if kind == "conv":
        sizes = (3, *(max(8, width // share) for share in (8, 4, 2, 1)))
        stages = (nn.Sequential(_normed(*pair, 3, 2), nn.ReLU()) for pair in pairwise(sizes))
        return nn.Sequential(*stages, nn.Conv2d(sizes[-1], width, 1))
    # ResNet-18 without its max pool, which makes its stride 16.
    blocks = (_Block(*pair) for pair in pairwise((64, 64, 64, 128, 128, 256, 256, 512, 512)))
    return nn.Sequential(_normed(3, 64, 7, 2), nn.ReLU(), *blocks, nn.Conv2d(512, width, 1))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.path = nn.Sequential(
            _normed(inputs, outputs, 3, stride), nn.ReLU(), _normed(outputs, outputs, 3, 1)
        )
        self.shortcut = nn.Identity() if stride == 1 else _normed(inputs, outputs, 1, stride)

    def forward(self, features: Tensor) -> Tensor:
        return (self.path(features) + self.shortcut(features)).relu()


def _normed(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))
