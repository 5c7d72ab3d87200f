"""Weights as safetensors: saving them, starting from them, and averaging them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from ml.engine.base.errors import InputError
from ml.engine.recipe.context import Context
from ml.engine.training.tensors import divided_like, save_tensors, whole


def saves_all(module: nn.Module) -> bool:
    """A module of ours may leave out its frozen part, and is then of no use after `fit`."""
    return not getattr(module, "_saves_only_trained", False)


def save_weights(module: nn.Module, file: Path, context: Context) -> None:
    """Every rank calls it, and rank 0 writes."""
    tensors = {}
    trained = ((name, each) for name, each in module.named_parameters() if each.requires_grad)
    for name, tensor in module.state_dict().items() if saves_all(module) else trained:
        tensor = whole(tensor).detach()
        if context.rank == 0:
            tensors[name] = tensor.cpu()
    if context.rank == 0:
        save_tensors(tensors, file)


def start_from_weights(module: nn.Module, file: Path, context: Context) -> None:
    """Loads what fits by name. A tensor that has only gained rows keeps its old ones."""
    if not file.is_file():
        raise InputError(f"the starting weights {file} do not exist")
    try:
        saved = safetensors.torch.load_file(file)
    except safetensors.SafetensorError as error:
        raise InputError(f"the starting weights {file} are not safetensors: {error}") from None
    fates: dict[str, list[str]] = {"loaded": [], "resized": [], "left fresh": []}
    for name, own in module.state_dict().items():
        old = saved.get(name)
        if old is not None and old.shape == own.shape:
            own.copy_(old)
            fates["loaded"].append(name)
        elif old is not None and _gained_rows(old, own):
            own[: len(old)] = old
            fates["resized"].append(name)
        else:
            fates["left fresh"].append(name)
            if old is not None:
                context.warn(f"{name} is {list(own.shape)}, but {list(old.shape)} in {file}")
    if not fates["loaded"] and not fates["resized"]:
        raise InputError(f"none of the starting weights in {file} fits this model")
    is_mixed = sum(map(bool, fates.values())) > 1
    summary = (f"{len(own)} {fate}{_parts(own) * is_mixed}" for fate, own in fates.items())
    context.log(f"starting from weights: {', '.join(summary)}")


class MovingAverage:
    def __init__(self, module: nn.Module, decay: float) -> None:
        self._decay = decay
        self._live = [p for p in module.parameters() if p.requires_grad]
        self.values = [p.detach().clone() for p in self._live]

    def restore(self, saved: list[Any]) -> None:
        self.values = [divided_like(*pair) for pair in zip(self._live, saved, strict=True)]

    @torch.no_grad()
    def update(self, step: int) -> None:
        # The decay starts low, or a short run would keep mostly its random first weights.
        decay = min(self._decay, (1 + step) / (10 + step))
        for index, live in enumerate(self._live):
            self.values[index] = self.values[index].to(live.device).lerp_(live, 1 - decay)

    @contextmanager
    def applied(self) -> Iterator[None]:
        kept = [p.detach().clone() for p in self._live]
        self._load(self.values)
        try:
            yield
        finally:
            self._load(kept)

    @torch.no_grad()
    def _load(self, values: list[Tensor]) -> None:
        for live, value in zip(self._live, values, strict=True):
            live.copy_(value)


def _gained_rows(old: Tensor, new: Tensor) -> bool:
    return old.ndim == new.ndim > 0 and old.shape[1:] == new.shape[1:] and len(old) < len(new)


def _parts(names: list[str]) -> str:
    parts = dict.fromkeys(".".join(name.split(".")[:2]) for name in names)
    return f" ({', '.join(parts)})" if parts else ""
