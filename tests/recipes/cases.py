"""Each recipe and architecture: its smoke project, and plain results from its model."""

import json

import numpy as np

from ml.recipes.ranking.dataset import impression

PROJECTS = {
    "grid": {"recipe": "table"},
    "unitable": {"recipe": "table", "options": {"architecture": "unitable"}},
    "ranking": {"recipe": "ranking"},
    "text": {"recipe": "text"},
    "lm": {"recipe": "lm", "options": {"finetune": True}},
    "semantic": {"recipe": "lm", "options": {"mode": "semantic"}},
    "flow": {"recipe": "flow"},
}
_TABLE_METRICS = "teds s_teds exact_structure exact_cells ap50 tables"
# These names are public.
METRICS = {
    "grid": _TABLE_METRICS,
    "unitable": f"{_TABLE_METRICS} exact_numbers",
    "ranking": "rce auroc rows true_rate predicted_rate",
    "text": "precision recall f1 macro_f1 rows",
    "lm": "bits_per_byte bytes",
    "semantic": "bits_per_byte bytes code_accuracy code_top5 exact_generations",
    "flow": "velocity_error class_accuracy frechet",
}
RECORDS = {
    "ranking": [impression(10**6), impression(10**6 + 1) | {"topic": "never seen"}],
    "text": [{"text": "my refund is missing"}, {"text": "Die Lieferung fehlt"}],
    "lm": [{"text": "The baker"}, {"text": "Our cat hides"}],
    "semantic": [{"text": "the baker finds a ladder"}, {"text": "our cat"}],
    "lora": [{"text": "7 bbbb"}, {"messages": [{"role": "user", "content": "120 aaaa"}]}],
    "captions": [{"caption": "a handwritten three", "seed": 1}, {"caption": "seven", "seed": 2}],
    "flow": [{"class": 3, "seed": 1}, {"class": "7", "seed": 2}],
    "own": [{"net": 10}, {"net": 2.5}],
}


def results(case, model, image):
    if case not in RECORDS:
        return [json.loads(model.predict(image).to_json())]
    settings = {"temperature": 0, "max_tokens": 12} if case == "lm" else {}
    found = model.predict(RECORDS[case], **settings)
    return json.loads(json.dumps(found, default=lambda value: np.asarray(value).tolist()))
