"""Greedy decoding in batches, with cached keys and values, and only the tokens that are allowed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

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
            states = cache.step(states, memory, step)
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
            active, tokens, memory = (
                [active[place] for place in going],
                tokens[going],
                memory[going],
            )
            for cache in caches:
                cache.keep(going, step + 1)
    return results


def _linear(states: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """With the weights on the left, which a CPU does much faster for a few rows of states."""
    return torch.addmm(bias[:, None], weight, states.contiguous().T).T.contiguous()


class _LayerCache:
    """One step of a `TransformerDecoderLayer`, which keeps the keys and values of its tokens.

    It keeps none for the image. Its key and value projections are applied to the one query and to
    the one result instead, so all layers read the same `memory`: far fewer bytes for each step.
    """

    def __init__(self, layer: Any, memory: Tensor, limit: int) -> None:
        self._layer, self._heads, width = layer, layer.self_attn.num_heads, memory.shape[2]
        weights = layer.multihead_attn.in_proj_weight.view(3, self._heads, -1, width)
        biases = layer.multihead_attn.in_proj_bias.view(3, width)
        self._query = weights[0].flatten(0, 1), biases[0]
        # The keys' bias adds the same to every score, and so changes nothing.
        self._keys, self._values, self._value_bias = weights[1], weights[2].mT, biases[2]
        self._cache = memory.new_empty(2, len(memory), self._heads, limit, width // self._heads)

    def step(self, states: Tensor, memory: Tensor, place: int) -> Tensor:
        """`states` is (batch, width), and `memory` (batch, patches, width)."""
        layer = self._layer
        states = states + self._attend_to_tokens(layer.norm1(states), place)
        states = states + self._attend_to_image(layer.norm2(states), memory)
        hidden = _linear(layer.norm3(states), layer.linear1.weight, layer.linear1.bias)
        return states + _linear(layer.activation(hidden), layer.linear2.weight, layer.linear2.bias)

    def keep(self, going: list[int], filled: int) -> None:
        self._cache[:, : len(going), :, :filled] = self._cache[:, going, :, :filled]
        self._cache = self._cache[:, : len(going)]

    def _attend_to_tokens(self, states: Tensor, place: int) -> Tensor:
        attention = self._layer.self_attn
        projected = _linear(states, attention.in_proj_weight, attention.in_proj_bias)
        parts = projected.unflatten(1, (3, self._heads, -1)).transpose(0, 1)
        self._cache[:, :, :, place] = parts[1:]
        keys, values = self._cache[:, :, :, : place + 1]
        found = scaled_dot_product_attention(parts[0][:, :, None], keys, values)
        return _linear(found.flatten(1), attention.out_proj.weight, attention.out_proj.bias)

    def _attend_to_image(self, states: Tensor, memory: Tensor) -> Tensor:
        query = _linear(states, *self._query).unflatten(1, (self._heads, -1)).transpose(0, 1)
        wide = (query * query.shape[2] ** -0.5 @ self._keys).transpose(
            0, 1
        )  # (batch, heads, width)
        mixed = (wide @ memory.mT).softmax(dim=2) @ memory
        found = (mixed.transpose(0, 1) @ self._values).transpose(0, 1).flatten(1)
        out = self._layer.multihead_attn.out_proj
        return _linear(found + self._value_bias, out.weight, out.bias)
