"""A saved ranking model, and the `model` step that writes it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ml.datasets.rows import as_records
from ml.engine import Context, InputError
from ml.nn.saved import copy_network, load_network, load_settings
from ml.nn.starting import starting_model
from ml.reading.columns import Columns as Arrays
from ml.reading.columns import Faults, from_records, from_values
from ml.recipes.ranking.features import Features
from ml.recipes.ranking.masknet import MaskNet
from ml.recipes.ranking.rows import Rows
from ml.recipes.ranking.settings import FEATURES, ScoreSettings, TrainSettings
from ml.recipes.ranking.unseen import note_training

_SCORE = "score.json"
_AT_ONCE = 1024  # rows, whose values then stay in the cache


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

    def predict(self, rows: Any) -> list[dict[str, float]]:
        """For each row, `<label>_probability` for each label, and their weighted sum as `score`."""
        if hasattr(rows, "columns"):
            as_records(rows[:1], self.columns)
            arrays = {name: from_values(rows[name]) for name in self.columns if len(rows)}
        else:
            arrays = from_records(as_records(rows, self.columns), self.columns)
        if not any(map(len, arrays.values())):
            return []
        faults: Faults = {}
        results = self._predict_columns(arrays, faults)
        if faults:
            raise InputError(faults[min(faults)])
        values = np.column_stack(list(results.values())).tolist()
        return [dict(zip(results, row, strict=True)) for row in values]

    @torch.inference_mode()
    def _predict_columns(self, arrays: Arrays, faults: Faults) -> dict[str, np.ndarray]:
        inputs = (torch.from_numpy(own) for own in self._features.encode(arrays, faults))
        pieces = zip(*(own.split(_AT_ONCE) for own in inputs), strict=True)
        logits = torch.cat([self._network(dense.contiguous(), ids) for dense, ids in pieces])
        chances = (logits + self._network.calibration).double().sigmoid()
        names = [*(f"{label}_probability" for label in self.labels), "score"]
        return dict(
            zip(names, [*chances.T.numpy(), (chances @ self._weights).numpy()], strict=True)
        )


def assemble_model(config: ScoreSettings, context: Context) -> dict[str, float]:
    vocab = context.inputs["vocab"]
    columns = Features.load(vocab).columns
    weights = {label: config.weights.get(label, 1.0) for label in columns.labels}
    (context.output / _SCORE).write_text(json.dumps(weights))
    note_training(Rows(context.inputs["dataset"]), columns, starting_model(context), context.output)
    return copy_network(context.inputs["train"], context, vocab / FEATURES)
