"""The `evaluate` step."""

import json
from collections import Counter

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from ml.datasets.comparing import pseudo_values, require_same_classes
from ml.datasets.stored import note_testing, read_rows
from ml.engine import Config, Context
from ml.nn.saved import load_settings
from ml.reading.values import as_name
from ml.recipes.text.dataset import text_of
from ml.recipes.text.model import TextClassifier
from ml.recipes.text.settings import Columns


def evaluate_model(config: Config, context: Context) -> dict[str, float]:
    dataset = context.inputs["dataset"]
    model = TextClassifier(context.inputs["model"])
    columns = load_settings(dataset, Columns)
    records = list(read_rows(dataset, "test", without=context.excluded))
    if not records:
        return {}
    true = [as_name(record[columns.label], columns.label) for record in records]
    classes = {as_name(row[columns.label], columns.label) for row in read_rows(dataset, "train")}
    require_same_classes(model.classes, classes, true)
    note_testing(context, dataset)
    # As plain strings, which a champion that was trained on other columns can read too.
    texts = [text_of(record, columns.text) for record in records]
    own = context.share(len(records))
    results = model.to(context.device).predict([texts[number] for number in own])
    found = {n: r for part in context.gather(list(zip(own, results, strict=True))) for n, r in part}
    predicted = [found[number]["prediction"] for number in range(len(records))]
    if context.rank == 0:
        mistakes = [
            {"text": text, "label": label, "prediction": guess}
            for text, label, guess in zip(texts, true, predicted, strict=True)
            if guess != label
        ]
        file = context.output / "mistakes.json"
        file.write_text(json.dumps(mistakes, indent=1, ensure_ascii=False), "utf-8")
        context.attach(file)
    context.log_samples(_score_texts(true, predicted))
    confidence = float(np.mean([result["confidence"] for result in found.values()]))
    return {**score_classes(true, predicted), "confidence": confidence}


def score_classes(true: list[str], predicted: list[str]) -> dict[str, float]:
    classes = sorted(set(true))
    *scores, counts = precision_recall_fscore_support(
        true, predicted, labels=classes, average=None, zero_division=0
    )
    named = dict(zip(("precision", "recall", "f1"), scores, strict=True))
    metrics = {name: np.average(values, weights=counts) for name, values in named.items()}
    metrics |= {"macro_f1": named["f1"].mean(), "rows": len(true)}
    for place, label in enumerate(classes):
        metrics |= {f"{label}/{name}": values[place] for name, values in named.items()}
        metrics[f"{label}/rows"] = int(counts[place])
    return metrics


def _score_texts(true: list[str], predicted: list[str]) -> dict[str, dict[int, float]]:
    """Texts with the same label and prediction move a metric alike, so each pair is done once."""
    ids = {name: number for number, name in enumerate(sorted({*true, *predicted}))}
    pairs = [(ids[label], ids[guess]) for label, guess in zip(true, predicted, strict=True)]
    repeats = Counter(pairs)

    def counts_of(label: int, guess: int) -> np.ndarray:
        counts = np.zeros((3, len(ids)))
        counts[:, label] = label == guess, 1, 0
        counts[2, guess] = 1
        return counts

    total = np.zeros((3, len(ids)))
    for pair, count in repeats.items():
        total += count * counts_of(*pair)
    without = {pair: _averages(total - counts_of(*pair)) for pair in repeats}
    return {
        name: dict(enumerate(pseudo_values(whole, [without[pair][name] for pair in pairs])))
        for name, whole in _averages(total).items()
    }


@np.errstate(invalid="ignore")
def _averages(counts: np.ndarray) -> dict[str, float]:
    """From each class's right predictions, labels and predictions."""
    right, labelled, guessed = counts
    f1 = 2 * right / (labelled + guessed).clip(1)
    return {
        "precision": labelled @ (right / guessed.clip(1)) / labelled.sum(),
        "recall": right.sum() / labelled.sum(),
        "f1": labelled @ f1 / labelled.sum(),
        "macro_f1": f1.sum() / np.float64((labelled > 0).sum()),
    }
