"""The `evaluate` step."""

from statistics import fmean

import numpy as np
from scipy.special import entr
from scipy.stats import rankdata
from sklearn.metrics import log_loss, roc_auc_score

from ml.datasets.comparing import pseudo_values
from ml.datasets.stored import note_testing, read_rows
from ml.engine import Config, Context, InputError
from ml.nn.saved import load_settings
from ml.recipes.ranking.features import read_labels
from ml.recipes.ranking.model import Ranker
from ml.recipes.ranking.row_ids import seen_under_other_columns
from ml.recipes.ranking.settings import Columns


def evaluate_model(config: Config, context: Context) -> dict[str, float]:
    dataset = context.inputs["dataset"]
    model = Ranker(context.inputs["model"])
    columns = load_settings(dataset, Columns)
    seen = seen_under_other_columns(context.inputs["model"], dataset)
    note_testing(context, dataset, without=seen)
    records = list(read_rows(dataset, "test", without=context.excluded | seen))
    if not records:
        return {}
    if set(model.labels) != set(columns.labels):
        raise InputError(f"it predicts {', '.join(model.labels)}, not {', '.join(columns.labels)}")
    if lacking := sorted(set(model.columns) - set(records[0])):
        raise InputError(f"it needs the columns {', '.join(lacking)}, which the data no longer has")
    predicted = model.predict(records)
    tasks = {}
    by_row = []
    labels = np.array([read_labels(record, columns) for record in records])
    for name, true in zip(columns.labels, labels.T, strict=True):
        if true.all() or not true.any():
            context.warn(f"'{name}' has the same value in every test row, and gets no score")
            continue
        chances = np.array([row[f"{name}_probability"] for row in predicted])
        sampled = columns.sampled.get(name, 1)
        tasks[name] = score_task(true, chances, sampled)
        by_row.append(_score_rows(true, chances, sampled, tasks[name]))
    means = {m: fmean(task[m] for task in tasks.values()) for m in ("rce", "auroc") if tasks}
    context.log_samples({m: dict(enumerate(np.mean([t[m] for t in by_row], 0))) for m in means})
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


@np.errstate(divide="ignore", invalid="ignore")
def _score_rows(
    true: np.ndarray, chances: np.ndarray, sampled: float, whole: dict[str, float]
) -> dict[str, np.ndarray]:
    def without_each(values: np.ndarray) -> np.ndarray:
        return values.sum() - values

    weights = np.where(true, 1, 1 / sampled)
    losses = -np.log(np.where(true, chances, 1 - chances).clip(np.finfo(float).eps))
    total = without_each(weights)
    rate = without_each(weights * true) / total
    rce = 100 * (1 - without_each(weights * losses) / total / (entr(rate) + entr(1 - rate)))

    # For each row, the rows of the other class that it is rightly ranked against.
    below = rankdata(chances)
    for side in (true, ~true):
        below[side] -= rankdata(chances[side])
    right = np.where(true, below, true.sum() - below)
    pairs = without_each(true.astype(int)) * without_each((~true).astype(int))
    auroc = (below[true].sum() - right) / pairs
    return {"rce": pseudo_values(whole["rce"], rce), "auroc": pseudo_values(whole["auroc"], auroc)}
