"""Serves `trainwright check`: what `dataset` would make of the sources, with nothing stored."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import median_low
from typing import Any

from jinja2 import Template

from ml.datasets.intake import findings
from ml.datasets.splits import Submission
from ml.engine import Context, InputError
from ml.reading.receipts import Receipts
from ml.recipes.table.aligning.aligner import Aligner, Refusal
from ml.recipes.table.data.corpus import IMAGES, TABLES, sift_images
from ml.recipes.table.data.document_set import (
    ANY_SPLIT,
    PAGES,
    REFUSED,
    take_in_documents,
    with_label,
)
from ml.recipes.table.data.intake import TableIntake, take_in
from ml.recipes.table.data.pages import take_in_pages
from ml.recipes.table.data.shards import Sample, Samples, ShardRow, ShardWriter, read_shard_index
from ml.tables.exports.pictures import as_png
from ml.tables.exports.text import to_page
from ml.tables.table import Table

_RECEIPTS = ".trainwright-exported"
"""Apart from those of `predict`, which would otherwise take these labels for its own results."""
_DRAWN = 100  # pages
_OVERVIEW = Template(
    """<!DOCTYPE html><meta charset="utf-8"><title>Pages of the documents</title>
<style>body { font-family: sans-serif } img { height: 34rem; border: 1px solid #bbb }</style>
<p>Header cells are blue, merged ones orange, and the others green. Red keeps a page out.</p>
{% for kind, names in kinds.items() %}<h2>{{ kind|capitalize }}</h2>
{% for name in names %}<a href="{{ name|urlencode }}"><img src="{{ name|urlencode }}"
title="{{ name }}"></a> {% endfor %}{% endfor %}""",
    autoescape=True,
)


def check_sources(
    configs: Mapping[str, Any], context: Context, export: Path | None
) -> dict[str, Any]:
    tables = TableIntake()
    sizes: dict[str, list[int]] = defaultdict(list)
    exporter = _Exporter(export, context) if export else None
    documents, tally = None, None
    if entries := context.sources.get("documents"):
        documents = context.output / "documents"
        tally = take_in_documents(entries, documents, context)
        if exporter:
            exporter.draw_pages(documents / PAGES)
    # The output is a temporary folder. Copies can be sought only once every split is known.
    (context.output / TABLES).mkdir()
    with ShardWriter(context.output / TABLES) as shards:
        for submission, sample in tables.read(
            context.sources.get("tables", ()), context, documents
        ):
            table = sample.label()
            shards.add(sample)
            for name, size in _sizes(sample, table).items():
                sizes[name].append(size)
            if exporter and not submission.placed.is_tagged:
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
    if tally:
        statistics |= {
            "documents": dict(tally.counts),
            "pages_set_aside": dict(tally.reasons.most_common()),
        }
        rejected += tally.rejected.rejected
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
    aligner = Aligner(Path(start) if start else None, "cpu")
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


def _file_name(sample: Sample) -> str:
    return re.sub(r"^\.|[/\\\0]", "_", sample.id)[:200] or "_"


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
        name = base = _file_name(sample)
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
        self._write_all(pair)

    def draw_pages(self, shards: Path) -> None:
        """Some of the accepted ones and of those set aside for each reason, chosen at random."""
        names: dict[str, list[str]] = defaultdict(list)
        for splits in (ANY_SPLIT, [REFUSED]):
            index = read_shard_index(shards, *splits)
            pages = Samples(shards, index)
            for number in self._context.progress(range(len(pages)), "drawing pages"):
                page = pages[number]
                label = json.loads(page.table or "")
                kind = "accepted" if label["tables"] else "accepted without a table"
                kind = f"set aside for {label['refused'][0][1]}" if label["refused"] else kind
                if len(names[kind]) < (_DRAWN if kind == "accepted" else _DRAWN // 5):
                    stem = f"{_file_name(page)}-{index[number].digest[:4]}"
                    name = f"{kind.replace(' ', '-')}/{stem}.png"
                    names[kind].append(name)
                    self._write_all({self._folder / "pages" / name: as_png(with_label(page))})
        overview = _OVERVIEW.render(kinds=dict(sorted(names.items())))
        self._write_all({self._folder / "pages" / "index.html": overview.encode()})

    def _write_all(self, files: Mapping[Path, bytes]) -> None:
        """Or none, if a person has changed one."""
        for file, data in files.items():
            if self._is_a_persons(file, data):
                self._context.warn(
                    f"{file} is not as --export wrote it, so this pair is kept; "
                    "remove the file to export it again"
                )
                return
        for file, data in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            self._receipts.add(file, hashlib.sha256(data).hexdigest())
            file.write_bytes(data)

    def _is_a_persons(self, file: Path, data: bytes) -> bool:
        if not file.exists():
            return False
        found = file.read_bytes()
        digest = hashlib.sha256(found).hexdigest()
        return found != data and digest not in self._receipts.digests(file)
