"""The optimizer of a module that brings none: AdamW or Muon, with a group for each part."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from ml.engine.base.errors import InputError
from ml.engine.training.config import TrainConfig
from ml.engine.training.tensors import divided_like, is_divided, whole

_THINNEST_MATRIX = 8
"""For Muon. A thinner one is a head with a few outputs, which AdamW trains better."""
_MOMENTUM = 0.95
_ADAM_SIZE = 0.2
"""The usual root mean square of AdamW's update. With Muon's scaled to it, one rate suits both."""
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ROUNDS = 5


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


class Muon(torch.optim.AdamW):
    """Muon (Jordan et al. 2024) for a network's matrices, beside AdamW for its other parameters.

    Torch's own takes no convolutions, and works in bf16, which most CPUs only emulate.
    """

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        groups = self.param_groups
        for group in groups:
            if group["orthogonal"]:
                self._step_matrices(group)
        self.param_groups = [group for group in groups if not group["orthogonal"]]
        try:
            super().step()
        finally:
            self.param_groups = groups
        return loss

    @torch.no_grad()
    def _step_matrices(self, group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for parameter in group["params"]:
            if parameter.grad is not None:
                # Divided matrices are made whole one at a time.
                key = id(parameter) if is_divided(parameter) else parameter.shape
                by_shape[key].append(parameter)
        for parameters in by_shape.values():
            directions = torch.stack([whole(self._direction(p)).flatten(1) for p in parameters])
            rate = group["lr"] * _ADAM_SIZE * max(directions.shape[1:]) ** 0.5
            for parameter, update in zip(parameters, orthogonalize(directions), strict=True):
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(divided_like(parameter, update.reshape(parameter.shape)), alpha=rate)

    def _direction(self, parameter: Tensor) -> Tensor:
        """The gradient with Nesterov's momentum."""
        assert parameter.grad is not None
        state = self.state[parameter]
        if not state:
            # AdamW expects a step count in every state that it loads.
            state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(parameter))
        state["momentum"].lerp_(parameter.grad, 1 - _MOMENTUM)
        return parameter.grad.lerp(state["momentum"], _MOMENTUM)


def orthogonalize(matrices: Tensor) -> Tensor:
    """Each of (count, rows, columns), with its singular values moved near to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)
    for _ in range(_ROUNDS):
        gram = matrices @ matrices.mT
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, factor, matrices, beta=linear)
    return matrices
