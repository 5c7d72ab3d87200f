"""The `evaluate` step."""

from statistics import fmean

import numpy as np
from sklearn.metrics import log_loss, roc_auc_score

from ml.datasets.stored import note_testing, read_rows
from ml.engine import Config, Context, InputError
from ml.nn.saved import load_settings
from ml.recipes.ranking.features import read_labels
from ml.recipes.ranking.model import Ranker
from ml.recipes.ranking.settings import Columns


def evaluate_model(config: Config, context: Context) -> dict[str, float]:
    dataset = context.inputs["dataset"]
    model = Ranker(context.inputs["model"])
    columns = load_settings(dataset, Columns)
    records = list(read_rows(dataset, "test", without=context.excluded))
    if not records:
        return {}
    if set(model.labels) != set(columns.labels) or set(model.columns) - set(records[0]):
        raise InputError(
            "the champion has other labels, or needs columns that the data no longer has, so the "
            "gate cannot compare. Choose by hand, with `trainwright promote --version`"
        )
    note_testing(context, dataset)
    predicted = model.predict(records)
    tasks = {}
    labels = np.array([read_labels(record, columns) for record in records])
    for name, true in zip(columns.labels, labels.T, strict=True):
        if true.all() or not true.any():
            context.warn(f"'{name}' has the same value in every test row, and gets no score")
            continue
        chances = np.array([row[f"{name}_probability"] for row in predicted])
        tasks[name] = score_task(true, chances, columns.sampled.get(name, 1))
    means = {m: fmean(task[m] for task in tasks.values()) for m in ("rce", "auroc") if tasks}
    each = {f"{name}/{m}": value for name, task in tasks.items() for m, value in task.items()}
    return {**means, "rows": len(records), **each}


def score_task(true: np.ndarray, chances: np.ndarray, sampled: float) -> dict[str, float]:
    """Negatives that were down-sampled count for those that were dropped."""
    weights = np.where(true, 1, 1 / sampled)
    rate = np.average(true, weights=weights)
    entropy = log_loss(true, np.full(len(true), rate), sample_weight=weights)
    return {
        "rce": 100 * (1 - log_loss(true, chances, sample_weight=weights) / entropy),
        "auroc": roc_auc_score(true, chances),
        "true_rate": rate,
        "predicted_rate": np.average(chances, weights=weights),
    }
