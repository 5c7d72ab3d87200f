"""The `evaluate` step."""

from collections import defaultdict
from itertools import compress
from statistics import fmean

import numpy as np
from scipy.special import entr
from scipy.stats import rankdata
from sklearn.metrics import log_loss, roc_auc_score

from ml.datasets.comparing import pseudo_values, ratio_values
from ml.datasets.digests import Digests
from ml.datasets.stored import write_ids
from ml.engine import Context, InputError
from ml.engine.base.file_names import TESTED_ON
from ml.nn.saved import load_settings
from ml.reading.columns import Faults
from ml.recipes.ranking.model import Ranker
from ml.recipes.ranking.prepared import read_labels
from ml.recipes.ranking.rows import Rows
from ml.recipes.ranking.settings import Columns, EvaluateSettings
from ml.recipes.ranking.unseen import unseen_rows


def evaluate_model(config: EvaluateSettings, context: Context) -> dict[str, float]:
    columns = load_settings(context.inputs["dataset"], Columns)
    parts = _predicted(columns, config.max_rows, context)
    if not parts:
        return {}
    labels, predicted, groups = map(np.concatenate, zip(*parts, strict=True))
    tasks = {}
    by_sample = defaultdict(list)
    for name, true, chances in zip(columns.labels, labels.T, predicted.T, strict=True):
        if true.all() or not true.any():
            context.warn(f"'{name}' has the same value in every test row, and gets no score")
            continue
        sampled = columns.sampled.get(name, 1)
        tasks[name] = score_task(true, chances, sampled)
        scores = _score_rows(true, chances, sampled, tasks[name])
        if true[groups > 0].any():
            by_group, counts = score_groups(*(own[groups > 0] for own in (true, chances, groups)))
            tasks[name] |= {metric: own.sum() / counts.sum() for metric, own in by_group.items()}
            scores |= {metric: ratio_values(own, counts) for metric, own in by_group.items()}
        for metric, own in scores.items():
            by_sample[metric].append(own)
    means = {m: fmean(task[m] for task in tasks.values() if m in task) for m in by_sample}
    context.log_samples({m: dict(enumerate(np.mean(own, 0))) for m, own in by_sample.items()})
    each = {f"{name}/{m}": value for name, task in tasks.items() for m, value in task.items()}
    return {**means, "rows": len(labels), **each}


def _predicted(columns: Columns, most: int, context: Context) -> list[tuple[np.ndarray, ...]]:
    """The labels, their chances and the groups of the rows that count, which it also lists."""
    folder = context.inputs["model"]
    model, rows = Ranker(folder), Rows(context.inputs["dataset"])
    if set(model.labels) != set(columns.labels):
        raise InputError(f"it predicts {', '.join(model.labels)}, not {', '.join(columns.labels)}")
    parts, tested = list[tuple[np.ndarray, ...]](), set[str]()
    for arrays, ids, counts in unseen_rows(rows, columns, most, folder, model._features.columns):
        if lacking := sorted(set(model.columns) - set(arrays)):
            problem = f"it needs the columns {', '.join(lacking)}, which the data no longer has"
            raise InputError(problem)
        counts &= np.array([own not in context.excluded for own in ids])
        if not counts.any():
            continue
        tested.update(compress(ids, counts))
        arrays = {name: column.filter(counts) for name, column in arrays.items()}
        faults: Faults = {}
        results = model._predict_columns(arrays, faults)
        if faults:
            raise InputError(faults[min(faults)])
        chances = np.column_stack([results[f"{name}_probability"] for name in columns.labels])
        groups = Digests(arrays).keys([columns.group] if columns.group else [])
        parts.append((read_labels(arrays, columns, {}), chances, groups))
    write_ids(context.output / TESTED_ON, tested)
    return parts


def score_groups(
    true: np.ndarray, chances: np.ndarray, groups: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each group's scores, and whether it has a positive row, without which they are 0."""
    # Ties fall at random, since a log often lists the row that was clicked first.
    ties = np.random.default_rng(0).random(len(true))
    order = np.lexsort((ties, -chances, groups))
    true = true[order]
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    ranks = np.arange(1, len(true) + 1) - np.repeat(starts, sizes)
    discounts = 1 / np.log2(ranks + 1)
    positives = np.add.reduceat(true.astype(int), starts)
    best = np.add.reduceat(discounts * (ranks <= np.repeat(positives.clip(1), sizes)), starts)
    ndcg = np.add.reduceat(discounts * true, starts) / best
    return {"ndcg": ndcg, "mrr": np.maximum.reduceat(true / ranks, starts)}, positives > 0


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
