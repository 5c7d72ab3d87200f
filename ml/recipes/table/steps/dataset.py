"""The `dataset` step."""

from __future__ import annotations

from collections import Counter

from ml.engine import Context, InputError
from ml.recipes.table.intake import take_in
from ml.recipes.table.pictures import contact_sheet, overlay
from ml.recipes.table.settings import DatasetSettings
from ml.recipes.table.shards import Samples, write_index
from ml.recipes.table.splits import Splits, assign_splits


def build_dataset(config: DatasetSettings, context: Context) -> dict[str, float]:
    intake = take_in(context.sources["tables"], context.output, context)
    share, allowed = intake.rejected_share, config.max_rejected
    verdict = f"{share:.1%} of the records were set aside, and {allowed:.1%} may be"
    context.check("rejected_share", share <= allowed, verdict)
    if share > allowed:
        raise InputError(f"{verdict} (steps.dataset.max_rejected):{intake.examples(10)}")
    intake.report(context)

    splits = assign_splits(intake.accepted)
    _check_splits(splits, context)
    write_index(context.output, splits.entries)
    if gridless := sum(not e.usable_grid and e.split != "test" for e in splits.entries):
        context.warn(f"{gridless:,} tables are not trained on: their boxes do not give a grid")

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
        "without_grid": gridless,
    }


def _check_splits(splits: Splits, context: Context) -> None:
    if len(splits.entries) < 3:
        problem = f"training needs at least 3 different tables, and there are {len(splits.entries)}"
        context.check("splits_filled", False, problem)
        raise InputError(problem)
    filled, disjoint = "every split has tables", "no image is in two splits"
    if splits.filled:
        filled = f"nothing fell in {' or '.join(splits.filled)}, so it took a table; add more data"
        context.warn(filled)
    if splits.shared:
        disjoint = (
            f"{len(splits.shared):,} images are in two splits, such as {splits.shared[0]}; they "
            "are not trained on"
        )
        context.warn(disjoint)
    context.check("splits_filled", not splits.filled, filled)
    context.check("splits_disjoint", not splits.shared, disjoint)
