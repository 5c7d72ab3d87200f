"""A saved ranking model, and the `model` step that writes it."""

import json
from pathlib import Path
from typing import Any

import torch

from ml.datasets.rows import as_records, refusing_bad_records
from ml.datasets.stored import note_training
from ml.engine import Context
from ml.nn.saved import copy_network, load_network, load_settings
from ml.recipes.ranking.features import FEATURES, Features
from ml.recipes.ranking.masknet import MaskNet
from ml.recipes.ranking.settings import ScoreSettings, TrainSettings

_SCORE = "score.json"
_AT_ONCE = 4096


class Ranker:
    def __init__(self, folder: Path) -> None:
        settings = load_settings(folder, TrainSettings)
        features = Features.load(folder)
        self._features = features
        self._network = load_network(folder, MaskNet(settings, features))
        self.columns, self.labels = features.columns.features, features.columns.labels
        self._served_columns = self.columns
        self._numbers = features.columns.numbers
        self._served_vectors = features.columns.vectors
        weights = json.loads((folder / _SCORE).read_bytes())
        self._weights = torch.tensor([weights[label] for label in self.labels], dtype=torch.float64)

    @torch.no_grad()
    def predict(self, rows: Any) -> list[dict[str, float]]:
        """For each row, `<label>_probability` for each label, and their weighted sum as `score`."""
        records = as_records(rows, self.columns)
        results = []
        names = [*(f"{label}_probability" for label in self.labels), "score"]
        for start in range(0, len(records), _AT_ONCE):
            with refusing_bad_records():
                inputs = self._features.encode(records[start : start + _AT_ONCE])
            logits = self._network(*map(torch.from_numpy, inputs)) + self._network.calibration
            chances = logits.double().sigmoid()
            values = torch.column_stack([chances, chances @ self._weights]).tolist()
            results += [dict(zip(names, row, strict=True)) for row in values]
        return results


def assemble_model(config: ScoreSettings, context: Context) -> dict[str, float]:
    vocab = context.inputs["vocab"]
    labels = Features.load(vocab).columns.labels
    weights = {label: config.weights.get(label, 1.0) for label in labels}
    (context.output / _SCORE).write_text(json.dumps(weights))
    note_training(context, context.inputs["dataset"])
    return copy_network(context.inputs["train"], context, vocab / FEATURES)
