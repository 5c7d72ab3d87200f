"""Batches from an `IterableDataset`.

Every rank reads the whole stream and keeps its share of each global batch. So the batches are the
same on any devices, the ranks reach the end together, and one saved state serves them all.
"""

import copy
import itertools
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.data import IterableDataset

from ml.engine.base.errors import InputError
from ml.engine.recipe.context import Context
from ml.engine.training.batches import (
    Batch,
    Collate,
    Division,
    derive,
    load_batches,
    seed_globals,
    validation_piece_size,
)
from ml.engine.training.config import TrainConfig


@dataclass
class Position:
    """A place to read on from. The steps from there to the checkpoint are read and passed over."""

    step: int = 0
    epoch: int = 0
    state: Any = None
    """Taken only within a pass: what a state from after its end means differs among streams."""


@dataclass
class _Read:
    """One global batch, and the stream's state just after it."""

    samples: list[Any]
    state: Any


@dataclass
class _Label:
    """All of a `Batch` but its data, which travels apart so that it can be pinned."""

    batch: Batch
    fingerprint: int | None


def saves_its_state(stream: Any) -> bool:
    return hasattr(stream, "state_dict") and hasattr(stream, "load_state_dict")


@dataclass
class TrainingStream(IterableDataset[Any]):
    stream: Any
    collate: Collate
    drop_last: bool
    batch_size: int
    steps: int
    division: Division
    seed: int
    start: int = 0
    position: dict[str, Any] | None = None

    def batches(self, context: Context) -> Iterator[Batch]:
        # A second loader process could only read the same samples again.
        for data, label in load_batches(self, None, min(context.runtime.workers, 1), context):
            if label.fingerprint is not None:
                _refuse_shards(label.fingerprint, context)
            label.batch.data = data
            yield label.batch

    def __iter__(self) -> Iterator[tuple[Any, _Label]]:
        for step, samples, ends_epoch, position in self._global_batches():
            if step < self.start:
                continue
            shares = self.division.shares(len(samples))
            for share in shares:
                is_first = step == self.start and share is shares[0]
                fingerprint = _fingerprint(samples) if is_first else None
                is_last = ends_epoch and share is shares[-1]
                batch = Batch(None, share.samples, share.weight, len(samples), is_last, position)
                seed_globals(derive(self.seed, "collate", step, share.slots[0]), gpu=False)
                data = self.collate([samples[slot] for slot in share.slots])
                yield data, _Label(batch, fingerprint)
            if step + 1 == self.steps:
                return

    def _global_batches(self) -> Iterator[tuple[int, list[Any], bool, dict[str, Any]]]:
        position = Position(**self.position or {})
        step = position.step
        saved = position.state
        for epoch in itertools.count(position.epoch):
            if hasattr(self.stream, "set_epoch"):
                self.stream.set_epoch(epoch)
            if saved is not None:
                self.stream.load_state_dict(copy.deepcopy(saved))
            seed_globals(derive(self.seed, "stream", epoch), gpu=False)
            samples = iter(self.stream)
            read = self._read(samples, step)
            if not read.samples and saved is None:
                raise InputError(f"the training stream gives no batch in epoch {epoch}")
            saved = None
            while read.samples:
                step += 1
                following = self._read(samples, step)
                ends_epoch = not following.samples
                if read.state is not None:
                    position = Position(step, epoch, read.state)
                elif ends_epoch and not saves_its_state(self.stream):
                    position = Position(step, epoch + 1)
                yield step - 1, read.samples, ends_epoch, vars(position)
                read = following

    def _read(self, stream: Iterator[Any], step: int) -> _Read:
        samples = _take(stream, self.batch_size, self.seed, "sample", step)
        if len(samples) < self.batch_size:
            return _Read([] if self.drop_last else samples, None)
        state = self.stream.state_dict() if saves_its_state(self.stream) else None
        return _Read(samples, copy.deepcopy(state))


def validation_batches(
    stream: Any, collate: Collate, config: TrainConfig, context: Context
) -> Iterator[Batch]:
    """This rank's share. Over all ranks each sample comes once, with the same seed every time."""
    size = validation_piece_size(config, context)
    seed_globals(derive("validation stream"), gpu=False)
    samples = iter(stream)
    for number in itertools.islice(itertools.count(), config.val_batches):
        batch = _take(samples, config.batch_size, "validation", number)
        if number == 0:
            _refuse_shards(_fingerprint(batch), context)
            if not batch:
                raise InputError("there are no validation samples")
        own = batch[context.rank :: context.world_size]
        for start in range(0, len(own), size):
            piece = own[start : start + size]
            data = collate(piece)
            seed_globals(derive("validation step", number, start, context.rank))
            yield Batch(data, len(piece))
        if len(batch) < config.batch_size:
            return


def _take(stream: Iterator[Any], count: int, *place: object) -> list[Any]:
    samples = []
    for slot in range(count):
        seed_globals(derive(*place, slot), gpu=False)
        try:
            samples.append(next(stream))
        except StopIteration:
            break
    return samples


def _fingerprint(samples: list[Any]) -> int:
    """Of their tensors, arrays, images, numbers and texts."""
    checksum = 0
    for value in tree_leaves(samples):
        if isinstance(value, torch.Tensor):
            value = value.detach().flatten().cpu().contiguous().view(torch.uint8).numpy()
        if isinstance(value, str | bytes | int | float):
            checksum = zlib.crc32(repr(value).encode(), checksum)
        elif hasattr(value, "tobytes") and getattr(value, "dtype", None) != "object":
            checksum = zlib.crc32(value.tobytes(), checksum)
    return checksum


def _refuse_shards(fingerprint: int, context: Context) -> None:
    if len(set(context.gather(fingerprint))) > 1:
        raise InputError(
            "the IterableDataset gives each rank other samples. fit divides a stream among the "
            "ranks itself, so let it give all of them, in one order, on every rank"
        )
