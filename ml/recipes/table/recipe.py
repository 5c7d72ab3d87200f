"""The table recipe. Steps are named by strings, so that planning imports none of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ml.engine import Recipe, Step
from ml.recipes.table import settings
from ml.recipes.table.presets import PRESETS

_HERE = "ml.recipes.table"
_SCORES = ("teds", "s_teds", "exact_structure", "exact_cells", "exact_numbers", "ap50")


def _pretrains(options: settings.Options) -> bool:
    return options.pretrain


def _encoders_agree(steps: Mapping[str, Any]) -> None:
    if "beit" in steps and steps["beit"].encoder != steps["structure"].encoder:
        raise ValueError(
            "structure starts from the encoder that beit trains, so give structure.encoder and "
            "beit.encoder the same values"
        )


recipe = Recipe(
    name="table",
    sources={"tables": settings.TableSource, "images": settings.ImageSource},
    pinned={"images": "tables"},
    options=settings.Options,
    steps=[
        Step(
            "dataset",
            f"{_HERE}.steps.dataset:build_dataset",
            settings.DatasetSettings,
            inputs=["tables"],
            description="Validated tables in Parquet shards, split into train, val and test.",
            checks=["rejected_share", "splits_filled", "splits_disjoint", "labels_agree"],
        ),
        Step(
            "vocab",
            f"{_HERE}.steps.vocab:build_vocab",
            settings.VocabSettings,
            inputs=["dataset"],
            description="A lossless tokenizer for cell text, built from the training split.",
        ),
        Step(
            "corpus",
            f"{_HERE}.steps.corpus:build_corpus",
            inputs=["images"],
            description="A copy of the images for pretraining, without the test images.",
            when=_pretrains,
        ),
        Step(
            "vqvae",
            f"{_HERE}.steps.vqvae:train_vqvae",
            settings.VqvaeSettings,
            inputs=["corpus"],
            description="A discrete VAE that gives each patch of an image a code.",
            trains=True,
            when=_pretrains,
        ),
        Step(
            "beit",
            f"{_HERE}.steps.beit:train_beit",
            settings.BeitSettings,
            inputs=["corpus", "vqvae"],
            description="The image encoder, pretrained to predict the codes of masked patches.",
            trains=True,
            when=_pretrains,
        ),
        Step(
            "align",
            f"{_HERE}.steps.align:align_labels",
            settings.AlignSettings,
            inputs=["dataset"],
            description="Boxes for the labels that have none, found by aligning them to the image.",
            trains=True,
        ),
        Step(
            "structure",
            f"{_HERE}.steps.structure:train_structure",
            settings.StructureSettings,
            inputs=["dataset", "align", "beit"],
            description="The model that splits an image into a grid and merges slots into cells.",
            trains=True,
        ),
        Step(
            "cell",
            f"{_HERE}.steps.cell:train_cell",
            settings.CellSettings,
            inputs=["dataset", "align", "vocab"],
            description="The model that reads the text of a cell.",
            trains=True,
        ),
        Step(
            "model",
            f"{_HERE}.steps.model:assemble_model",
            inputs=["dataset", "vocab", "corpus", "structure", "cell"],
            description="One self-contained folder that turns images into tables.",
        ),
        Step(
            "evaluate",
            f"{_HERE}.steps.evaluate:evaluate_model",
            inputs=["dataset", "model"],
            description="The saved model's scores on the test split, from the images alone.",
            distributed=True,
            checks=["test_set_unseen"],
        ),
    ],
    presets=PRESETS,
    default_preset="cpu",
    validate=_encoders_agree,
    metric="teds",
    metrics=dict.fromkeys(_SCORES, "higher"),
    load=f"{_HERE}.model:TableModel",
    check=f"{_HERE}.checking:check_sources",
    predict=f"{_HERE}.predicting:predict_files",
    score=f"{_HERE}.scoring:score_files",
)
