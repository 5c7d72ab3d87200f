"""The `finetune` step, from a base."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from lightning import LightningModule
from torch import Tensor
from torch.nn.functional import cross_entropy

from ml.datasets.mapped import MappedArray
from ml.engine import Context, InputError, fit
from ml.nn.pretrained_source import same_origin
from ml.nn.saved import save_settings
from ml.nn.starting import starting_model
from ml.recipes.lm.open_model.network import load_base, reach_of, take_trained, with_adapters
from ml.recipes.lm.open_model.packing import Room, guess, pack, room_in, windows
from ml.recipes.lm.settings import BASE, FinetuneSettings

_CONTEXT = 2048


class Sequences:
    """One split. A sample is a sequence's windows: one, unless it is longer than `reach`."""

    def __init__(self, folder: Path, split: str, reach: int) -> None:
        self._stream = MappedArray(folder / f"{split}.tokens", "<i4", (2,))
        self._ends, self._reach = np.load(folder / f"{split}.npy"), reach
        self.too_long = int((np.diff(self._ends) > reach + 1).sum())

    @property
    def mean_learnt(self) -> float:
        return float(self._stream[:][:, 1].sum() / len(self))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> list[np.ndarray]:
        sequence = self._stream[self._ends[index] : self._ends[index + 1]]
        return list(windows(sequence, self._reach, self._reach // 4))


class Tuning(LightningModule):
    """The loss is for each learnt token. Its divisor is the same however a batch is parted."""

    def __init__(self, model: Any, has_adapters: bool, train: float, val: float) -> None:
        """`train` and `val` are the mean number of learnt tokens in a sample of each."""
        super().__init__()
        self.model, self._saves_only_trained = model, has_adapters
        self._train_tokens, self._val_tokens = train, val

    def training_step(self, batch: tuple[dict[str, Tensor], int]) -> Tensor:
        return self._loss(*batch) / self._train_tokens

    def validation_step(self, batch: tuple[dict[str, Tensor], int]) -> Tensor:
        return self._loss(*batch) / self._val_tokens

    def _loss(self, rows: dict[str, Tensor], samples: int) -> Tensor:
        logits, targets, _ = guess(self.model, rows)
        return cross_entropy(logits, targets, reduction="sum") / samples


def collate(samples: list[list[np.ndarray]], room: Room) -> tuple[dict[str, Tensor], int]:
    return pack([window for sample in samples for window in sample], room), len(samples)


def finetune_base(config: FinetuneSettings, context: Context) -> dict[str, float]:
    base = context.inputs["pretrained"]
    network = load_base(base)
    if (config.context or 0) > (most := reach_of(network)):
        raise InputError(f"steps.finetune.context is more than the base can see, {most:,} tokens")
    reach = config.context or min(_CONTEXT, most)
    train, val = (Sequences(context.inputs["finetune_dataset"], s, reach) for s in ("train", "val"))
    if too_long := train.too_long + val.too_long:
        context.warn(
            f"{too_long:,} records are longer than {reach:,} tokens (steps.finetune.context), and "
            "are learnt in parts, of which the later ones do not see the start"
        )
    if not any(room := room_in(network)):
        context.log("this base cannot keep sequences in one row apart, so each is padded instead")
    if config.gradient_checkpointing:
        network.activation_checkpointing_enable({"use_reentrant": False})
    if config.lora:
        network = with_adapters(network, config.lora)
    if start := starting_model(context):
        if same_origin(start / BASE, base):
            take_trained(network, start)
            context.log("starting from the weights of options.init_from")
        else:
            context.warn("starting afresh, as the starting model has another base")
    save_settings(config, context)
    module = Tuning(network, bool(config.lora), train.mean_learnt, val.mean_learnt)
    batches = partial(collate, room=room)
    return {**fit(module, train, val, config.train, context, collate=batches), "too_long": too_long}
