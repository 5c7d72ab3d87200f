"""Greedy decoding in batches, with cached keys and values, and only the tokens that are allowed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, scaled_dot_product_attention

from ml.recipes.table.unitable.network import EncoderDecoder
from ml.recipes.table.unitable.sequences import END


class Grammar(Protocol):
    """The state of one sequence."""

    def allowed(self) -> np.ndarray:
        """For each token, whether it may come next."""

    def take(self, token: int) -> None: ...


@dataclass
class Decoded:
    tokens: list[int] = field(default_factory=list)
    """Without the first and the last."""
    chances: list[float] = field(default_factory=list)
    """Of each token, and then of the end."""
    cut_off: bool = True


@torch.no_grad()
def generate(
    model: EncoderDecoder, memory: Tensor, start: int, grammars: Sequence[Grammar]
) -> list[Decoded]:
    results, active = [Decoded() for _ in grammars], list(range(len(grammars)))
    limit = model.settings.max_tokens - 1
    caches = [_LayerCache(layer, memory, limit) for layer in model.layers]
    tokens = torch.full((len(active),), start, device=memory.device)
    for step in range(limit):
        states = model.tokens(tokens) + model.positions.weight[step]
        for cache in caches:
            states = cache.step(states, step)
        logits = model.logits(states).float()
        allowed = torch.from_numpy(np.stack([grammars[n].allowed() for n in active]))
        tokens = logits.masked_fill(~allowed.to(logits.device), -torch.inf).argmax(dim=1)
        # Among all tokens: one that the grammar had to force is no sure one.
        chances = logits.softmax(dim=1).gather(1, tokens[:, None])[:, 0]
        for number, token, chance in zip(active, tokens.tolist(), chances.tolist(), strict=True):
            results[number].chances.append(chance)
            results[number].cut_off = token != END
            if token != END:
                results[number].tokens.append(token)
                grammars[number].take(token)
        going = [place for place, number in enumerate(active) if results[number].cut_off]
        if not going:
            break
        if len(going) < len(active):
            # The last ones fill the gaps, so that the rest of the caches need not be copied.
            spare = (place for place in going if place >= len(going))
            order = [p if results[active[p]].cut_off else next(spare) for p in range(len(going))]
            active, tokens = [active[place] for place in order], tokens[order]
            for cache in caches:
                cache.keep(order, step + 1)
    return results


class _LayerCache:
    """One step of a `TransformerDecoderLayer`. Caches are (2, batch, heads, places, head width)."""

    def __init__(self, layer: Any, memory: Tensor, limit: int) -> None:
        self._layer, self._heads, width = layer, layer.self_attn.num_heads, memory.shape[2]
        weight, bias = layer.multihead_attn.in_proj_weight, layer.multihead_attn.in_proj_bias
        self._query = weight[:width], bias[:width]
        image = linear(memory, weight[width:], bias[width:]).unflatten(2, (2, self._heads, -1))
        self._image = image.permute(2, 0, 3, 1, 4).contiguous()
        self._own = memory.new_empty(2, len(memory), self._heads, limit, width // self._heads)

    def step(self, states: Tensor, place: int) -> Tensor:
        """`states` is (batch, width)."""
        layer, own = self._layer, self._layer.self_attn
        projected = linear(layer.norm1(states), own.in_proj_weight, own.in_proj_bias)
        parts = projected.unflatten(1, (3, self._heads, -1)).transpose(0, 1)
        self._own[:, :, :, place] = parts[1:]
        states = states + own.out_proj(self._attend(parts[0], self._own[:, :, :, : place + 1]))
        query = linear(layer.norm2(states), *self._query).unflatten(1, (self._heads, -1))
        states = states + layer.multihead_attn.out_proj(self._attend(query, self._image))
        return states + layer.linear2(layer.activation(layer.linear1(layer.norm3(states))))

    def keep(self, order: list[int], filled: int) -> None:
        for target, source in enumerate(order):
            if target != source:
                self._image[:, target] = self._image[:, source]
                self._own[:, target, :, :filled] = self._own[:, source, :, :filled]
        self._image, self._own = self._image[:, : len(order)], self._own[:, : len(order)]

    @staticmethod
    def _attend(query: Tensor, cache: Tensor) -> Tensor:
        return scaled_dot_product_attention(query[:, :, None], cache[0], cache[1]).flatten(1)
