"""The text recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml.datasets.settings import CHECKS, RowSource
from ml.engine import Recipe, Step
from ml.nn.pretrained_source import PretrainedSource
from ml.nn.runtimes import IN_PROCESS, ON_A_GPU
from ml.nn.starting import StartOptions, other_size
from ml.recipes.text.settings import Columns, FinetuneSettings, VocabSettings

_HERE = "ml.recipes.text"
_EXAMPLE = """\
preset: demo  # downloads a 90 MB encoder; smoke downloads nothing, and base is larger
# sources:
#   texts: {path: ../data/tickets}  # CSV, JSON Lines or Parquet files
#   encoder: {hub: google-bert/bert-base-uncased}  # or {path: ../models/encoder}
# steps:
#   dataset: {text: [subject, body], label: team}
#   finetune: {train: {epochs: 4, lr: 5.0e-5}}
"""


def _preset(
    rows: int, runtime: dict[str, Any], encoder: dict[str, Any], **finetune: Any
) -> dict[str, Any]:
    sources = {"texts": [{"synthetic": rows}], "encoder": [encoder]}
    return {"sources": sources, "runtime": runtime, "steps": {"finetune": finetune}}


_PRESETS = {
    "smoke": _preset(60, IN_PROCESS, {"untrained": True}, train={"max_steps": 6, "batch_size": 8}),
    "demo": _preset(
        600,
        {},
        {"hub": "sentence-transformers/all-MiniLM-L6-v2"},
        train={"epochs": 5, "batch_size": 16, "lr": 5e-5, "plateau_patience": 1, "ema": 0.98},
    ),
    "base": _preset(
        6000,
        ON_A_GPU,
        {"hub": "allenai/scibert_scivocab_uncased"},
        pooling="first",
        dropout=0.5,
        train={"epochs": 10, "batch_size": 256, "micro_batch_size": 32, "lr": 1e-4},
    ),
}


def _misfit(model: Path, steps: Mapping[str, Any], options: Any) -> str | None:
    return other_size(model, steps["finetune"], ["pooling"])


recipe = Recipe(
    name="text",
    sources={"texts": RowSource, "encoder": PretrainedSource},
    options=StartOptions,
    steps=[
        Step(
            "dataset",
            f"{_HERE}.dataset:build_dataset",
            Columns,
            inputs=["texts"],
            description="Validated texts, with each class in train, val and test.",
            version=3,
            checks=CHECKS,
        ),
        Step(
            "pretrained",
            f"{_HERE}.pretrained:take_encoder",
            inputs=["encoder"],
            description="A copy of the pretrained encoder and its tokenizer.",
        ),
        Step(
            "vocab",
            f"{_HERE}.vocabulary:build_vocab",
            VocabSettings,
            inputs=["dataset", "pretrained"],
            description="The tokenizer, and the label map from the training split.",
        ),
        Step(
            "finetune",
            f"{_HERE}.training:finetune",
            FinetuneSettings,
            inputs=["dataset", "pretrained", "vocab"],
            description="The encoder, fine-tuned with a linear classifier.",
            trains=True,
            options=["init_from"],
        ),
        Step(
            "model",
            f"{_HERE}.model:assemble_model",
            inputs=["dataset", "pretrained", "vocab", "finetune"],
            description="One self-contained folder that classifies texts.",
        ),
        Step(
            "evaluate",
            f"{_HERE}.evaluation:evaluate_model",
            inputs=["dataset", "model"],
            description="Precision, recall and F1 on the test split, weighted and for each class.",
            version=2,
            distributed=True,
        ),
    ],
    presets=_PRESETS,
    default_preset="demo",
    metric="f1",
    metrics=dict.fromkeys(("precision", "recall", "macro_f1"), "higher"),
    load=f"{_HERE}.model:TextClassifier",
    check=f"{_HERE}.dataset:check_sources",
    example=_EXAMPLE,
    _misfit=_misfit,
    _export=f"{_HERE}.export:export_model",
    requirements=["transformers>=5"],
)
