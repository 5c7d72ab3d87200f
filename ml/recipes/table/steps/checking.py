"""Serves `trainwright check`: what `dataset` would make of the sources, with nothing stored."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import median_low
from typing import Any

import torch

from ml.datasets.intake import findings
from ml.datasets.splits import Submission
from ml.engine import Context, InputError
from ml.reading.receipts import Receipts
from ml.recipes.table.aligning.aligner import Aligner, Refusal
from ml.recipes.table.data.corpus import IMAGES, TABLES, sift_images
from ml.recipes.table.data.intake import TableIntake, take_in
from ml.recipes.table.data.pages import take_in_pages
from ml.recipes.table.data.shards import Sample, Samples, ShardRow, ShardWriter
from ml.tables.exports.pictures import as_png
from ml.tables.exports.text import to_page
from ml.tables.table import Table

_RECEIPTS = ".trainwright-exported"
"""Apart from those of `predict`, which would otherwise take these labels for its own results."""


def check_sources(
    configs: Mapping[str, Any], context: Context, export: Path | None
) -> dict[str, Any]:
    tables = TableIntake()
    sizes: dict[str, list[int]] = defaultdict(list)
    exporter = _Exporter(export, context) if export else None
    # The output is a temporary folder. Copies can be sought only once every split is known.
    (context.output / TABLES).mkdir()
    with ShardWriter(context.output / TABLES) as shards:
        for submission, sample in tables.read(context.sources.get("tables", ()), context):
            table = sample.label()
            shards.add(sample)
            for name, size in _sizes(sample, table).items():
                sizes[name].append(size)
            if exporter:
                exporter.write(submission, sample, table)
    tables.seek_copies_in(context.output / TABLES, context)
    unlabelled = [entry for entry in context.sources.get("images", ()) if entry.hashes]
    images = take_in(unlabelled, context.output / IMAGES, context)
    if "dataset" not in configs:
        count = {"unlabelled_images": len(images.accepted)}
        return {"accepted": len(images.accepted), "rejected": images.rejected, "statistics": count}
    splits = tables.review(configs["dataset"].max_rejected, context)
    _, copies = sift_images(images, tables, splits, context.output, context)
    splits.copies = (splits.copies or []) + copies
    unaligned = _try_aligning(tables, splits.index, context)
    boxless = sum(not s.placed.usable_grid for s in tables.accepted)
    statistics = {
        "with_spans": sum(span > 1 for span in sizes["largest_span"]),
        "without_boxes": boxless,
        **({"unaligned": len(unaligned)} if boxless else {}),
        "unlabelled_images": len(images.accepted),
        **{
            name: {"min": min(values), "median": median_low(values), "max": max(values)}
            for name, values in sizes.items()
            if values
        },
    }
    rejected = tables.rejected + images.rejected
    if "page_set" in configs:
        pages = take_in_pages(context.sources["pages"], context.output / "pages", context)
        statistics["pages"] = pages.review(configs["page_set"].max_rejected, context).counts()
        rejected += pages.rejected
    listed = {"rejected": rejected} | ({"unaligned": unaligned} if unaligned else {})
    return findings(splits, tables, **statistics) | listed


def _try_aligning(
    tables: TableIntake, index: list[ShardRow], context: Context
) -> list[dict[str, str]]:
    """The labels without boxes that `align` would refuse. Those of test tables are tried too."""
    boxless = sorted((placed for placed in index if not placed.usable_grid), key=lambda p: p.row)
    if not boxless:
        return []
    start = context.options.get("init_from")
    aligner = Aligner(Path(start) if start else None, torch.device("cpu"))
    samples = Samples(context.output / TABLES, boxless)
    unaligned = []
    for number, placed in enumerate(context.progress(boxless, "aligning")):
        result = aligner.align(samples[number])
        if isinstance(result, Refusal):
            unaligned.append({"label": tables.accepted[placed.row].id, "reason": result.reason})
    if unaligned:
        context.warn(
            f"{len(unaligned):,} labels do not fit their images, and will not be trained on"
        )
    return unaligned


def _sizes(sample: Sample, table: Table) -> dict[str, int]:
    left, top, right, bottom = sample.region
    return {
        "width": right - left,
        "height": bottom - top,
        "text_height": round(sample.text_height),
        "rows": table.rows,
        "columns": table.columns,
        "header_rows": table.header_rows,
        "largest_span": max(max(cell.rowspan, cell.colspan) for cell in table.cells),
    }


class _Exporter:
    """Two images with one id get a number; a corrected label replaces the one before it."""

    def __init__(self, folder: Path, context: Context) -> None:
        for entry in (entry for entries in context.sources.values() for entry in entries):
            if entry.hashes and folder.resolve().is_relative_to(entry.root):
                raise InputError(f"--export {folder} is inside the source {entry.root}")
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._context = context
        self._receipts = Receipts(_RECEIPTS)
        self._written: dict[str, Submission[ShardRow]] = {}

    def write(self, submission: Submission[ShardRow], sample: Sample, table: Table) -> None:
        name = base = re.sub(r"^\.|[/\\\0]", "_", sample.id)[:200] or "_"
        number = 1
        while earlier := self._written.get(name.casefold()):
            if earlier.placed.digest == submission.placed.digest:
                if earlier.arrival > submission.arrival:
                    return
                if earlier.arrival < submission.arrival or earlier.label == submission.label:
                    break
            number += 1
            name = f"{base}-{number}"
        self._written[name.casefold()] = submission
        pair = {
            self._folder / f"{name}.png": as_png(sample.picture()),
            self._folder / f"{name}.html": to_page(table).encode(),
        }
        # Both are kept, so that a corrected label never lies beside another table's image.
        for file, data in pair.items():
            if self._is_a_persons(file, data):
                self._context.warn(
                    f"{file} is not as --export wrote it, so this pair is kept; "
                    "remove the file to export it again"
                )
                return
        for file, data in pair.items():
            self._receipts.add(file, hashlib.sha256(data).hexdigest())
            file.write_bytes(data)

    def _is_a_persons(self, file: Path, data: bytes) -> bool:
        if not file.exists():
            return False
        found = file.read_bytes()
        digest = hashlib.sha256(found).hexdigest()
        return found != data and digest not in self._receipts.digests(file)
