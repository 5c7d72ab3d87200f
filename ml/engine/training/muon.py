"""Muon (Jordan et al. 2024) for a network's matrices, beside AdamW for its other parameters."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ml.engine.training.parts import divided_like, is_divided, whole

_MOMENTUM = 0.95
_ADAM_SIZE = 0.2
"""The usual root mean square of AdamW's update. With Muon's scaled to it, one rate suits both."""
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ROUNDS = 5


class Muon(torch.optim.AdamW):
    """Torch's own takes no convolutions, and works in bf16, which most CPUs only emulate."""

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
