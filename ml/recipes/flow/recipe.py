"""The flow recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml.datasets.settings import CHECKS
from ml.engine import Recipe, Step
from ml.nn.runtimes import IN_PROCESS, ON_A_GPU, TWO_CORES
from ml.nn.starting import StartOptions, other_size
from ml.recipes.flow import settings

_HERE = "ml.recipes.flow"
_EXAMPLE = """\
preset: demo  # or smoke, or base
# sources:
#   images: {path: ../data/images}  # a folder for each class, of images or of .npy latents
# steps:
#   dataset: {size: 16, channels: 3}
#   train: {patch: 2, train: {max_steps: 2000}}
#   model: {sampler: dual_loop, steps: 20, guidance: 1.5}
"""


def _preset(runtime: dict[str, Any], **steps: Any) -> dict[str, Any]:
    return {"sources": {"images": [{"digits": True}]}, "runtime": runtime, "steps": steps}


_PRESETS = {
    "smoke": _preset(
        IN_PROCESS,
        train={
            "width": 8,
            "depth": 1,
            "train": {"max_steps": 6, "batch_size": 8, "val_batches": 1},
        },
        model={"steps": 3},
        evaluate={"samples": 20},
    ),
    "demo": _preset(
        TWO_CORES,
        train={"train": {"max_steps": 2000, "batch_size": 64, "lr": 2e-3, "ema": 0.995}},
    ),
    # DiT-XL/2.
    "base": _preset(
        ON_A_GPU,
        train={
            "width": 1152,
            "depth": 28,
            "heads": 16,
            "train": {
                "max_steps": 400_000,
                "batch_size": 256,
                "micro_batch_size": 32,
                "lr": 1e-4,
                "schedule": "constant",
                "warmup": 0.0025,
                "ema": 0.9999,
                "val_batches": 4,
            },
        },
        model={"steps": 100},
        evaluate={"samples": 5000},
    ),
}


def _misfit(model: Path, steps: Mapping[str, Any], options: Any) -> str | None:
    return other_size(model, steps["train"], ["patch", "width", "depth", "heads"])


recipe = Recipe(
    name="flow",
    sources={"images": settings.ClassSource},
    options=StartOptions,
    steps=[
        Step(
            "dataset",
            f"{_HERE}.dataset:build_dataset",
            settings.PictureSettings,
            inputs=["images"],
            description="Images or latents of one shape, with each class in train, val and test.",
            version=2,
            checks=CHECKS,
        ),
        Step(
            "train",
            f"{_HERE}.training:train_flow",
            settings.TrainSettings,
            inputs=["dataset"],
            description="A DiT that gives each patch's velocity and its variance.",
            trains=True,
            options=["init_from"],
        ),
        Step(
            "model",
            f"{_HERE}.model:assemble_model",
            settings.Sampling,
            inputs=["dataset", "train"],
            description="One self-contained folder that draws a sample of a class.",
        ),
        Step(
            "evaluate",
            f"{_HERE}.evaluation:evaluate_model",
            settings.EvaluateSettings,
            inputs=["dataset", "model"],
            description="Velocity error on the test split, and each sampler's samples, judged.",
            version=2,
            distributed=True,
        ),
    ],
    presets=_PRESETS,
    default_preset="demo",
    metric="velocity_error",
    metrics={"velocity_error": "lower", "frechet": "lower", "class_accuracy": "higher"},
    load=f"{_HERE}.model:Generator",
    check=f"{_HERE}.dataset:check_sources",
    example=_EXAMPLE,
    _misfit=_misfit,
)
