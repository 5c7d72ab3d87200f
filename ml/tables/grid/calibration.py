"""Turns the networks' own certainties into the chance that a cell is right.

That is the chance that its place is right, times the chance that its text then is. Each is a
logistic curve, fitted on the validation tables.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit, log_expit, logit

CALIBRATION = "calibration.json"
_FIGURE = re.compile(r"[\W_]*\d[\d\W_]*")
_PULL = 3.0
"""Towards leaving a certainty as it is, so that a handful of tables cannot bend the curve."""
_EDGE = 1e-5

Weights = tuple[float, float, float]
"""Of the certainty's logit, of the cell being a figure, and the constant."""
Outcome = tuple[float, str, bool]
"""A certainty, the cell's text, and whether it was right."""


@dataclass(frozen=True)
class Calibration:
    place: Weights
    text: Weights

    @classmethod
    def fit(cls, places: Sequence[Outcome], texts: Sequence[Outcome]) -> Calibration:
        return cls(_fit(places), _fit(texts))

    @classmethod
    def load(cls, folder: Path) -> Calibration | None:
        """None until one has been fitted."""
        file = folder / CALIBRATION
        return cls(**json.loads(file.read_bytes())) if file.exists() else None

    def save(self, folder: Path) -> None:
        (folder / CALIBRATION).write_text(json.dumps(asdict(self)), "utf-8")

    def of_places(self, certainties: Sequence[float], texts: Sequence[str]) -> list[float]:
        return list(expit(_evidence(certainties, texts) @ self.place).tolist())

    def of_texts(self, certainties: Sequence[float], texts: Sequence[str]) -> list[float]:
        return list(expit(_evidence(certainties, texts) @ self.text).tolist())


def _evidence(certainties: Sequence[float], texts: Sequence[str]) -> np.ndarray:
    logits = logit(np.clip(certainties, _EDGE, 1 - _EDGE))
    is_figure = [_FIGURE.fullmatch(text) is not None for text in texts]
    return np.column_stack([logits, is_figure, np.ones(len(texts))])


def _fit(outcomes: Sequence[Outcome]) -> Weights:
    from scipy.optimize import minimize  # slow to import, and needless for predicting

    certainties = [certainty for certainty, _, _ in outcomes]
    evidence = _evidence(certainties, [text for _, text, _ in outcomes])
    signs = np.array([1.0 if was_right else -1.0 for _, _, was_right in outcomes])
    unchanged = np.array([1.0, 0.0, 0.0])

    def loss(weights: np.ndarray) -> float:
        pull = _PULL * np.square(weights - unchanged).sum()
        return float(pull - log_expit(signs * (evidence @ weights)).sum())

    # A slope of 0 or less would lose the order of the cells, or reverse it.
    found = minimize(loss, unchanged, bounds=[(0.1, None), (None, None), (None, None)])
    slope, figure, constant = found.x.round(4).tolist()
    return slope, figure, constant
