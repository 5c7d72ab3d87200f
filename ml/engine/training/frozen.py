"""Frozen weights stay out of checkpoints, since the step builds them again before it resumes.

A flag proves nothing: a teacher network has no gradients, and still moves. So a weight is left out
only while it has the values with which it came to `fit`, and a resume checks that it has them.
"""

import zlib
from typing import Any

import torch
from torch import Tensor, nn

from ml.engine.recipe.context import Context
from ml.engine.training.tensors import whole

_LEFT_OUT = "trainwright frozen"


class FrozenWeights:
    def __init__(self, module: nn.Module, context: Context) -> None:
        self._module, self._context = module, context
        self._at_first = self._fingerprints()

    def leave_out(self, checkpoint: dict[str, Any]) -> None:
        """Every rank calls it."""
        if not self._at_first:
            return
        same = self._fingerprints().items() & self._at_first.items()
        everywhere = set.intersection(*self._context.gather(same))
        weights = checkpoint["state_dict"]
        checkpoint[_LEFT_OUT] = {name: mark for name, mark in sorted(everywhere) if name in weights}
        for name in checkpoint[_LEFT_OUT]:
            del weights[name]

    def put_back(self, checkpoint: dict[str, Any]) -> None:
        for name, mark in checkpoint.pop(_LEFT_OUT, {}).items():
            if self._at_first.get(name) != mark:
                raise ValueError(f"the frozen {name} had other values when it was saved")
            checkpoint["state_dict"][name] = self._module.get_parameter(name).detach()

    def _fingerprints(self) -> dict[str, int]:
        return {
            name: _fingerprint(whole(weight.detach()))
            for name, weight in self._module.named_parameters(remove_duplicate=False)
            if not (weight.requires_grad or weight.is_meta or nn.parameter.is_lazy(weight))
            and weight.is_floating_point()
            and weight.numel()
        }


def _fingerprint(weight: Tensor) -> int:
    """Each row's bits are summed where they lie, so that little has to leave a GPU."""
    kind = {1: torch.int8, 2: torch.int16}.get(weight.element_size(), torch.int32)
    rows = torch.atleast_2d(weight).flatten(1).contiguous().view(kind)
    return zlib.crc32(rows.sum(dim=1, dtype=torch.int32).cpu().numpy().tobytes())
