"""The table recipe. Steps are named by strings, so that planning imports none of them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml.datasets.settings import CHECKS, DatasetSettings
from ml.engine import Recipe, Step
from ml.recipes.table import settings
from ml.recipes.table.presets import PRESETS
from ml.recipes.table.starting import inspect_start
from ml.recipes.table.unitable import settings as unitable

_HERE = "ml.recipes.table"
_SCORES = ("teds", "s_teds", "exact_structure", "exact_cells", "exact_numbers", "ap50")
_EXAMPLE = """\
preset: demo  # smoke takes seconds, and demo minutes; for your own tables, use cpu
# sources:
#   tables:
#     - {path: ../data/tables}  # images, each with an HTML, XLSX or CSV file beside it
#     - {synthetic: 2000}
#   images: {path: ../data/scans}  # without labels, for pretraining
# options: {architecture: grid, pretrain: true}
# steps:
#   structure: {train: {max_steps: 4000, lr: 3.0e-3}}
"""


def _steps(options: settings.Options) -> list[Step]:
    supplied = _supplied(options)
    pretrains = options.pretrain and supplied in (None, "vqvae")
    is_grid = options.architecture == "grid"
    fine_tunings = _grid_steps() if is_grid else _unitable_steps()
    return [
        Step(
            "start",
            f"{_HERE}.steps.start:take_start",
            description="A copy of the weights that `options.init_from` names.",
            options=["init_from", "init_heads"],
            when=lambda _: supplied is not None,
        ),
        Step(
            "dataset",
            f"{_HERE}.steps.dataset:build_dataset",
            DatasetSettings,
            inputs=["tables"],
            description="Validated tables in Parquet shards, split into train, val and test.",
            checks=CHECKS,
        ),
        Step(
            "vocab",
            f"{_HERE}.steps.vocab:build_vocab",
            settings.VocabSettings,
            inputs=["dataset", "start"],
            description="Lossless vocabularies, built from the training split.",
            options=["architecture"],
        ),
        Step(
            "corpus",
            f"{_HERE}.steps.corpus:build_corpus",
            inputs=["images"],
            description="A copy of the images for pretraining, without the test images.",
            when=lambda _: pretrains,
        ),
        Step(
            "vqvae",
            f"{_HERE}.steps.vqvae:train_vqvae",
            settings.VqvaeSettings,
            inputs=["corpus"],
            description="A discrete VAE that gives each patch of an image a code.",
            trains=True,
            options=["architecture"],
            when=lambda _: pretrains and supplied is None,
        ),
        Step(
            "beit",
            f"{_HERE}.{'steps.beit' if is_grid else 'unitable.pretraining'}:train_beit",
            settings.BeitSettings if is_grid else unitable.BeitSettings,
            inputs=["corpus", "vqvae", "start"],
            description="The image encoder, pretrained to predict the codes of masked patches.",
            trains=True,
            when=lambda _: pretrains,
        ),
        Step(
            "align",
            f"{_HERE}.steps.align:align_labels",
            settings.AlignSettings,
            inputs=["dataset"],
            description="Boxes for the labels that have none, found by aligning them to the image.",
            trains=True,
        ),
        *fine_tunings,
        Step(
            "model",
            f"{_HERE}.steps.model:assemble_model",
            inputs=["dataset", "corpus", "start", *(step.name for step in fine_tunings)],
            description="One self-contained folder that turns images into tables.",
            options=["architecture"],
        ),
        Step(
            "evaluate",
            f"{_HERE}.steps.evaluate:evaluate_model",
            inputs=["dataset", "model", "start"],
            description="The saved model's scores on the test split, from the images alone.",
            distributed=True,
            checks=["test_set_unseen"],
        ),
    ]


def _grid_steps() -> list[Step]:
    return [
        Step(
            "structure",
            f"{_HERE}.steps.structure:train_structure",
            settings.StructureSettings,
            inputs=["dataset", "align", "beit", "start"],
            description="The model that splits an image into a grid and merges slots into cells.",
            trains=True,
        ),
        Step(
            "cell",
            f"{_HERE}.steps.cell:train_cell",
            settings.CellSettings,
            inputs=["dataset", "align", "vocab", "start"],
            description="The model that reads the text of a cell.",
            trains=True,
        ),
    ]


def _unitable_steps() -> list[Step]:
    writes = {
        "structure": "a table's HTML tags",
        "bbox": "the boxes of its text",
        "cell": "a cell's text",
    }
    return [
        Step(
            part,
            f"{_HERE}.unitable.finetuning:train_{part}",
            config,
            inputs=["dataset", "vocab", "beit", "start", *["align"] * (part != "structure")],
            description=f"The encoder-decoder that writes {writes[part]}.",
            trains=True,
        )
        for part, config in unitable.PARTS.items()
    ]


def _supplied(options: settings.Options) -> str | None:
    if options.init_from is None:
        return None
    start = inspect_start(Path(options.init_from))
    if start.architecture != options.architecture:
        raise ValueError(
            f"init_from holds {start.architecture} weights; set architecture: {start.architecture}"
        )
    if start.supplies == "vqvae" and not options.pretrain:
        raise ValueError("init_from holds only a VQ-VAE, which is of no use with `pretrain: false`")
    return start.supplies


def _encoders_agree(steps: Mapping[str, Any]) -> None:
    for name in ("structure", "bbox", "cell") if "beit" in steps else ():
        if getattr(steps.get(name), "encoder", None) not in (None, steps["beit"].encoder):
            raise ValueError(
                f"{name} starts from the encoder that beit trains, so give {name}.encoder and "
                "beit.encoder the same values"
            )


recipe = Recipe(
    name="table",
    sources={"tables": settings.TableSource, "images": settings.ImageSource},
    pinned={"images": "tables"},
    options=settings.Options,
    steps=_steps,
    presets=PRESETS,
    default_preset="cpu",
    validate=_encoders_agree,
    metric="teds",
    metrics=dict.fromkeys(_SCORES, "higher"),
    load=f"{_HERE}.model:load_table_model",
    check=f"{_HERE}.checking:check_sources",
    predict=f"{_HERE}.predicting:predict_files",
    example=_EXAMPLE,
    score=f"{_HERE}.scoring:score_files",
)
