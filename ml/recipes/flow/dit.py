"""A conditional DiT (Peebles and Xie 2023) in which each patch has its own time.

It works on patches throughout: (batch, patches, channels × patch²), with times (batch, patches).
Conditions are classes (batch), or captions (batch, tokens, features) that are padded with zeros. A
caption's mean takes the place of a class, and every layer also attends to its tokens.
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
        self.words = None
        if domain.caption_shape:
            features = domain.caption_shape[1]
            self.words = nn.Sequential(
                nn.Linear(features, width), nn.GELU(), nn.Linear(width, width)
            )
        self.blocks = nn.ModuleList(
            _Block(width, settings.heads, bool(self.words)) for _ in range(settings.depth)
        )
        self.last_modulation = _zeroed(width, 2 * width)
        self.out = _zeroed(width, self.shape[1] + settings.patch**2)

    def forward(self, patches: Tensor, times: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """The velocity of each value, and its log-variance, which a pixel's channels share."""
        words = visible = None
        if self.words:
            is_word = conditions.any(dim=2)
            words = self.words(conditions) * is_word[..., None]
            wanted = self.classes.weight + words.sum(dim=1) / is_word.sum(1, True).clamp_min(1)
            visible = torch.cat([torch.ones_like(times).bool(), is_word], dim=1)[:, None, None]
        else:
            wanted = self.classes(conditions)
        condition = nn.functional.silu(self.time(_waves(times * 100, 64)) + wanted[:, None])
        states = self.embed(patches) + self.positions
        for block in self.blocks:
            states = block(states, condition, words, visible)
        states = _modulated(states, *self.last_modulation(condition).chunk(2, dim=2))
        velocity, spread = self.out(states).float().split([self.shape[1], self._patch**2], dim=2)
        return velocity, spread.clamp(-30, 20).repeat(1, 1, self.shape[1] // self._patch**2)

    def without(self, conditions: Tensor, hidden: Tensor | None = None) -> Tensor:
        """With no condition for the `hidden` samples, or for any."""
        nothing = torch.full_like(conditions, 0 if self.words else self.no_class)
        if hidden is None:
            return nothing
        return torch.where(hidden.view(-1, *[1] * (conditions.ndim - 1)), nothing, conditions)

    def to_patches(self, images: Tensor) -> Tensor:
        return unfold(images, self._patch, stride=self._patch).mT

    def to_images(self, patches: Tensor) -> Tensor:
        return fold(patches.mT, self._sides, self._patch, stride=self._patch)


class _Block(nn.Module):
    """adaLN-Zero: it starts as the identity."""

    def __init__(self, width: int, heads: int, has_words: bool) -> None:
        super().__init__()
        self._heads = heads
        self.modulation = _zeroed(width, 6 * width)
        self.project = nn.Linear(width, 3 * width)
        self.attended = nn.Linear(width, width)
        self.mix = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        if has_words:
            self.project_words = nn.Linear(width, 2 * width)

    def forward(
        self, states: Tensor, condition: Tensor, words: Tensor | None, visible: Tensor | None
    ) -> Tensor:
        shift, scale, gate, mix_shift, mix_scale, mix_gate = self.modulation(condition).chunk(6, 2)
        parts = self.project(_modulated(states, shift, scale)).unflatten(2, (3, self._heads, -1))
        queries, keys, values = parts.permute(2, 0, 3, 1, 4)
        if words is not None:
            more = self.project_words(words).unflatten(2, (2, self._heads, -1))
            more = more.permute(2, 0, 3, 1, 4)
            keys, values = torch.cat([keys, more[0]], dim=2), torch.cat([values, more[1]], dim=2)
        found = scaled_dot_product_attention(queries, keys, values, visible)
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
