"""The `dataset` step."""

import json
from dataclasses import replace

from ml.datasets.intake import dataset_metrics
from ml.datasets.settings import DatasetSettings
from ml.engine import Context, InputError
from ml.recipes.table.data.intake import TableIntake, take_in
from ml.recipes.table.data.shards import Samples, ShardRow, write_shard_index
from ml.tables.exports.pictures import contact_sheet, overlay

SOURCES = "sources.json"
"""What to call each entry of the source in a report."""
SYNTHETIC = "synthetic"


def build_dataset(config: DatasetSettings, context: Context) -> dict[str, float]:
    entries = context.sources.get("tables", [])
    intake = take_in(entries, context.output, context, context.inputs.get("document_set"))
    splits = intake.settle(config.max_rejected, context)
    _require_own_test_tables(intake, splits.index, context)
    write_shard_index(context.output, _known_by_text(splits.index, intake.text_ids))
    names = [entry.settings.path or SYNTHETIC for entry in entries]
    names += ["documents"] * (max(placed.source for placed in splits.index) + 1 - len(names))
    (context.output / SOURCES).write_text(json.dumps(names), "utf-8")

    shown = Samples(context.output, [p for p in splits.index if p.split == "train"][:4])
    pictures = [overlay(shown[n].picture(), shown[n].label()) for n in range(len(shown))]
    contact_sheet(pictures).save(context.output / "samples.png")
    context.attach(context.output / "samples.png")
    boxless = sum(not placed.usable_grid for placed in splits.index)
    return {**dataset_metrics(splits, intake), "without_boxes": boxless}


def _require_own_test_tables(intake: TableIntake, index: list[ShardRow], context: Context) -> None:
    tested = [placed for placed in index if placed.split == "test"]
    advice = "Label 20 or more with `trainwright review --test`, which chooses them at random"
    if not tested:
        raise InputError(
            f"every table was picked for training, so none is left to test on. {advice}, or add "
            "{synthetic: 500} to sources.tables"
        )
    if all(p.is_synthetic for p in tested) and any(s.is_reserved for s in intake.accepted):
        context.warn(
            "your own tables were all picked for training, so the model is tested on synthetic "
            f"ones alone. {advice}"
        )


def _known_by_text(index: list[ShardRow], text_ids: list[str]) -> list[ShardRow]:
    """Its label's text stands for a table too, so that a model still knows one that is resaved.

    But not a text that is both tested and trained on: those tables were found to be no copies.
    """
    tested = {text_ids[placed.row] for placed in index if placed.split == "test"}
    trained = {text_ids[placed.row] for placed in index if placed.split != "test"}
    telling = (tested ^ trained) - {""}
    return [
        replace(placed, aliases=(*placed.aliases, text_ids[placed.row]))
        if text_ids[placed.row] in telling
        else placed
        for placed in index
    ]
