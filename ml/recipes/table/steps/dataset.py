"""The `dataset` step."""

from __future__ import annotations

import json
from collections import Counter

from ml.engine import Context, InputError
from ml.recipes.table.intake import take_in
from ml.recipes.table.pictures import contact_sheet, overlay
from ml.recipes.table.settings import DatasetSettings
from ml.recipes.table.shards import Samples, write_index
from ml.recipes.table.splits import Splits, assign_splits

SOURCES = "sources.json"
"""What to call each entry of the source in a report."""
_SPLIT_CHECKS = {
    "splits_filled": "every split has tables",
    "splits_disjoint": "no image is in two splits",
    "labels_agree": "no image has two labels of one date",
}


def build_dataset(config: DatasetSettings, context: Context) -> dict[str, float]:
    intake = take_in(context.sources["tables"], context.output, context)
    if problem := intake.judge(config.max_rejected, context):
        raise InputError(f"{problem}; `trainwright check` lists them all:{intake.examples(10)}")
    intake.report(context)

    splits = assign_splits(intake.accepted)
    _check_splits(splits, context)
    write_index(context.output, splits.entries)
    names = [entry.settings.path or "synthetic" for entry in context.sources["tables"]]
    (context.output / SOURCES).write_text(json.dumps(names), "utf-8")

    shown = Samples(context.output, [e for e in splits.entries if e.split == "train"][:4])
    pictures = [overlay(shown[n].picture(), shown[n].label()) for n in range(len(shown))]
    contact_sheet(pictures).save(context.output / "samples.png")
    context.attach(context.output / "samples.png")
    sizes = Counter(entry.split for entry in splits.entries)
    return {
        "rows": len(splits.entries),
        **{f"{split}_rows": sizes[split] for split in ("train", "val", "test")},
        "rejected": len(intake.rejected),
        "replaced": splits.replaced,
        "without_boxes": sum(not entry.usable_grid for entry in splits.entries),
    }


def _check_splits(splits: Splits, context: Context) -> None:
    if len(splits.entries) < 3:
        problem = f"training needs at least 3 different tables, and there are {len(splits.entries)}"
        context.check("splits_filled", False, problem)
        raise InputError(problem)
    problems = splits.problems()
    for name, fine in _SPLIT_CHECKS.items():
        context.check(name, name not in problems, problems.get(name, fine))
    for problem in problems.values():
        context.warn(problem)
