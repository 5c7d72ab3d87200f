"""A graph network over a page's phrases, which says where each belongs and what pairs share."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.recipes.table.layout.settings import LayoutSettings
from ml.tables.phrases.graph import FEATURES, KINDS, NEIGHBOURS, TOKENS, WORD_BUCKETS

_PLACES, _RELATIONS = 19, 33
_EDGE, _TOKEN, _MESSAGE, _PAIR = 24, 12, 16, 48  # widths
_WORDS_SEEN = 0.6  # in training, so that it does not lean on one publisher's wording


class LayoutNetwork(nn.Module):
    def __init__(self, settings: LayoutSettings) -> None:
        super().__init__()
        width = settings.width
        self.embedding = nn.Embedding(2 * len(KINDS) + 2 * WORD_BUCKETS, _TOKEN)
        nn.init.zeros_(self.embedding.weight)
        self.edge = nn.Linear(_RELATIONS, _EDGE)
        self.entry = nn.Linear(FEATURES + TOKENS * _TOKEN + NEIGHBOURS * _EDGE, width)
        self.layers = nn.ModuleList(_Layer(width) for _ in range(settings.depth))
        self.norm = nn.LayerNorm(width)
        self.phrase_head = nn.Linear(width, 4)
        self.ends = nn.Linear(width, 3 * _PAIR)
        self.between = nn.Linear(_RELATIONS, _PAIR)
        self.pair_head = nn.Sequential(nn.Linear(2 * _PAIR, _PAIR), nn.ReLU(), nn.Linear(_PAIR, 3))

    def forward(
        self, features: Tensor, tokens: Tensor, places: Tensor, neighbours: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each phrase's log odds, and its state for `links`."""
        is_there = (neighbours >= 0)[..., None].to(features.dtype)
        neighbours = neighbours.clamp(min=0).flatten()
        own = places[:, None].expand(-1, NEIGHBOURS, -1).reshape(-1, _PLACES)
        edges = self.edge(relations(own, places.index_select(0, neighbours)))
        edges = edges.reshape(-1, NEIGHBOURS, _EDGE).relu() * is_there
        wording = self.embedding(tokens)
        if self.training:
            is_seen = torch.rand_like(wording[..., :1]) < _WORDS_SEEN
            is_seen[:, :2] = True
            wording = wording * is_seen
        states = self.entry(torch.cat([features, 4 * wording.flatten(1), edges.flatten(1)], 1))
        for layer in self.layers:
            states = layer(states, edges, neighbours)
        states = self.norm(states)
        return self.phrase_head(states).float(), self.ends(states)

    def links(self, states: Tensor, places: Tensor, pairs: Tensor) -> Tensor:
        first, second, shared = states.chunk(3, 1)
        one, other = pairs[0], pairs[1]
        seen = self.between(relations(places.index_select(0, one), places.index_select(0, other)))
        seen = seen + first.index_select(0, one) + second.index_select(0, other)
        alike = shared.index_select(0, one) * shared.index_select(0, other)
        return self.pair_head(torch.cat([seen.relu(), alike], 1)).float()


class _Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.message = nn.Linear(width, _MESSAGE)
        self.gate = nn.Linear(_EDGE, _MESSAGE, bias=False)
        self.heard = nn.Linear(NEIGHBOURS * _MESSAGE, 4 * width // 3, bias=False)
        self.own = nn.Linear(width, 4 * width // 3)
        self.out = nn.Linear(4 * width // 3, width)

    def forward(self, states: Tensor, edges: Tensor, neighbours: Tensor) -> Tensor:
        own = self.norm(states)
        heard = self.message(own).index_select(0, neighbours).reshape(-1, NEIGHBOURS, _MESSAGE)
        heard = self.heard((heard * self.gate(edges)).flatten(1))
        return states + self.out(functional.relu(heard + self.own(own)))


def relations(one: Tensor, other: Tensor) -> Tensor:
    """Between the `places` of two phrases: how they lie, what lines up, what rules part them."""
    one, other = one.T.contiguous(), other.T.contiguous()
    step = other - one
    middles = [(own[:2] + own[2:4]) / 2 for own in (one, other)]
    moves = torch.cat([step[:4], middles[1] - middles[0]])
    gaps = torch.maximum(other[:2] - one[2:4], one[:2] - other[2:4])
    lengths = torch.cat([4 * moves, 4 * gaps, step[17:18]])
    flags = []
    for own, middle in ((one, middles[1]), (other, middles[0])):
        flags.append((middle < own[4:6]) | (middle > own[6:8]))
        along = middle[[0, 0, 1]]
        flags.append((own[8:14:2] < along) & (along < own[9:14:2]))
    return torch.cat(
        [
            lengths.sign() * torch.log(1 + lengths.abs()) / 2,
            torch.exp(-5 * torch.cat([moves, step[4:8]]).abs()),
            torch.cat(flags).to(step.dtype),
            (8 * step[14:17].abs()).clamp(max=1),
            step[18:].sign() * one[18:].sign() * other[18:].sign(),
        ]
    ).T


class RelateStage(nn.Module):
    varying: ClassVar[dict[str, tuple[int, ...]]] = dict.fromkeys(
        ("features", "tokens", "places", "neighbours", "odds", "states"), (0,)
    )

    def __init__(self, model: LayoutNetwork) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, features: Tensor, tokens: Tensor, places: Tensor, neighbours: Tensor
    ) -> dict[str, Tensor]:
        odds, states = self.model(features, tokens, places, neighbours)
        return {"odds": odds, "states": states}


class PairStage(nn.Module):
    varying: ClassVar[dict[str, tuple[int, ...]]] = {
        **dict.fromkeys(("states", "places", "links"), (0,)),
        "pairs": (1,),
    }

    def __init__(self, model: LayoutNetwork) -> None:
        super().__init__()
        self.model = model

    def forward(self, states: Tensor, places: Tensor, pairs: Tensor) -> dict[str, Tensor]:
        return {"links": self.model.links(states, places, pairs)}


def example_for(stage: RelateStage | PairStage) -> dict[str, Tensor]:
    """To trace it with."""
    places = torch.zeros(5, _PLACES)
    if isinstance(stage, PairStage):
        states, pairs = torch.zeros(5, 3 * _PAIR), torch.zeros(2, 7).long()
        return {"states": states, "places": places, "pairs": pairs}
    return {
        "features": torch.zeros(5, FEATURES),
        "tokens": torch.zeros(5, TOKENS).long(),
        "places": places,
        "neighbours": torch.zeros(5, NEIGHBOURS).long(),
    }
