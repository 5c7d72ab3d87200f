"""A class-conditional DiT (Peebles and Xie 2023) in which each patch has its own time.

It works on patches throughout: (batch, patches, channels × patch²), with times (batch, patches).
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import fold, layer_norm, scaled_dot_product_attention, unfold

from ml.recipes.flow.settings import Domain, TrainSettings


class DiT(nn.Module):
    def __init__(self, settings: TrainSettings, domain: Domain) -> None:
        super().__init__()
        channels, *sides = domain.shape
        width = settings.width
        self._patch = settings.patch
        self._sides = (sides[0], sides[1])
        rows, columns = (side // settings.patch for side in sides)
        self.shape = rows * columns, channels * settings.patch**2
        self.no_class = len(domain.classes)
        down, across = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).T
        self.positions = nn.Parameter(torch.cat([_waves(a, width // 2) for a in (down, across)], 1))
        self.embed = nn.Linear(self.shape[1], width)
        self.time = nn.Sequential(nn.Linear(64, width), nn.SiLU(), nn.Linear(width, width))
        self.classes = nn.Embedding(self.no_class + 1, width)
        nn.init.normal_(self.classes.weight, std=0.2)
        self.blocks = nn.ModuleList(_Block(width, settings.heads) for _ in range(settings.depth))
        self.last_modulation = _zeroed(width, 2 * width)
        self.out = _zeroed(width, self.shape[1] + settings.patch**2)

    def forward(self, patches: Tensor, times: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """The velocity of each value, and its log-variance, which a pixel's channels share."""
        condition = self.time(_waves(times * 100, 64)) + self.classes(classes)[:, None]
        condition = nn.functional.silu(condition)
        states = self.embed(patches) + self.positions
        for block in self.blocks:
            states = block(states, condition)
        states = _modulated(states, *self.last_modulation(condition).chunk(2, dim=2))
        velocity, spread = self.out(states).float().split([self.shape[1], self._patch**2], dim=2)
        return velocity, spread.clamp(-30, 20).repeat(1, 1, self.shape[1] // self._patch**2)

    def to_patches(self, images: Tensor) -> Tensor:
        return unfold(images, self._patch, stride=self._patch).mT

    def to_images(self, patches: Tensor) -> Tensor:
        return fold(patches.mT, self._sides, self._patch, stride=self._patch)


class _Block(nn.Module):
    """adaLN-Zero: it starts as the identity."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self._heads = heads
        self.modulation = _zeroed(width, 6 * width)
        self.project = nn.Linear(width, 3 * width)
        self.attended = nn.Linear(width, width)
        self.mix = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, states: Tensor, condition: Tensor) -> Tensor:
        shift, scale, gate, mix_shift, mix_scale, mix_gate = self.modulation(condition).chunk(6, 2)
        parts = self.project(_modulated(states, shift, scale)).unflatten(2, (3, self._heads, -1))
        found = scaled_dot_product_attention(*parts.permute(2, 0, 3, 1, 4))
        states = states + gate * self.attended(found.transpose(1, 2).flatten(2))
        return states + mix_gate * self.mix(_modulated(states, mix_shift, mix_scale))


def _modulated(states: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return layer_norm(states, states.shape[-1:]) * (1 + scale) + shift


def _zeroed(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _waves(places: Tensor, width: int) -> Tensor:
    angles = places[..., None] * 1000 ** -torch.linspace(0, 1, width // 2, device=places.device)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)
