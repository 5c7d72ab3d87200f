"""The tensors of a sharded checkpoint: each rank's rows of them are in a file of its own.

The checkpoint itself holds only their numbers. Any rank can read any rows, so a run resumes on
another number of ranks, or without sharding.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor
from torch.distributed.tensor import DTensor

from ml.engine.training.weights import save_tensors

_NUMBER = "trainwright shard"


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
