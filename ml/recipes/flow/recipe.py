"""The flow recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml.datasets.settings import CHECKS
from ml.engine import Recipe, Step
from ml.nn.pretrained_source import PretrainedSource
from ml.nn.runtimes import IN_PROCESS, ON_A_GPU, TWO_CORES
from ml.nn.starting import other_size
from ml.recipes.flow import settings

_HERE = "ml.recipes.flow"
_EXAMPLE = """\
preset: demo  # or smoke, or base
# sources:
#   images: {path: ../data/images}  # a folder for each class, of images or of .npy latents
# options: {condition: class}  # or text, for images with captions
# steps:
#   dataset: {size: 16, channels: 3}
#   train: {patch: 2, train: {max_steps: 2000}}
#   model: {sampler: dual_loop, steps: 20, guidance: 1.5}
"""


def _preset(runtime: dict[str, Any], encoder: dict[str, Any], **steps: Any) -> dict[str, Any]:
    sources = {"images": [{"digits": True}], settings.TEXT_ENCODER: [encoder]}
    return {"sources": sources, "runtime": runtime, "steps": steps}


_PRESETS = {
    "smoke": _preset(
        IN_PROCESS,
        {"untrained": True},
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
        {"hub": "sentence-transformers/all-MiniLM-L6-v2"},
        train={"train": {"max_steps": 2000, "batch_size": 64, "lr": 2e-3, "ema": 0.995}},
    ),
    # DiT-XL/2.
    "base": _preset(
        ON_A_GPU,
        {"hub": "google/flan-t5-base"},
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


def _has_captions(options: settings.Options) -> bool:
    return options.condition == "text"


def _misfit(model: Path, steps: Mapping[str, Any], options: settings.Options) -> str | None:
    if (model / settings.TEXT_ENCODER).exists() != _has_captions(options):
        return f"it draws from {'classes' if _has_captions(options) else 'captions'}"
    return other_size(model, steps["train"], ["patch", "width", "depth", "heads"])


recipe = Recipe(
    name="flow",
    sources={"images": settings.ClassSource, settings.TEXT_ENCODER: PretrainedSource},
    options=settings.Options,
    steps=[
        Step(
            "dataset",
            f"{_HERE}.dataset:build_dataset",
            settings.PictureSettings,
            inputs=["images"],
            description="Images or latents of one shape, with each class in train, val and test.",
            version=2,
            options=["condition"],
            checks=CHECKS,
        ),
        Step(
            "pretrained",
            f"{_HERE}.captions:take_encoder",
            inputs=[settings.TEXT_ENCODER],
            description="A copy of the text encoder and its tokenizer.",
            when=_has_captions,
        ),
        Step(
            "captions",
            f"{_HERE}.captions:encode_captions",
            settings.CaptionSettings,
            inputs=["dataset", "pretrained"],
            description="Each caption, as the frozen text encoder gives its tokens.",
            when=_has_captions,
        ),
        Step(
            "train",
            f"{_HERE}.training:train_flow",
            settings.TrainSettings,
            inputs=["dataset", "pretrained", "captions"],
            description="A DiT that gives each patch's velocity and its variance.",
            trains=True,
            options=["init_from"],
        ),
        Step(
            "model",
            f"{_HERE}.model:assemble_model",
            settings.Sampling,
            inputs=["dataset", "pretrained", "captions", "train"],
            description="One self-contained folder that draws a sample of a class or a caption.",
        ),
        Step(
            "evaluate",
            f"{_HERE}.evaluation:evaluate_model",
            settings.EvaluateSettings,
            inputs=["dataset", "pretrained", "captions", "model"],
            description="Velocity error on the test split, and each sampler's samples, judged.",
            version=2,
            distributed=True,
        ),
    ],
    presets=_PRESETS,
    default_preset="demo",
    metric="velocity_error",
    metrics={
        "velocity_error": "lower",
        "frechet": "lower",
        "class_accuracy": "higher",
        "caption_match": "higher",
    },
    load=f"{_HERE}.model:Generator",
    check=f"{_HERE}.dataset:check_sources",
    example=_EXAMPLE,
    _misfit=_misfit,
)
