"""Tensors, which FSDP may have divided among the ranks by their rows, and their files.

In a sharded checkpoint each rank's rows are in a file of its own, and the checkpoint itself holds
only their numbers. Any rank can read any rows, so a run resumes on another number of ranks, or
without sharding.
"""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import safe_open
from torch import Tensor
from torch.distributed.tensor import DTensor

from ml.engine.base.files import replacing

_NUMBER = "trainwright shard"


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


def save_tensors(tensors: dict[str, Tensor], file: Path) -> None:
    storages = set()
    for name, tensor in tensors.items():
        # safetensors refuses tensors that share memory, as tied weights do.
        storage = tensor.untyped_storage().data_ptr()
        tensors[name] = tensor.clone().contiguous() if storage in storages else tensor.contiguous()
        storages.add(storage)
    with replacing(file) as sibling:
        safetensors.torch.save_file(tensors, sibling)


@dataclass(frozen=True)
class SavedRows:
    files: Sequence[Path]
    name: str
    shape: torch.Size

    def __getitem__(self, wanted: slice) -> Tensor:
        start, stop, _ = wanted.indices(self.shape[0])
        parts, first = [], 0
        for file in self.files:
            with safe_open(file, "pt") as opened:
                own = opened.get_tensor(self.name)
                parts.append(own[max(0, start - first) : max(0, stop - first)])
                first += len(own)
        return torch.cat(parts)


def write_shard(checkpoint: Any, file: Path) -> Any:
    """Returns what is left of the checkpoint."""
    own: dict[str, Tensor] = {}

    def put_aside(value: Any) -> Any:
        if not isinstance(value, DTensor):
            return value
        name = str(len(own))
        own[name] = value.to_local().detach().cpu()
        return {_NUMBER: name, "shape": list(value.shape)}

    rest = mapped(checkpoint, put_aside)
    save_tensors(own, file)
    return rest


def with_shards(checkpoint: Any, files: Sequence[Path], lazily: bool) -> Any:
    """Raises an error if a file is missing or cut short."""
    for file in files:
        safe_open(file, "pt")

    def find(value: Any) -> Any:
        if not (isinstance(value, dict) and _NUMBER in value):
            return value
        saved = SavedRows(files, value[_NUMBER], torch.Size(value["shape"]))
        return saved if lazily else saved[:]

    return mapped(checkpoint, find)


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """With `change` applied to all that is in its dicts and lists. The original is left alone."""
    value = change(value)
    if type(value) is list:
        return [mapped(each, change) for each in value]
    if isinstance(value, dict):
        value = copy(value)
        for name in value:
            value[name] = mapped(value[name], change)
    return value
