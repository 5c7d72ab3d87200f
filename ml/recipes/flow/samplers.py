"""From noise at time 0 to a sample at time 1, with classifier-free guidance, and its picture."""

from collections.abc import Callable
from itertools import pairwise

import torch
from PIL import Image
from torch import Tensor

from ml.recipes.flow.dit import DiT
from ml.recipes.flow.settings import Domain, Sampling

Field = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""From patches and their times (batch, patches, 1), to velocities and which patches are sure."""

_CONFIDENT_SHARE = 0.4
_INNER_STEPS = 4
_LOOK_FROM, _LOOK_AHEAD = 0.05, 1.4
GRID_COLUMNS, _GRID_ROWS = 10, 6
_TILE = 64  # pixels


@torch.no_grad()
def sample(model: DiT, noise: Tensor, conditions: Tensor, settings: Sampling) -> Tensor:
    """`noise` and the result are (batch, channels, height, width)."""

    def field(patches: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        velocity, spread = model(patches, times[..., 0], conditions)
        if settings.guidance != 1:
            free, _ = model(patches, times[..., 0], model.without(conditions))
            velocity = free + settings.guidance * (velocity - free)
        variance = spread.exp().mean(dim=2, keepdim=True)
        return velocity, variance < variance.quantile(_CONFIDENT_SHARE, dim=1, keepdim=True)

    patches = model.to_patches(noise)
    step = SAMPLERS[settings.sampler]
    for now, later in pairwise(torch.linspace(0, 1, settings.steps + 1).tolist()):
        patches = step(field, patches, torch.full_like(patches[..., :1], now), later - now)
    return model.to_images(patches)


def _euler(field: Field, patches: Tensor, times: Tensor, length: float) -> Tensor:
    return patches + length * field(patches, times)[0]


def _dual_loop(field: Field, patches: Tensor, times: Tensor, length: float) -> Tensor:
    """Confident patches take the whole step. The others take small ones, and see those."""
    velocity, is_confident = field(patches, times)
    small = ~is_confident * (length / _INNER_STEPS)
    first = is_confident * length + small
    patches, times = patches + first * velocity, times + first
    for _ in range(_INNER_STEPS - 1):
        patches, times = patches + small * field(patches, times)[0], times + small
    return patches


def _look_ahead(field: Field, patches: Tensor, times: Tensor, length: float) -> Tensor:
    """The others step by what they see when the confident patches are further on."""
    velocity, is_confident = field(patches, times)
    if times.max() > _LOOK_FROM + 1e-6:
        lead = is_confident * ((_LOOK_AHEAD * times).clamp(max=1) - times)
        informed, _ = field(patches + lead * velocity, times + lead)
        velocity = torch.where(is_confident, velocity, informed)
    return patches + length * velocity


SAMPLERS = {"euler": _euler, "dual_loop": _dual_loop, "look_ahead": _look_ahead}


def as_picture(values: Tensor) -> Image.Image:
    """(channels, height, width) in [-1, 1]. A latent shows its first three channels, or one."""
    shown = values[:3].permute(1, 2, 0) if len(values) >= 3 else values[0]
    return Image.fromarray(((shown.clamp(-1, 1) + 1) * 127.5).round().byte().cpu().numpy())


def sample_grid(model: DiT, domain: Domain, conditions: Tensor, settings: Sampling) -> Image.Image:
    """A column for each condition. The noise is the same every time."""
    columns = len(conditions)
    device = model.positions.device
    noise = torch.randn(
        _GRID_ROWS * columns, *domain.shape, generator=torch.Generator().manual_seed(0)
    )
    wanted = torch.cat([conditions] * _GRID_ROWS).to(device)
    sheet = Image.new("RGB", (columns * (_TILE + 2), _GRID_ROWS * (_TILE + 2)), "grey")
    for number, values in enumerate(sample(model, noise.to(device), wanted, settings)):
        picture = as_picture(values).resize((_TILE, _TILE), Image.Resampling.NEAREST)
        row, column = divmod(number, columns)
        sheet.paste(picture, (column * (_TILE + 2) + 1, row * (_TILE + 2) + 1))
    return sheet
