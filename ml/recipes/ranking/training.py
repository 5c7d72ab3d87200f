"""The `train` step."""

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from ml.datasets.stored import read_rows
from ml.engine import Context, InputError, fit
from ml.nn.saved import save_settings
from ml.recipes.ranking.features import Features, read_labels
from ml.recipes.ranking.masknet import MaskNet
from ml.recipes.ranking.settings import Task, TrainSettings

Batch = list[Tensor]
"""Dense features, category ids, labels, and each label's weight."""


class Ranking(LightningModule):
    def __init__(self, config: TrainSettings, features: Features) -> None:
        super().__init__()
        self.model = MaskNet(config, features)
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


class Rows:
    def __init__(self, *arrays: np.ndarray) -> None:
        self._arrays = arrays

    def __len__(self) -> int:
        return len(self._arrays[0])

    def __getitems__(self, indices: list[int]) -> Batch:
        return [torch.from_numpy(array[indices]) for array in self._arrays]


def train_ranker(config: TrainSettings, context: Context) -> dict[str, float]:
    dataset = context.inputs["dataset"]
    features = Features.load(context.inputs["vocab"])
    columns = features.columns

    def arrays(split: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        labels = np.array([read_labels(row, columns) for row in read_rows(dataset, split)], "f4")
        return *features.encode(read_rows(dataset, split)), labels

    try:
        train, val = arrays("train"), arrays("val")
    except MemoryError:
        raise InputError(
            "the training rows do not fit in memory: use fewer rows, fewer features or "
            "`steps.vocab.ramps`, or more memory"
        ) from None
    tasks = [config.tasks.get(name, Task()) for name in columns.labels]
    weights = _down_sampled(train[2], tasks, context.seed)
    kept = weights.any(axis=1)
    restored = np.where(val[2], 1, [1 / columns.sampled.get(name, 1) for name in columns.labels])
    save_settings(config, context)
    return fit(
        Ranking(config, features),
        Rows(*(array[kept] for array in (*train, weights))),
        Rows(*val, (restored / restored.mean(axis=0)).astype("f4")),
        config.train,
        context,
        collate=list,
    )


def _down_sampled(labels: np.ndarray, tasks: list[Task], seed: int) -> np.ndarray:
    """A row that one task drops has the weight 0 there, and still serves the others."""
    rates = np.where(labels, [t.keep_positives for t in tasks], [t.keep_negatives for t in tasks])
    kept = np.random.default_rng(seed).random((len(labels), 1)) < rates
    shares = kept.sum(axis=0).clip(1) / max(1, kept.any(axis=1).sum())
    return (kept / shares * np.where(labels, [t.positive_weight for t in tasks], 1)).astype("f4")
