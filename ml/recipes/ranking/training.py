"""The `train` step."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from lightning import LightningModule
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from ml.datasets.digests import Seen
from ml.engine import Context, InputError, TrainConfig, fit
from ml.nn.saved import save_settings
from ml.nn.starting import by_name, starting_model, take_weights
from ml.reading.columns import columns_of
from ml.recipes.ranking.features import UNKNOWN, Features
from ml.recipes.ranking.masknet import MaskNet
from ml.recipes.ranking.prepared import read_labels
from ml.recipes.ranking.rows import SPLITS, TRAIN, VAL, Rows
from ml.recipes.ranking.settings import Task, TrainSettings
from ml.recipes.ranking.shards import Shards, write_shards

_PASSES = 1.5  # over the rows that a short run keeps: with more, it learns them by heart
Batch = list[Tensor]
"""Dense features, category ids, labels, and each label's weight."""


class Ranking(LightningModule):
    def __init__(
        self, config: TrainSettings, features: Features, start: Path | None, context: Context
    ) -> None:
        super().__init__()
        self.model = MaskNet(config, features)
        self.is_warm = start is not None and _go_on_from(start, self.model, features, context)
        self._labels = features.columns.labels
        for place, name in enumerate(self._labels):
            task = config.tasks.get(name, Task())
            before = features.columns.sampled.get(name, 1)
            ratio = before * task.keep_negatives / (task.keep_positives * task.positive_weight)
            self.model.calibration[place] = np.log(ratio)

    def training_step(self, batch: Batch) -> Tensor:
        return self._loss(self.model(*batch[:2]), batch, "loss")

    def validation_step(self, batch: Batch) -> Tensor:
        return self._loss(self.model(*batch[:2]) + self.model.calibration, batch, "val_loss")

    def _loss(self, logits: Tensor, batch: Batch, name: str) -> Tensor:
        losses = cross_entropy(logits.float(), batch[2], batch[3], reduction="none").mean(dim=0)
        self.log_dict({f"{name}/{label}": v for label, v in zip(self._labels, losses, strict=True)})
        return losses.mean()


def train_ranker(config: TrainSettings, context: Context) -> dict[str, float]:
    features = Features.load(context.inputs["vocab"])
    rows = Rows(context.inputs["dataset"])
    start, train = starting_model(context), config.train
    module = Ranking(config, features, start, context)
    tasks = [config.tasks.get(name, Task()) for name in features.columns.labels]
    masks = {split: rows.splits == split for split in (TRAIN, VAL)}
    if start and module.is_warm:
        train = _slower(train, config.warm_lr_ratio)
        _favour_new_rows(masks[TRAIN], rows, start, train, context)
    shards = {}
    for split, mask in masks.items():
        write = partial(_write_split, rows, split, mask, features, tasks, context)
        shards[split] = Shards(context.scratch(SPLITS[split], write))
    save_settings(config, context)
    return fit(module, shards[TRAIN], shards[VAL], train, context, collate=list)


def _slower(train: TrainConfig, ratio: float) -> TrainConfig:
    groups = train.lr_groups and {part: rate * ratio for part, rate in train.lr_groups.items()}
    return train.model_copy(update={"lr": train.lr * ratio, "lr_groups": groups})


def _favour_new_rows(
    mask: np.ndarray, rows: Rows, start: Path, train: TrainConfig, context: Context
) -> None:
    """A short run would spend itself on what its start has learnt, and miss much of what is new.

    So some of the known rows leave the mask. At least as many stay as there are new ones.
    """
    room = (train.max_steps or np.inf) * train.batch_size / min(train.epochs or _PASSES, _PASSES)
    if room >= (total := np.count_nonzero(mask)):
        return
    known = (mask & Seen(start).has(rows.lasting_ids())).nonzero()[0]
    new = total - len(known)
    kept = max(int(room) - new, new)
    if new and kept < len(known):
        mask[np.random.default_rng(context.seed).permutation(known)[kept:]] = False
        context.log(f"a short run: all {new:,} new rows, and {kept:,} of {len(known):,} known ones")


def _write_split(
    rows: Rows,
    split: int,
    mask: np.ndarray,
    features: Features,
    tasks: list[Task],
    context: Context,
    folder: Path,
) -> None:
    columns = features.columns
    rng = np.random.default_rng([context.seed, split])
    tables = rows.tables(mask, columns.labels)
    labels = np.concatenate([read_labels(columns_of(table), columns, {}) for _, table in tables])
    if split == TRAIN:
        weights = _down_sampled(labels, tasks, rng)
    else:
        weights = np.where(labels, 1, [1 / columns.sampled.get(name, 1) for name in columns.labels])
        weights = (weights / weights.mean(axis=0)).astype("f4")
    is_used = weights.any(axis=1)
    if not is_used.any():
        raise InputError("`tasks` keeps none of the training rows")
    mask[mask.copy()] = is_used
    labels, weights = labels[is_used], weights[is_used]

    def parts() -> Iterator[dict[str, np.ndarray]]:
        done = 0
        for _, table in rows.tables(mask, columns.features):
            dense, ids = features.encode(columns_of(table), {})
            own, done = slice(done, done + len(table)), done + len(table)
            yield {
                "dense": dense,
                "ids": ids.astype("i4"),
                "labels": labels[own].astype("f4"),
                "weights": weights[own],
            }

    write_shards(folder, context.progress(parts(), f"shuffling {SPLITS[split]}"), len(labels), rng)


def _down_sampled(labels: np.ndarray, tasks: list[Task], rng: np.random.Generator) -> np.ndarray:
    """A row that one task drops has the weight 0 there, and still serves the others."""
    draws, weights = rng.random(len(labels), "f4"), np.empty(labels.shape, "f4")
    for own, task, weight in zip(labels.T, tasks, weights.T, strict=True):
        weight[:] = np.where(own, draws < task.keep_positives, draws < task.keep_negatives)
    weights *= weights.any(axis=1).sum() / np.count_nonzero(weights, axis=0).clip(1)
    for own, task, weight in zip(labels.T, tasks, weights.T, strict=True):
        weight[own] *= task.positive_weight
    return weights


def _go_on_from(start: Path, network: MaskNet, features: Features, context: Context) -> bool:
    """A new category starts as the unseen one, which is what the old model took it for."""
    old = Features.load(start).categories
    rows = {
        f"inputs.categories.{place}.0.weight": by_name(
            [None, *old[name]], [None, *features.categories[name]], [UNKNOWN]
        )
        for place, name in enumerate(features.columns.categorical)
    }
    return take_weights(network, start, rows, context)
