"""The `detector` step."""

import shutil

import torch
from lightning import LightningModule
from torch import Tensor
from torch.nn import functional

from ml.engine import Context, InputError, fit
from ml.engine.base.file_names import SETTINGS, WEIGHTS
from ml.nn.saved import load_settings, save_settings
from ml.recipes.table.data.labelled_pages import (
    has_only_reviewed,
    keeps_its_detector,
    pages_in,
    samples_of,
)
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.detection.examples import Example, PageExamples
from ml.recipes.table.detection.network import Detector
from ml.recipes.table.detection.settings import DETECTOR, GENTLY, DetectorSettings
from ml.recipes.table.metrics.boxes import match
from ml.recipes.table.start import adopt, starting_part
from ml.tables.networks import READY
from ml.tables.regions.detector import boxes_in

_OVERLAPS = (0.6, 0.7, 0.8, 0.9)


class Detecting(LightningModule):
    def __init__(self, config: DetectorSettings) -> None:
        super().__init__()
        self.model = Detector(config)

    def training_step(self, examples: list[Example]) -> Tensor:
        losses: list[Tensor] = []
        for shape in sorted({example["ink"].shape for example in examples}):
            alike = [example for example in examples if example["ink"].shape == shape]
            logits = self.model(torch.stack([example["ink"] for example in alike]))
            losses += map(_loss, logits, alike)
        return torch.stack(losses).mean()

    def validation_step(self, examples: list[Example]) -> None:
        for example in examples:
            [logits] = self.model(example["ink"][None])
            found = boxes_in(logits.sigmoid().cpu().numpy())
            scores = [match(found, example["boxes"], least).f1 for least in _OVERLAPS]
            mean = sum(scores) / len(scores)
            self.log_dict({"val_f1": scores[0], "val_strict_f1": mean}, batch_size=1)


def train_detector(config: DetectorSettings, context: Context) -> dict[str, float]:
    start = starting_part(DETECTOR, context)
    if has_only_reviewed(context.inputs):  # which are too few to train one anew
        start = start or READY / DETECTOR
        if config.train.epochs is None:
            config = config.model_copy(update={"train": config.train.model_copy(update=GENTLY)})
    if start and keeps_its_detector(config, context.inputs):
        if context.rank == 0:
            for name in (SETTINGS, WEIGHTS):
                shutil.copyfile(start / name, context.output / name)
        return {"steps": 0}
    if start:
        config = adopt(config, load_settings(start, DetectorSettings), ["width", "side"], context)
    save_settings(config, context)
    train, val = _pages(context, "train"), _pages(context, "val")
    if not len(train):
        raise InputError("no page is left to train on; `trainwright check` says why")
    return fit(
        Detecting(config),
        PageExamples(train, config.side, varied=True),
        PageExamples(val, config.side, varied=False) if len(val) else None,
        config.train,
        context,
        collate=list,
        monitor="val_strict_f1",
        better="higher",
        start_from=start and start / WEIGHTS,
    )


def _pages(context: Context, split: str) -> Samples:
    pages = Samples(context.output, ())
    if folder := context.inputs.get("page_set"):
        pages += Samples(folder, read_shard_index(folder, split))
    return pages + samples_of(pages_in(context, split), context)


def _loss(logits: Tensor, example: Example) -> Tensor:
    """The second term makes a small table count as much as a large one."""
    cores, chances = example["cores"], logits.sigmoid()
    by_place = functional.binary_cross_entropy_with_logits(logits, cores, example["weights"])
    dice = (2 * (chances * cores).sum() + 100) / (chances.sum() + cores.sum() + 100)
    return by_place + (1 - dice) / 2
