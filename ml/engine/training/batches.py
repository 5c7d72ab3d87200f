"""Which samples go where, as a pure function of the seed and the step.

A step's global batch is the same on any number of devices, and so is each sample's augmentation
seed. A run can therefore start at any step, on any devices, and neither skip nor repeat data.
"""

import math
import random
import signal
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch
from torch.multiprocessing.reductions import reduce_tensor
from torch.utils.data import DataLoader, Dataset

from ml.engine.recipe.context import Context
from ml.engine.training.config import TrainConfig

Collate = Callable[[list[Any]], Any]
Piece = list[tuple[int, int]]
"""One device's micro-batch: each sample's index and augmentation seed."""

_SORTED_TOGETHER = 32  # steps
_COPIED_BYTES = 1_000_000


def derive(*place: object) -> int:
    return zlib.crc32(repr(place).encode())


def seed_globals(seed: int, gpu: bool = True) -> None:
    random.seed(seed)
    np.random.seed(seed)
    # `torch.manual_seed` visits every kind of device, which costs too much for each sample.
    torch.default_generator.manual_seed(seed)
    if gpu and torch.cuda.is_available():
        torch.cuda.manual_seed(seed)


@dataclass(frozen=True)
class Share:
    """This rank's part of a global batch, in one micro-batch."""

    slots: list[int]
    samples: int
    """A rank with nothing to do still takes part: it repeats slot 0, and counts no samples."""
    weight: float
    """Makes the mean over uneven micro-batches equal the mean over the global batch."""


@dataclass
class Batch:
    """A micro-batch, with what the engine must know of it."""

    data: Any
    samples: int
    weight: float = 1.0
    global_samples: int = 0
    ends_epoch: bool = False
    position: Any = None
    """Of a stream: where to read on from, after a checkpoint at this batch's step."""


class Division:
    """Divides global batches among the ranks and their micro-batches."""

    def __init__(self, config: TrainConfig, context: Context) -> None:
        limit = config.micro_batch_size or config.batch_size
        self.accumulation = math.ceil(config.batch_size / (limit * context.world_size))
        self._rank = context.rank
        self._world_size = context.world_size
        self._by_size: dict[int, list[Share]] = {}

    def shares(self, size: int) -> list[Share]:
        """One for each micro-batch of a step that has `size` samples."""
        if size not in self._by_size:
            parts = np.array_split(range(size), self.accumulation * self._world_size)
            self._by_size[size] = [
                Share(own.tolist() or [0], len(own), len(own) * len(parts) / size)
                for own in parts[self._rank :: self._world_size]
            ]
        return self._by_size[size]


class BatchOrder:
    """Every batch is full, so one may reach into the next epoch. It counts for the earlier one."""

    def __init__(
        self,
        samples: int,
        config: TrainConfig,
        steps: int,
        context: Context,
        sizes: Sequence[float] | np.ndarray | None = None,
        shuffle: Callable[[np.random.Generator], np.ndarray] | None = None,
    ) -> None:
        """`shuffle` orders an epoch, for samples that are best read with their neighbours."""
        self._own_shuffle = shuffle
        self.steps = steps
        self.start = 0
        self.batch_size = config.batch_size
        self.division = Division(config, context)
        self._samples = samples
        self._seed = context.seed
        self._sizes = None if sizes is None else np.asarray(sizes)
        self._epoch = lru_cache(2)(self._shuffle)
        self._block = lru_cache(1)(self._group)

    def __len__(self) -> int:
        return (self.steps - self.start) * self.division.accumulation

    def __iter__(self) -> Iterator[Piece]:
        for step in range(self.start, self.steps):
            batch = self.global_batch(step).tolist()
            for share in self.division.shares(len(batch)):
                yield [(batch[n], derive(self._seed, "sample", step, n)) for n in share.slots]

    def global_batch(self, step: int) -> np.ndarray:
        block, offset = divmod(step, _SORTED_TOGETHER)
        return self._block(block)[offset]

    def size(self, step: int) -> int:
        return self.batch_size

    def epoch_of(self, step: int) -> int:
        return step * self.batch_size // max(self._samples, self.batch_size)

    def first_step(self, epoch: int) -> int:
        return math.ceil(epoch * max(self._samples, self.batch_size) / self.batch_size)

    def _shuffle(self, epoch: int) -> np.ndarray:
        rng = np.random.default_rng([self._seed, 0, epoch])
        return self._own_shuffle(rng) if self._own_shuffle else rng.permutation(self._samples)

    def _group(self, block: int) -> np.ndarray:
        """(steps, batch size). With sizes, samples of a like size share a batch: less padding."""
        first = block * _SORTED_TOGETHER
        last = min(first + _SORTED_TOGETHER, self.steps)
        stream = np.arange(first * self.batch_size, last * self.batch_size)
        epochs, places = np.divmod(stream, self._samples)
        chosen = np.concatenate([self._epoch(e)[places[epochs == e]] for e in np.unique(epochs)])
        if self._sizes is None:
            return chosen.reshape(-1, self.batch_size)
        batches = chosen[self._sizes[chosen].argsort(kind="stable")].reshape(-1, self.batch_size)
        return np.random.default_rng([self._seed, 1, block]).permutation(batches)


class SamplerOrder(BatchOrder):
    """As a `DataLoader` does it: its sampler orders each epoch, whose last batch may be short."""

    def __init__(
        self, sampler: Any, samples: int, config: TrainConfig, steps: int, context: Context
    ) -> None:
        super().__init__(samples, config, steps, context)
        self._sampler = sampler
        self._per_epoch = math.ceil(samples / config.batch_size)

    def global_batch(self, step: int) -> np.ndarray:
        first = step % self._per_epoch * self.batch_size
        return self._epoch(self.epoch_of(step))[first : first + self.size(step)]

    def size(self, step: int) -> int:
        return min(self.batch_size, self._samples - step % self._per_epoch * self.batch_size)

    def epoch_of(self, step: int) -> int:
        return step // self._per_epoch

    def first_step(self, epoch: int) -> int:
        return epoch * self._per_epoch

    def _shuffle(self, epoch: int) -> np.ndarray:
        return np.asarray(draw_order(self._sampler, epoch, derive(self._seed, "sampler", epoch)))


def draw_order(sampler: Any, epoch: int, seed: int) -> list[int]:
    """The same on every rank, and whichever epochs were drawn before."""
    seed_globals(seed, gpu=False)
    if isinstance(getattr(sampler, "generator", None), torch.Generator):
        sampler.generator.manual_seed(seed)
    if hasattr(sampler, "set_epoch"):
        sampler.set_epoch(epoch)
    return list(sampler)


def validation_pieces(samples: int, config: TrainConfig, context: Context) -> list[Piece]:
    """This rank's share. Over all ranks each sample comes once, with the same seed every time."""
    wanted = min(samples, config.val_batches * config.batch_size if config.val_batches else samples)
    chosen = [place * samples // wanted for place in context.share(wanted)]
    size = validation_piece_size(config, context)
    seeded = [(index, derive("validation", index)) for index in chosen]
    return [seeded[start : start + size] for start in range(0, len(seeded), size)]


def validation_piece_size(config: TrainConfig, context: Context) -> int:
    size = math.ceil(config.batch_size / context.world_size)
    return min(size, config.micro_batch_size or size)


def make_loader(data: Any, pieces: Any, collate: Collate, context: Context) -> DataLoader[Any]:
    return load_batches(_Batches(data, collate), pieces, context.runtime.workers, context)


def load_batches(batches: Any, pieces: Any, workers: int, context: Context) -> DataLoader[Any]:
    runtime = context.runtime
    workers = 0 if runtime.debug else workers
    return DataLoader(
        batches,
        batch_size=None,
        sampler=pieces,
        collate_fn=_as_it_is,
        num_workers=workers,
        prefetch_factor=runtime.prefetch if workers else None,
        pin_memory=runtime.pin_memory and context.device.type == "cuda",
        worker_init_fn=_start_loader,
    )


@dataclass
class _Batches(Dataset[Any]):
    data: Any
    collate: Collate

    def __getitem__(self, piece: Piece) -> Any:
        if hasattr(self.data, "__getitems__"):
            seed_globals(piece[0][1], gpu=False)
            return self.collate(self.data.__getitems__([index for index, _ in piece]))
        samples = []
        for index, seed in piece:
            seed_globals(seed, gpu=False)
            samples.append(self.data[index])
        return self.collate(samples)


def _as_it_is(batch: Any) -> Any:
    return batch


def _start_loader(_: int) -> None:
    # A signal to the whole process group must not end a loader before the checkpoint is saved.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    ForkingPickler.register(torch.Tensor, _send_tensor)


def _send_tensor(tensor: torch.Tensor) -> Any:
    """Sharing a tensor's memory takes a handshake with the busy loader; a small one is copied."""
    with suppress(TypeError, RuntimeError):  # NumPy does not have every kind of tensor
        if tensor.nbytes <= _COPIED_BYTES:
            return torch.from_numpy, (tensor.numpy(),)
    return reduce_tensor(tensor)
