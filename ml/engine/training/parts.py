"""A tensor that FSDP has divided among the ranks by its rows. Any other passes through."""

import math
from typing import Any

from torch import Tensor
from torch.distributed.tensor import DTensor


def is_divided(tensor: Any) -> bool:
    return isinstance(tensor, DTensor)


def own_part(tensor: Tensor) -> Tensor:
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor


def whole(tensor: Any) -> Any:
    """Every rank must call it."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def divided_like(model: Tensor, values: Any) -> Tensor:
    """This rank's rows of `values`, which is a whole tensor or `SavedRows`."""
    if not isinstance(model, DTensor):
        return values[:] if model.ndim else values
    mesh = model.device_mesh
    count = math.ceil(len(model) / mesh.size())
    first = count * mesh.get_local_rank()
    rows = values[first : first + count].to(model.device, copy=True).contiguous()
    return DTensor.from_local(
        rows, mesh, model.placements, shape=model.shape, stride=model.stride()
    )
