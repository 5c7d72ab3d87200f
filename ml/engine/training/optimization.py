"""The default optimizer, the learning rate at each step, and frozen parts."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from ml.engine.base.errors import InputError
from ml.engine.training.config import TrainConfig
from ml.engine.training.muon import Muon

_THINNEST_MATRIX = 8
"""For Muon. A thinner one is a head with a few outputs, which AdamW trains better."""


def adamw(module: nn.Module, config: TrainConfig) -> torch.optim.AdamW:
    """No decay on biases, norms and embeddings, nor on what `module.no_weight_decay()` names."""
    tables = (nn.Embedding, nn.EmbeddingBag, nn.LayerNorm, nn.RMSNorm)
    exempt = {p for m in module.modules() if isinstance(m, tables) for p in m.parameters()}
    for part in getattr(module, "no_weight_decay", tuple)():
        exempt.update(parameters_of(module, part, "no_weight_decay"))
    rates = config.lr_groups or {}
    rated = _innermost(module, rates, "train.lr_groups")
    scheduled = _innermost(module, config.schedule_groups or {}, "train.schedule_groups")
    uses_muon = config.optimizer == "muon"
    groups = defaultdict(list)
    for parameter in module.parameters():
        if parameter.requires_grad:
            is_matrix = parameter.ndim > 1 and parameter not in exempt
            decay = config.weight_decay if is_matrix else 0.0
            orthogonal = uses_muon and is_matrix and len(parameter) >= _THINNEST_MATRIX
            parts = rated.get(parameter, ""), scheduled.get(parameter, "")
            groups[*parts, decay, orthogonal].append(parameter)
    # On a CPU the fused kernel is the only quick one. None leaves the choice to torch, which on a
    # GPU updates all tensors at once; False would turn that off as well.
    can_fuse = all(p.is_cpu and p.is_floating_point() for p in module.parameters())
    # With fp16, a fused optimizer has to skip an overflow itself, which Muon does not do.
    is_fused = can_fuse and not uses_muon
    kind = Muon if uses_muon else torch.optim.AdamW
    optimizer = kind(
        [
            {
                "params": parameters,
                "name": max(rate, schedule, key=len),
                "lr": rates.get(rate, config.lr),
                "schedule": schedule,
                "weight_decay": decay,
                "orthogonal": orthogonal,
            }
            for (rate, schedule, decay, orthogonal), parameters in sorted(groups.items())
        ],
        betas=config.betas,
        fused=True if is_fused else None,
    )
    optimizer.register_load_state_dict_pre_hook(_keep_kernel)
    return optimizer


def rate_factor(config: TrainConfig, step: int, steps: int, halvings: int, part: str = "") -> float:
    """The share of the full rate for the update that follows `step` finished ones."""
    if own := (config.schedule_groups or {}).get(part):
        config = config.model_copy(update=own.model_dump(exclude_none=True))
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


def _keep_kernel(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
    """A checkpoint would bring along the choice that suited its own device."""
    for group in saved["param_groups"]:
        group["fused"] = optimizer.defaults["fused"]


def _innermost(module: nn.Module, parts: Iterable[str], setting: str) -> dict[nn.Parameter, str]:
    """Of the parts that hold a parameter, the one with the longest name."""
    return {
        p: part for part in sorted(parts, key=len) for p in parameters_of(module, part, setting)
    }


def _outer_names(names: Iterable[str]) -> str:
    """The outer two modules of each parameter: `model.encoder` for `model.encoder.stem.weight`."""
    outer = (".".join(name.split(".")[:-1][:2]) or name for name in names)
    return ", ".join(dict.fromkeys(outer))
