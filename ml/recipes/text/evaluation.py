"""The `evaluate` step."""

import json

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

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
    note_testing(context, dataset)
    # As plain strings, which a champion that was trained on other columns can read too.
    texts = [text_of(record, columns.text) for record in records]
    own = context.share(len(records))
    results = model.to(context.device).predict([texts[number] for number in own])
    found = {n: r for part in context.gather(list(zip(own, results, strict=True))) for n, r in part}
    predicted = [found[number]["prediction"] for number in range(len(records))]
    true = [as_name(record[columns.label], columns.label) for record in records]
    if context.rank == 0:
        mistakes = [
            {"text": text, "label": label, "prediction": guess}
            for text, label, guess in zip(texts, true, predicted, strict=True)
            if guess != label
        ]
        file = context.output / "mistakes.json"
        file.write_text(json.dumps(mistakes, indent=1, ensure_ascii=False), "utf-8")
        context.attach(file)
    return score_classes(true, predicted)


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
