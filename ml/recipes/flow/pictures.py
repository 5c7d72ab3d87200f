"""Samples as pictures."""

from __future__ import annotations

import torch
from PIL import Image
from torch import Tensor

from ml.recipes.flow.dit import DiT
from ml.recipes.flow.samplers import sample
from ml.recipes.flow.settings import Domain, Sampling

_CLASSES, _ROWS, _CELL = 10, 6, 64


def as_picture(values: Tensor) -> Image.Image:
    """(channels, height, width) in [-1, 1]. A latent shows its first three channels, or one."""
    shown = values[:3].permute(1, 2, 0) if len(values) >= 3 else values[0]
    return Image.fromarray(((shown.clamp(-1, 1) + 1) * 127.5).round().byte().cpu().numpy())


def sample_grid(model: DiT, domain: Domain, settings: Sampling) -> Image.Image:
    """A column for each of the first classes. The noise is the same every time."""
    columns, device = min(_CLASSES, len(domain.classes)), model.positions.device
    noise = torch.randn(_ROWS * columns, *domain.shape, generator=torch.Generator().manual_seed(0))
    classes = torch.arange(columns, device=device).repeat(_ROWS)
    sheet = Image.new("RGB", (columns * (_CELL + 2), _ROWS * (_CELL + 2)), "grey")
    for number, values in enumerate(sample(model, noise.to(device), classes, settings)):
        picture = as_picture(values).resize((_CELL, _CELL), Image.Resampling.NEAREST)
        row, column = divmod(number, columns)
        sheet.paste(picture, (column * (_CELL + 2) + 1, row * (_CELL + 2) + 1))
    return sheet
