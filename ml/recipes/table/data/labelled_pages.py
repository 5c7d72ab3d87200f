"""The `document_pages` step: whole pages with all their tables, from documents and from `review`.

document_pages/index.parquet   each page's split. Its aliases are its document, then its tables.
document_pages/pages/          those from `review`. The others stay in `document_set`.
document_pages/<digest>        for a test page from `review`, the PDF or picture to extract from
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ml.datasets.splits import PRIORITY, Submission, assign_splits
from ml.engine import Config, Context
from ml.reading.parsing import BadRecord, printable
from ml.recipes.table.data.document_set import ANY_SPLIT, GROUPS, PAGES
from ml.recipes.table.data.examining import digest_of_pixels
from ml.recipes.table.data.shards import (
    Sample,
    Samples,
    ShardRow,
    ShardWriter,
    read_shard_index,
    write_shard_index,
)
from ml.recipes.table.documents.document import label_fields
from ml.recipes.table.formats import reviewed
from ml.recipes.table.formats.folder import Folder
from ml.recipes.table.metrics.layouts import layout_field
from ml.tables.boxes import scaled, turned_back
from ml.tables.cells import InvalidTable, with_boxes_moved
from ml.tables.exports.pictures import as_png
from ml.tables.pages.document import open_document
from ml.tables.pages.page import ImagePage
from ml.tables.pages.pdf import PdfPage
from ml.tables.table import Table

_FROM_REVIEW = -1
"""In place of the number of an entry of `documents`."""


def split_pages(config: Config, context: Context) -> dict[str, float]:
    """A page has the split of its document's tables, unless it shows one of another split."""
    pages, groups = list(_take_in_reviewed(context)), {}
    if folder := context.inputs.get("document_set"):
        groups = json.loads((folder / GROUPS).read_bytes())
        pages += read_shard_index(folder / PAGES, *ANY_SPLIT)
    pages = [
        replace(page, group=groups.get(page.group, page.group), aliases=(page.group, *page.aliases))
        for page in pages
    ]
    tables = read_shard_index(context.inputs["dataset"], "train", "val", "test")
    of_group = {placed.group: placed.split for placed in tables}
    of_table = {placed.digest: placed.split for placed in tables}
    others = [
        Submission(page, "", "", False, is_reserved=page.source == _FROM_REVIEW)
        for page in pages
        if page.group not in of_group
    ]
    pages = [replace(page, split=of_group[page.group]) for page in pages if page.group in of_group]
    pages += assign_splits(others, fill=False, merge=False).index
    index = {
        page.digest: page
        for page in sorted(pages, key=lambda page: PRIORITY[page.split])
        if all(of_table.get(digest) == page.split for digest in page.aliases[1:])
    }
    for page in pages:
        if page.digest not in index or index[page.digest].split != "test":
            (context.output / page.digest).unlink(missing_ok=True)
    write_shard_index(context.output, index.values())
    counts = Counter(page.split for page in index.values())
    return {f"{split}_rows": counts[split] for split in ("train", "val", "test")}


def _take_in_reviewed(context: Context) -> Iterator[ShardRow]:
    folders = [Folder(files) for files in context.sources.get("tables", ())]
    labels = [(f, name) for f in folders for name in f.files.hashes if reviewed.is_page_label(name)]
    if not labels:
        return
    (context.output / PAGES).mkdir()
    with ShardWriter(context.output / PAGES) as shards:
        for folder, name in context.progress(labels, "reading pages"):
            with suppress(BadRecord, InvalidTable):  # `dataset` has named it
                yield _add(folder, name, shards, context.output)


def _add(folder: Folder, name: str, shards: ShardWriter, output: Path) -> ShardRow:
    label = reviewed.PageLabel.parse(folder.read_label(name))
    picture = reviewed.picture_of(folder, name, label)
    page = ImagePage(picture)
    tables = [_on_overview(table, page) for table in label.tables]
    pdf = reviewed.beside(folder, name, ".pdf")
    fields = label_fields(1, page.overview_scale * (label.scale if pdf else 1), tables)
    with open_document(folder.files.read(pdf)) if pdf else nullcontext() as document:
        given = document.page(1) if document else page
        given = given if isinstance(given, PdfPage) and given.is_typeset else page
        back = partial(
            scaled, scale=1 / page.overview_scale / (1 if given is page else label.scale)
        )
        fields |= layout_field(given, [with_boxes_moved(table, back) for table in tables])
    crops = (table.cut_from(picture)[0] for table in label.tables)
    digests = tuple(digest_of_pixels(crop.convert("L")) for crop in crops)
    overview = as_png(page.overview)
    digest = hashlib.sha256(overview).hexdigest()[:32]
    (output / digest).write_bytes(folder.files.read(pdf) if pdf else as_png(picture))
    title = printable(f"{label.name}, page {label.page}")
    row = shards.add(Sample(title, overview, [], 0, json.dumps(fields)))
    split = reviewed.split_of(folder, name, label)
    return ShardRow(row, digest, split, source=_FROM_REVIEW, group=label.document, aliases=digests)


def _on_overview(table: reviewed.PlacedTable, page: ImagePage) -> Table:
    unturned = partial(turned_back, size=page.size, quarters=table.quarters)
    return with_boxes_moved(table.with_boxes(), lambda b: scaled(unturned(b), page.overview_scale))


def pages_in(context: Context, *splits: str) -> list[ShardRow]:
    """For a later step."""
    folder = context.inputs.get("document_pages")
    return read_shard_index(folder, *splits) if folder else []


def samples_of(pages: list[ShardRow], context: Context) -> Samples:
    """In the order of their digests, as `pages_in` gives them."""
    samples = Samples(Path(), ())
    for step, is_reviewed in (("document_set", False), ("document_pages", True)):
        if own := [page for page in pages if (page.source == _FROM_REVIEW) == is_reviewed]:
            samples += Samples(context.inputs[step] / PAGES, own)
    return samples


def document_of(page: ShardRow, context: Context) -> Path:
    if page.source == _FROM_REVIEW:
        return context.inputs["document_pages"] / page.digest
    return context.inputs["document_set"] / f"{page.aliases[0]}.pdf"


def keeps_its_detector(config: Any, inputs: Mapping[str, Path]) -> bool:
    """Whether `detector` only hands on that of the starting model."""
    if has_only_reviewed(inputs):
        pages = read_shard_index(inputs["document_pages"], "train")
        return config.train.max_steps == 0 or not pages
    return config.train.max_steps == 0 and "start" in inputs


def has_only_reviewed(inputs: Mapping[str, Path]) -> bool:
    return "page_set" not in inputs and "document_set" not in inputs
