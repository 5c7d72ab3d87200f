"""Greedy decoding in batches, with cached keys and values, and only the tokens that are allowed."""

from collections.abc import Callable, Sequence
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
    results = [Decoded() for _ in grammars]
    active = list(range(len(grammars)))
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
            active = [active[place] for place in going]
            tokens = tokens[going]
            memory = memory[going]
            for cache in caches:
                cache.keep(going, step + 1)
    return results


def _linear(weight: Tensor, bias: Tensor, rows: int) -> Callable[[Tensor], Tensor]:
    """On a CPU, laying the weights out costs more than a few rows of states, so it is done once."""
    packer = torch.ops.mkldnn
    is_plain = (
        weight.is_cpu and weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    )
    if not (is_plain and hasattr(packer, "_reorder_linear_weight")):
        return lambda states: linear(states, weight, bias)
    packed = packer._reorder_linear_weight(weight, rows)
    return lambda states: packer._linear_pointwise(states, packed, bias, "none", [], "")


class _LayerCache:
    """One step of a `TransformerDecoderLayer`, which keeps the keys and values of its tokens.

    It keeps none for the image. Its key and value projections are applied to the one query and to
    the one result instead, so all layers read the same `memory`: far fewer bytes for each step.
    """

    def __init__(self, layer: Any, memory: Tensor, limit: int) -> None:
        rows, _, width = memory.shape
        own, image = layer.self_attn, layer.multihead_attn
        self._layer = layer
        self._heads = own.num_heads
        weights = image.in_proj_weight.view(3, self._heads, -1, width)
        biases = image.in_proj_bias.view(3, width)
        self._project = _linear(own.in_proj_weight, own.in_proj_bias, rows)
        self._query = _linear(weights[0].flatten(0, 1), biases[0], rows)
        self._from_tokens, self._from_image, self._widen, self._narrow = (
            _linear(part.weight, part.bias, rows)
            for part in (own.out_proj, image.out_proj, layer.linear1, layer.linear2)
        )
        # The keys' bias adds the same to every score, and so changes nothing.
        self._keys, self._values = weights[1], weights[2].mT
        self._value_bias = biases[2]
        self._cache = memory.new_empty(2, rows, self._heads, limit, width // self._heads)

    def step(self, states: Tensor, memory: Tensor, place: int) -> Tensor:
        """`states` is (batch, width), and `memory` (batch, patches, width)."""
        layer = self._layer
        states = states + self._attend_to_tokens(layer.norm1(states), place)
        states = states + self._attend_to_image(layer.norm2(states), memory[:, None])
        return states + self._narrow(layer.activation(self._widen(layer.norm3(states))))

    def keep(self, going: list[int], filled: int) -> None:
        self._cache[:, : len(going), :, :filled] = self._cache[:, going, :, :filled]
        self._cache = self._cache[:, : len(going)]

    def _attend_to_tokens(self, states: Tensor, place: int) -> Tensor:
        parts = self._project(states).unflatten(1, (3, self._heads, -1)).transpose(0, 1)
        self._cache[:, :, :, place] = parts[1:]
        keys, values = self._cache[:, :, :, : place + 1]
        found = scaled_dot_product_attention(parts[0][:, :, None], keys, values)
        return self._from_tokens(found.flatten(1))

    def _attend_to_image(self, states: Tensor, memory: Tensor) -> Tensor:
        query = self._query(states).unflatten(1, (self._heads, -1)).transpose(0, 1)
        # The heads pass for the queries of a single head: (batch, 1, heads, width).
        wide = (query @ self._keys).transpose(0, 1)[:, None].contiguous()
        mixed = scaled_dot_product_attention(wide, memory, memory, scale=query.shape[2] ** -0.5)
        found = (mixed[:, 0].transpose(0, 1) @ self._values).transpose(0, 1).flatten(1)
        return self._from_image(found + self._value_bias)
