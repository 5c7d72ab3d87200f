"""The `dataset` step."""

import json

from ml.datasets.intake import dataset_metrics
from ml.datasets.settings import DatasetSettings
from ml.engine import Context
from ml.recipes.table.core.pictures import contact_sheet, overlay
from ml.recipes.table.data.intake import take_in
from ml.recipes.table.data.shards import Samples, write_shard_index

SOURCES = "sources.json"
"""What to call each entry of the source in a report."""


def build_dataset(config: DatasetSettings, context: Context) -> dict[str, float]:
    intake = take_in(context.sources["tables"], context.output, context)
    splits = intake.settle(config.max_rejected, context)
    write_shard_index(context.output, splits.index)
    names = [entry.settings.path or "synthetic" for entry in context.sources["tables"]]
    (context.output / SOURCES).write_text(json.dumps(names), "utf-8")

    shown = Samples(context.output, [p for p in splits.index if p.split == "train"][:4])
    pictures = [overlay(shown[n].picture(), shown[n].label()) for n in range(len(shown))]
    contact_sheet(pictures).save(context.output / "samples.png")
    context.attach(context.output / "samples.png")
    boxless = sum(not placed.usable_grid for placed in splits.index)
    return {**dataset_metrics(splits, intake), "without_boxes": boxless}
