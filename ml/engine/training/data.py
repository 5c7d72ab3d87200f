"""What `fit` is given as data (data sets, streams or `DataLoader`s), as batches for this rank."""

import math
from collections.abc import Iterator, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, IterableDataset, Subset

from ml.engine.base.errors import InputError
from ml.engine.recipe.context import Context
from ml.engine.training import streams
from ml.engine.training.batches import (
    Batch,
    BatchOrder,
    Collate,
    Division,
    SamplerOrder,
    derive,
    draw_order,
    make_loader,
    seed_globals,
    validation_pieces,
)
from ml.engine.training.checkpoints import TrainingState
from ml.engine.training.config import TrainConfig, total_steps
from ml.engine.training.refusals import refuse_data


@dataclass
class Samples:
    data: Any
    collate: Collate
    loader: DataLoader[Any] | None = None
    """The user's own, if they gave one."""

    @classmethod
    def of(cls, given: Any, collate: Collate, name: str) -> "Samples":
        refuse_data(given, name)
        if isinstance(given, DataLoader):
            return cls(given.dataset, given.collate_fn, given)
        return cls(given, collate)

    @property
    def is_stream(self) -> bool:
        if not isinstance(self.data, IterableDataset):
            return False
        has_index = type(self.data).__getitem__ is not IterableDataset.__getitem__
        return self.loader is not None or not (has_index and isinstance(self.data, Sized))

    @property
    def count(self) -> int | None:
        counted = self.data if self.loader is None or self.is_stream else self.loader.sampler
        return len(counted) if isinstance(counted, Sized) else None

    def as_loader(self, config: TrainConfig) -> DataLoader[Any]:
        """For code that looks at `trainer.train_dataloader`. The engine does not read it."""
        if self.loader is not None:
            return self.loader
        return DataLoader(self.data, config.batch_size, collate_fn=self.collate)


class IndexedFeed:
    def __init__(
        self,
        samples: Samples,
        config: TrainConfig,
        context: Context,
        sizes: Sequence[float] | np.ndarray | None,
    ) -> None:
        self.samples = samples
        self._context = context
        count = _used_in_an_epoch(samples, config)
        assert count is not None
        if samples.loader is None:
            self.steps = total_steps(config, count)
            shuffle = getattr(samples.data, "_epoch_order", None)
            self._order = BatchOrder(count, config, self.steps, context, sizes, shuffle)
        else:
            self.steps = _steps_of_whole_epochs(config, count)
            self._order = SamplerOrder(samples.loader.sampler, count, config, self.steps, context)
        self.epochs: int | None = self._order.epoch_of(self.steps - 1) + 1

    def steps_in(self, epoch: int) -> float:
        return self._order.first_step(epoch + 1) - self._order.first_step(epoch)

    def resume(self, state: TrainingState) -> None:
        self._order.start = state.step

    def batches(self) -> Iterator[Batch]:
        """One loader serves the whole run, so that its processes outlive each epoch."""
        order = self._order
        loader = make_loader(self.samples.data, order, self.samples.collate, self._context)
        for data, batch in zip(loader, self._described(), strict=True):
            batch.data = data
            yield batch

    def _described(self) -> Iterator[Batch]:
        order = self._order
        for step in range(order.start, order.steps):
            ends_epoch = order.epoch_of(step + 1) > order.epoch_of(step)
            size = order.size(step)
            shares = order.division.shares(size)
            for share in shares:
                is_last = ends_epoch and share is shares[-1]
                yield Batch(None, share.samples, share.weight, size, is_last)


class StreamFeed:
    def __init__(self, samples: Samples, config: TrainConfig, context: Context) -> None:
        self.samples = samples
        self._context = context
        count = _used_in_an_epoch(samples, config)
        if count is not None:
            self.steps = _steps_of_whole_epochs(config, count)
            self._per_epoch: float = math.ceil(count / config.batch_size)
            self.epochs: int | None = math.ceil(self.steps / self._per_epoch)
        elif config.max_steps is not None:
            self.steps = config.max_steps
            self._per_epoch = math.inf
            self.epochs = math.ceil(config.epochs) if config.epochs else None
        else:
            raise InputError(
                "an IterableDataset without a length needs train.max_steps, as the schedule and "
                "the validations follow from the length of the run"
            )
        self._stream = streams.TrainingStream(
            samples.data,
            samples.collate,
            samples.loader is not None and samples.loader.drop_last,
            config.batch_size,
            self.steps,
            Division(config, context),
            context.seed,
        )
        if not streams.saves_its_state(samples.data):
            context.warn(
                f"the stream {type(samples.data).__name__} has no state_dict and load_state_dict. "
                "A resume reads its epoch again and skips what was used, which is exact only if "
                "the same samples come again"
            )

    def steps_in(self, epoch: int) -> float:
        return self._per_epoch

    def resume(self, state: TrainingState) -> None:
        self._stream.start = state.step
        self._stream.position = state.position

    def batches(self) -> Iterator[Batch]:
        return self._stream.batches(self._context)


Feed = IndexedFeed | StreamFeed


def training_feed(
    samples: Samples,
    config: TrainConfig,
    context: Context,
    sizes: Sequence[float] | np.ndarray | None,
) -> Feed:
    loader = samples.loader
    if sizes is not None and (loader is not None or samples.is_stream):
        raise InputError("fit takes sizes= only with a data set that has a length and an index")
    if loader is not None and loader.batch_size != config.batch_size:
        context.warn(
            f"the DataLoader's batch_size of {loader.batch_size} gives way to train.batch_size, "
            f"which is {config.batch_size}"
        )
    if samples.is_stream:
        return StreamFeed(samples, config, context)
    return IndexedFeed(samples, config, context, sizes)


class ValidationFeed:
    """Over all ranks each sample comes once. Each batch leaves the global generators seeded."""

    def __init__(self, samples: Samples, config: TrainConfig, context: Context) -> None:
        if samples.count == 0:
            raise InputError("there are no validation samples")
        self.samples = samples
        self._config = config
        self._context = context
        self._data = samples.data
        self.length = math.inf
        if not samples.is_stream:
            if samples.loader is not None:
                self._data = Subset(samples.data, draw_order(samples.loader.sampler, 0, 0))
            self._pieces = validation_pieces(len(self._data), config, context)
            self.length = len(self._pieces)

    def batches(self) -> Iterator[Batch]:
        collate = self.samples.collate
        if self.samples.is_stream:
            yield from streams.validation_batches(self._data, collate, self._config, self._context)
            return
        loader = make_loader(self._data, self._pieces, collate, self._context)
        for piece, data in zip(self._pieces, loader, strict=True):
            seed_globals(derive("validation step", piece[0]))
            yield Batch(data, len(piece))


def _used_in_an_epoch(samples: Samples, config: TrainConfig) -> int | None:
    count = samples.count
    if count == 0:
        raise InputError("there are no training samples")
    if count is None or samples.loader is None or not samples.loader.drop_last:
        return count
    if count < config.batch_size:
        raise InputError(
            f"drop_last leaves no batch of {config.batch_size} from {count} training samples"
        )
    return count - count % config.batch_size


def _steps_of_whole_epochs(config: TrainConfig, count: int) -> int:
    return total_steps(config, math.ceil(count / config.batch_size) * config.batch_size)
