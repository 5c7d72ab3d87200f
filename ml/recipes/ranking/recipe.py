"""The ranking recipe."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml.datasets.settings import CHECKS, RowSource
from ml.engine import Recipe, Step
from ml.nn.runtimes import IN_PROCESS, ON_A_GPU
from ml.nn.starting import StartOptions, other_setting, other_size
from ml.recipes.ranking.settings import (
    FEATURES,
    Columns,
    EvaluateSettings,
    ScoreSettings,
    TrainSettings,
    VocabSettings,
)

_HERE = "ml.recipes.ranking"
_EXAMPLE = """\
preset: demo  # or smoke, or base
# sources:
#   rows: {path: ../data/impressions}  # CSV, JSON Lines or Parquet files
# steps:
#   dataset:
#     labels: [clicked, replied]
#     continuous: [age_hours, followers]
#     binary: [has_picture]
#     categorical: [topic, interest]
#   train: {tasks: {replied: {keep_negatives: 0.25}}, train: {epochs: 10}}
#   model: {weights: {clicked: 1.0, replied: 13.5}}
"""


def _preset(rows: int, runtime: Mapping[str, Any], **train: Any) -> dict[str, Any]:
    return {
        "sources": {"rows": [{"synthetic": rows}]},
        "runtime": runtime,
        "steps": {"train": train},
    }


_PRESETS = {
    "smoke": _preset(
        400, IN_PROCESS, blocks=2, block_width=8, hidden=8, train={"max_steps": 6, "batch_size": 32}
    ),
    "demo": _preset(
        20_000,
        {},
        train={"epochs": 6, "batch_size": 256, "lr": 1e-3, "weight_decay": 0.1, "ema": 0.99},
    ),
    "base": _preset(
        200_000,
        ON_A_GPU,
        embedding=64,
        blocks=4,
        block_width=1024,
        mask_width=1024,
        hidden=2048,
        tower=[256, 128],
        dropout=0.1,
        train={"epochs": 1, "batch_size": 1024, "lr": 1e-4, "schedule": "constant"},
    ),
}


def _labels_are_known(steps: Mapping[str, Any]) -> None:
    labels = steps["dataset"].or_built_in().labels
    for setting, names in (
        ("dataset.sampled", steps["dataset"].sampled),
        ("train.tasks", steps["train"].tasks),
        ("model.weights", steps["model"].weights),
    ):
        if unknown := [name for name in names if name not in labels]:
            raise ValueError(f"{setting} has '{unknown[0]}'; the labels are {', '.join(labels)}")


def _misfit(model: Path, steps: Mapping[str, Any], options: Any) -> str | None:
    saved = json.loads((model / FEATURES).read_bytes())["columns"]
    columns = ("labels", "continuous", "binary", "categorical", "vectors")
    sizes = ("embedding", "arrangement", "blocks", "block_width", "mask_width", "hidden", "tower")
    problem = other_setting(saved, steps["dataset"].or_built_in(), columns)
    return problem or other_size(model, steps["train"], sizes)


recipe = Recipe(
    name="ranking",
    sources={"rows": RowSource},
    options=StartOptions,
    steps=[
        Step(
            "dataset",
            f"{_HERE}.dataset:build_dataset",
            Columns,
            inputs=["rows"],
            description="Validated rows, split into train, val and test.",
            version=4,
            checks=CHECKS,
        ),
        Step(
            "vocab",
            f"{_HERE}.features:build_vocab",
            VocabSettings,
            inputs=["dataset"],
            description="The categories of each feature, from the training split.",
            version=2,
            options=["init_from"],
        ),
        Step(
            "train",
            f"{_HERE}.training:train_ranker",
            TrainSettings,
            inputs=["dataset", "vocab"],
            description="A MaskNet with a tower for each label.",
            version=3,
            trains=True,
            options=["init_from"],
        ),
        Step(
            "model",
            f"{_HERE}.model:assemble_model",
            ScoreSettings,
            inputs=["dataset", "vocab", "train"],
            description="One self-contained folder that gives rows probabilities and a score.",
            version=3,
            options=["init_from"],
        ),
        Step(
            "evaluate",
            f"{_HERE}.evaluation:evaluate_model",
            EvaluateSettings,
            inputs=["dataset", "model"],
            description="AUROC, RCE, calibration and, by group, NDCG and MRR on the test split.",
            version=3,
        ),
    ],
    presets=_PRESETS,
    default_preset="demo",
    validate=_labels_are_known,
    metric="rce",
    metrics=dict.fromkeys(("auroc", "ndcg", "mrr"), "higher"),
    load=f"{_HERE}.model:Ranker",
    check=f"{_HERE}.dataset:check_sources",
    example=_EXAMPLE,
    _misfit=_misfit,
)
