"""The `finetune` step."""

import json
from pathlib import Path

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor
from torch.nn.functional import cross_entropy

from ml.datasets.stored import read_rows
from ml.engine import Context, fit
from ml.engine.base.file_names import STEP_RECORD
from ml.nn.saved import load_settings, save_settings
from ml.nn.starting import by_name, starting_model, take_weights
from ml.reading.values import as_name
from ml.recipes.text.model import Classifier
from ml.recipes.text.pretrained import load_encoder
from ml.recipes.text.settings import Columns, FinetuneSettings
from ml.recipes.text.vocabulary import Vocabulary

Example = tuple[np.ndarray, int]


class Classifying(LightningModule):
    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model

    def training_step(self, examples: list[Example]) -> Tensor:
        return cross_entropy(*self._guess(examples))

    def validation_step(self, examples: list[Example]) -> Tensor:
        logits, labels = self._guess(examples)
        self.log("val_accuracy", (logits.argmax(dim=1) == labels).float().mean())
        return cross_entropy(logits, labels)

    def _guess(self, examples: list[Example]) -> tuple[Tensor, Tensor]:
        texts, labels = zip(*examples, strict=True)
        return self.model(texts).float(), torch.tensor(labels, device=self.device)


def _go_on_from(start: Path, model: Classifier, classes: list[str], context: Context) -> None:
    inputs = json.loads((start / STEP_RECORD).read_bytes())["identity"]["inputs"]
    if inputs.get("pretrained") != context.inputs["pretrained"].name:
        context.warn("starting afresh, as the starting model has another encoder")
        return
    rows = by_name(Vocabulary(start).classes, classes)
    take_weights(model, start, {"head.weight": rows, "head.bias": rows}, context)


def finetune(config: FinetuneSettings, context: Context) -> dict[str, float]:
    dataset = context.inputs["dataset"]
    vocabulary = Vocabulary(context.inputs["vocab"])
    label = load_settings(dataset, Columns).label
    ids = {c: n for n, c in enumerate(vocabulary.classes)}

    def examples(split: str) -> list[Example]:
        records = list(read_rows(dataset, split))
        pairs = zip(vocabulary.encode(records), records, strict=True)
        return [(np.array(text.ids), ids[as_name(record[label], label)]) for text, record in pairs]

    model = Classifier(load_encoder(context.inputs["pretrained"]), config, len(ids))
    if start := starting_model(context):
        _go_on_from(start, model, vocabulary.classes, context)
    train = examples("train")
    save_settings(config, context)
    return fit(
        Classifying(model),
        train,
        examples("val"),
        config.train,
        context,
        collate=list,
        sizes=[len(text) for text, _ in train],
    )
