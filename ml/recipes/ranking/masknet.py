"""MaskNet (Wang et al. 2021) with a tower for each task, as in Twitter's heavy ranker."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ml.recipes.ranking.features import UNKNOWN, Features
from ml.recipes.ranking.settings import TrainSettings, tower_name

_HIDDEN_CATEGORIES = 0.02
"""The share that training treats as unseen, which teaches the embedding for those."""


class MaskNet(nn.Module):
    calibration: Tensor
    """Added to each logit, it undoes down-sampling and the weight of positives."""

    def __init__(self, settings: TrainSettings, features: Features) -> None:
        super().__init__()
        self.inputs = _Inputs(features, settings.embedding)
        self.backbone = _Backbone(self.inputs.width, settings)
        self._names = [tower_name(label) for label in features.columns.labels]
        self.towers = nn.ModuleDict({name: _tower(settings) for name in self._names})
        self.register_buffer("calibration", torch.zeros(len(self._names)))

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        """Logits (rows, labels), before calibration."""
        shared = self.backbone(self.inputs(dense, ids))
        return torch.cat([self.towers[name](shared) for name in self._names], dim=1)


class _Inputs(nn.Module):
    _ramps: Tensor
    _ramped: Tensor
    """Each ramp's start, span and mean, and its feature."""

    def __init__(self, features: Features, embedding: int) -> None:
        super().__init__()
        columns = features.columns
        self._sizes = [len(columns.continuous), len(columns.binary)]
        self._sizes += [features.widths[name] for name in columns.vectors]
        self.spread = nn.BatchNorm1d(self._sizes[0], affine=False)
        self.numbers = _norm(sum(self._sizes[:2]))
        self.vectors = nn.ModuleList(map(_norm, self._sizes[2:]))
        self.categories = nn.ModuleList(
            nn.Sequential(_table(len(features.categories[name]) + 1, embedding), _norm(embedding))
            for name in columns.categorical
        )
        ramps = [(own.start, own.stop - own.start, own.mean) for own in features.ramps]
        self.register_buffer(
            "_ramps", torch.tensor(ramps).reshape(-1, 3).T.clone(), persistent=False
        )
        ramped = torch.tensor([own.feature for own in features.ramps], dtype=torch.long)
        self.register_buffer("_ramped", ramped, persistent=False)
        self.width = sum(self._sizes) + len(ramps) + embedding * len(columns.categorical)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        continuous, binary, *vectors = dense.split(self._sizes, dim=1)
        start, span, mean = self._ramps
        ramps = dense.index_select(1, self._ramped).sub_(start).div_(span).clamp_(0, 1)
        ramps = ramps.sub_(mean).mul_(2)
        if self._sizes[0]:
            self.spread.train(self.training and len(dense) > 1)  # one row has no spread
            continuous = self.spread(continuous.sign() * continuous.abs().log1p()).clamp(-5, 5)
        if self.training:
            hidden = torch.rand(ids.shape, device=ids.device) < _HIDDEN_CATEGORIES
            ids = ids.masked_fill(hidden, UNKNOWN)
        parts = [self.numbers(torch.cat([continuous, binary], dim=1))]
        parts += [table(ids[:, n]) for n, table in enumerate(self.categories)]
        parts += [norm(vector) for norm, vector in zip(self.vectors, vectors, strict=True)]
        return torch.cat([*parts, ramps], dim=1)


class _Backbone(nn.Module):
    def __init__(self, width: int, settings: TrainSettings) -> None:
        super().__init__()
        self._is_serial = settings.arrangement == "serial"
        inner = settings.block_width
        self.blocks = nn.ModuleList(
            _MaskBlock(width, inner if self._is_serial and n else width, settings)
            for n in range(settings.blocks)
        )
        self.dropout = nn.Dropout(settings.dropout)
        self.mix = nn.Linear(inner * (1 if self._is_serial else settings.blocks), settings.hidden)

    def forward(self, features: Tensor) -> Tensor:
        features = self.dropout(features)
        outputs: list[Tensor] = []
        for block in self.blocks:
            masked = outputs[-1] if self._is_serial and outputs else features
            outputs.append(block(features, masked))
        joined = outputs[-1] if self._is_serial else torch.cat(outputs, dim=1)
        return self.mix(self.dropout(joined)).relu()


class _MaskBlock(nn.Module):
    def __init__(self, features: int, width: int, settings: TrainSettings) -> None:
        super().__init__()
        inner, outputs = settings.mask_width, settings.block_width
        last = nn.Linear(inner, width)
        nn.init.ones_(last.bias)  # a mask starts open, so that a block starts as a plain layer
        self.mask = nn.Sequential(nn.Linear(features, inner), nn.ReLU(), last)
        self.out = nn.Sequential(nn.Linear(width, outputs), nn.LayerNorm(outputs))

    def forward(self, features: Tensor, masked: Tensor) -> Tensor:
        return self.out(masked * self.mask(features))


def _tower(settings: TrainSettings) -> nn.Module:
    widths = [settings.hidden, *settings.tower]
    layers = (part for sizes in pairwise(widths) for part in (nn.Linear(*sizes), nn.ReLU()))
    return nn.Sequential(*layers, nn.Linear(widths[-1], 1))


def _table(rows: int, width: int) -> nn.Module:
    table = nn.Embedding(rows, width)
    nn.init.normal_(table.weight, std=0.02)
    return table


def _norm(width: int) -> nn.Module:
    """A LayerNorm takes away two degrees of freedom, which is most of what a few values have."""
    return nn.LayerNorm(width) if width >= 8 else nn.Identity()
