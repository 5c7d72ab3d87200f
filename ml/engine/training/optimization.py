"""The default optimizer, the learning rate at each step, and frozen parts."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import nn

from ml.engine.errors import InputError
from ml.engine.training.config import TrainConfig


def adamw(module: nn.Module, config: TrainConfig) -> torch.optim.AdamW:
    """No decay on biases, norms and embeddings, nor on what `module.no_weight_decay()` names."""
    tables = (nn.Embedding, nn.EmbeddingBag, nn.LayerNorm, nn.RMSNorm)
    exempt = {p for m in module.modules() if isinstance(m, tables) for p in m.parameters()}
    for part in getattr(module, "no_weight_decay", tuple)():
        exempt.update(parameters_of(module, part, "no_weight_decay"))
    rates: dict[nn.Parameter, tuple[str, float]] = {}
    for part, rate in sorted((config.lr_groups or {}).items(), key=lambda item: len(item[0])):
        rates |= dict.fromkeys(parameters_of(module, part, "train.lr_groups"), (part, rate))
    groups = defaultdict(list)
    for parameter in module.parameters():
        if parameter.requires_grad:
            decay = config.weight_decay if parameter.ndim > 1 and parameter not in exempt else 0.0
            groups[*rates.get(parameter, ("", config.lr)), decay].append(parameter)
    return torch.optim.AdamW(
        [
            {"params": parameters, "name": part, "lr": rate, "weight_decay": decay}
            for (part, rate, decay), parameters in sorted(groups.items())
        ],
        betas=config.betas,
        fused=all(p.device.type == "cpu" and p.is_floating_point() for p in module.parameters()),
    )


def rate_factor(config: TrainConfig, step: int, steps: int, halvings: int) -> float:
    """The share of the full rate for the update that follows `step` finished ones."""
    warm = round(config.warmup * steps)
    if step < warm:
        return (step + 1) / warm
    if config.schedule == "cosine":
        wave = (1 + math.cos(math.pi * (step - warm) / (steps - warm))) / 2
        return config.min_lr_ratio + (1 - config.min_lr_ratio) * wave
    return max(config.min_lr_ratio, 0.5**halvings) if config.schedule == "plateau" else 1.0


def parameters_of(module: nn.Module, part: str, setting: str) -> list[nn.Parameter]:
    """`part` is any run of a dotted name: `encoder` finds `model.encoder.stem.weight`."""
    found = [value for name, value in module.named_parameters() if f".{part}." in f".{name}."]
    if not found:
        parts = _outer_names(name for name, _ in module.named_parameters())
        raise InputError(f"{setting}: the model has no part '{part}'; it has {parts}")
    return found


def _outer_names(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(".".join(name.split(".")[:-1][:2]) or name for name in names))
