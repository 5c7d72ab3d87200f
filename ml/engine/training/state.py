"""How far a run has come: what a resume must remember besides the weights and the optimizer."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from lightning import LightningModule


@dataclass
class TrainingState:
    step: int = 0
    """Finished global batches. Lightning's `global_step` counts every optimizer's steps."""
    epoch: int = 0
    step_in_epoch: int = 0
    position: Any = None
    """Of a stream: where to read on from."""
    finished: bool = False

    best_step: int | None = None
    best: dict[str, float] = field(default_factory=dict)
    since_gain: int = 0
    halvings: int = 0
    validation_batches: int = 0

    @classmethod
    def restored(cls, saved: Mapping[str, Any]) -> "TrainingState":
        return cls(**{each.name: saved[each.name] for each in fields(cls) if each.name in saved})


def switches_of(module: LightningModule) -> dict[str, Any]:
    """What hooks may have changed and a `state_dict` lacks. A manual step may leave gradients."""
    parameters = dict(module.named_parameters())
    is_manual = not module.automatic_optimization
    return {
        "training": {name: part.training for name, part in module.named_modules()},
        "requires_grad": {name: each.requires_grad for name, each in parameters.items()},
        "gradients": {n: p.grad for n, p in parameters.items() if is_manual and p.grad is not None},
    }


def restore_switches(module: LightningModule, saved: dict[str, Any]) -> None:
    for name, part in module.named_modules():
        part.training = saved["training"].get(name, part.training)
    for name, parameter in module.named_parameters():
        parameter.requires_grad = saved["requires_grad"].get(name, parameter.requires_grad)
        if name in saved["gradients"]:
            parameter.grad = saved["gradients"][name].to(parameter.device)
