"""A recipe whose model is just the score that it gets on each test sample."""

import json
from statistics import fmean

from trainwright import Config, Recipe, Step


class Options(Config):
    init_from: str | None = None


class Data(Config):
    samples: int = 20
    first: int = 0


class Dictated(Config):
    scores: tuple[float, ...]
    trained_on: tuple[str, ...] = ()
    pretrained_on: tuple[str, ...] = ()


class Scoring(Config):
    by_place: bool = False
    """Samples are scored under their places, as the built-in recipes for records do."""


def dataset(config, context):
    (context.output / "samples").write_text(json.dumps([config.first, config.samples]))


def model(config, context):
    (context.output / "scores.json").write_text(json.dumps(config.scores))
    (context.output / "trained_on.txt").write_text("\n".join(config.trained_on))
    (context.output / "pretrained_on.txt").write_text("\n".join(config.pretrained_on))


def evaluate(config, context):
    pattern = json.loads((context.inputs["model"] / "scores.json").read_text())
    numbers = range(*json.loads((context.inputs["dataset"] / "samples").read_text()))
    scores = {
        f"s{n}": pattern[n % len(pattern)] for n in numbers if f"s{n}" not in context.excluded
    }
    if not scores:
        return {}
    (context.output / "tested_on.txt").write_text("\n".join(scores))
    context.log_samples({"score": dict(enumerate(scores.values())) if config.by_place else scores})
    metrics = {"score": fmean(scores.values()), "even/score": pattern[0]}
    lookalikes = {"score@10": 1, "score#10": 2, "score_10": 3}
    return {**metrics, "spread": max(pattern) - min(pattern), **lookalikes}


recipe = Recipe(
    name="dictated",
    options=Options,
    steps=[
        Step("dataset", dataset, Data),
        Step("model", model, Dictated, options=["init_from"]),
        Step("evaluate", evaluate, Scoring, inputs=["dataset", "model"]),
    ],
    load=dict,
    metric="score",
    metrics={"spread": "lower", "score@10": "higher"},
)
