"""The encoder that BEiT pretrains and the split-and-merge model starts from.

It is convolutional, because rows lie only a few pixels apart at the scale it works on, which is
too close for patches. Each block also sees the whole of its pixel row and pixel column.
"""

from __future__ import annotations

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ml.recipes.table.images import resize
from ml.recipes.table.settings import EncoderSettings

ROW_STRIDE, COLUMN_STRIDE = 2, 4
TEXT_HEIGHT = 4.6
"""Images are scaled until their capitals are this many pixels high."""


def as_ink(grey: Image.Image, scale_x: float, scale_y: float) -> np.ndarray:
    """(height, width) in [0, 1], with white at 0."""
    return 1 - np.asarray(resize(grey, scale_x, scale_y), np.float32) / 255


def summarise_along(features: Tensor, dim: int) -> Tensor:
    """Mean and maximum over one axis of (batch, channels, height, width), as twice the channels."""
    return torch.cat([features.mean(dim), features.max(dim).values], dim=1)


class Encoder(nn.Module):
    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__()
        self.width = width = settings.width
        self.stem = nn.Conv2d(1, width, (6, 8), (ROW_STRIDE, COLUMN_STRIDE), padding=2)
        self.blocks = nn.Sequential(*(_Block(width, 1 + n % 3) for n in range(settings.depth)))
        self.norm = nn.GroupNorm(1, width)

    def forward(self, ink: Tensor) -> Tensor:
        """(batch, 1, height, width) to (batch, channels, height / 2, width / 4)."""
        features = self.stem(ink * 4).contiguous(memory_format=torch.channels_last)
        return self.norm(self.blocks(features)).relu()


class _Block(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(1, width)
        self.local = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
        self.from_row = nn.Conv1d(2 * width, width, 3, padding=1)
        self.from_column = nn.Conv1d(2 * width, width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        active = self.norm(features).relu()
        # Channels last, as the features are: a sum of mixed layouts is several times slower.
        row = self.from_row(summarise_along(active, 3)).mT.contiguous().mT
        column = self.from_column(summarise_along(active, 2)).mT.contiguous().mT
        return features + self.local(active) + row[..., None] + column[:, :, None]
