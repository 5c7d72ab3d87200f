"""The `document_set` step, which labels the documents.

document_set/pages/      each page's overview with its label, also of those that are set aside
document_set/tables/     each sound table, cut out. `dataset` takes these in, and splits them.
document_set/<id>.pdf    for `evaluate`. A document's id is the start of its SHA-256.
document_set/groups.json for each document, the group whose split it has
"""

import hashlib
import json
import marshal
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, ImageDraw

from ml.datasets.intake import Intake
from ml.datasets.splits import PRIORITY
from ml.engine import Config, Context, InputError, SourceFiles
from ml.reading.images import decode_image
from ml.reading.parsing import BadRecord, printable
from ml.recipes.table.data.examining import digest_of_pixels
from ml.recipes.table.data.shards import (
    Sample,
    Samples,
    ShardRow,
    ShardWriter,
    read_shard_index,
    write_shard_index,
)
from ml.recipes.table.data.sharing import memo_name
from ml.recipes.table.documents.converters import require_programs
from ml.recipes.table.documents.document import MOST_BYTES, ReadDocument, ReadPage, read_document
from ml.recipes.table.documents.templates import templates_of
from ml.recipes.table.formats.folder import split_by_folders
from ml.tables.exports.pictures import RED, contact_sheet, mark_cells
from ml.tables.files.workers import OnPage, Stopped, Workers
from ml.tables.table import Table
from ml.tables.words.fields import read_limited

PAGES, TABLES, GROUPS = "pages", "tables", "groups.json"
ANY_SPLIT = (None, "train", "val", "test")
REFUSED = "refused"
"""In place of the split of a page that is set aside."""
_LARGE_TEMPLATE = 0.25  # of all tables
_LOWEST_OF_TRAIN = "19"  # a group below this is in the test set


class _File(NamedTuple):
    id: str
    entry: int
    name: str


@dataclass
class Tally:
    """What became of the documents and their pages."""

    rejected: Intake[ShardRow] = field(default_factory=lambda: Intake("documents"))
    counts: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    """How many pages each keeps out."""


def build_document_set(config: Config, context: Context) -> dict[str, float]:
    tally = take_in_documents(context.sources["documents"], context.output, context)
    tally.rejected.report(context)
    if not tally.counts["tables"]:
        raise InputError(f"no document has a sound, tagged table:{tally.rejected.examples()}")
    for name, splits in (("samples.png", ANY_SPLIT), ("set_aside.png", [REFUSED])):
        if index := read_shard_index(context.output / PAGES, *splits)[:8]:
            pages = Samples(context.output / PAGES, index)
            pictures = [with_label(pages[number]) for number in range(len(pages))]
            contact_sheet(pictures, columns=4, tile=(300, 400)).save(context.output / name)
            context.attach(context.output / name)
    return dict(tally.counts)


def take_in_documents(entries: Sequence[SourceFiles], folder: Path, context: Context) -> Tally:
    tally = Tally()
    sketches: dict[str, bytes] = {}
    pages: list[ShardRow] = []
    tables: list[ShardRow] = []
    for name in (PAGES, TABLES):
        (folder / name).mkdir(parents=True)
    with ShardWriter(folder / PAGES) as page_shards, ShardWriter(folder / TABLES) as table_shards:
        for file, document in _read_all(entries, context):
            files = entries[file.entry]
            path = str(files.root / file.name)
            if isinstance(document, str):
                tally.rejected.reject(path, None, BadRecord(document))
                tally.counts["documents_set_aside"] += 1
                continue
            (folder / f"{file.id}.pdf").write_bytes(document.converted or files.read(file.name))
            sketches[file.id] = document.sketch
            tally.counts.update(documents=1, pages_read=document.length)
            place = Path(printable(files.undated(file.name)))
            row = partial(ShardRow, source=file.entry, group=file.id)
            split = split_by_folders(place)
            for page in map(ReadPage._make, document.pages):
                name = f"{place.stem}-page-{page.number}"
                digests = []
                for number, (image, label) in enumerate(page.crops, 1):
                    digests.append(digest_of_pixels(decode_image(image).convert("L")))
                    sample = Sample(f"{name}-table-{number}", image, [], 0, label)
                    tables.append(row(table_shards.add(sample), digests[-1], split))
                sample = Sample(name, page.overview, [], 0, page.label, is_typeset=True)
                digest = hashlib.sha256(page.overview).hexdigest()[:32]
                own = REFUSED if page.reasons else split
                pages.append(row(page_shards.add(sample), digest, own, aliases=tuple(digests)))
                _count(page, path, tally)
    write_shard_index(folder / PAGES, pages)
    write_shard_index(folder / TABLES, tables)
    sizes = Counter(page.group for page in pages if page.split != REFUSED for _ in page.aliases)
    (folder / GROUPS).write_text(json.dumps(_groups(sketches, sizes, context)))
    return tally


def _count(page: ReadPage, path: str, tally: Tally) -> None:
    tally.counts.update(tables=len(page.crops), ragged_tables=page.ragged)
    tally.counts["pages_set_aside" if page.reasons else "pages"] += 1
    for reason in dict.fromkeys(page.reasons):
        tally.reasons[reason] += 1
        tally.rejected.reject(path, None, BadRecord(f"page {page.number} has {reason}"))


def _read_all(
    entries: Sequence[SourceFiles], context: Context
) -> Iterator[tuple[_File, ReadDocument | str]]:
    """Each document once, oldest first, or why it is set aside. Only new ones are worked on."""
    listed = sorted(
        (files.arrival(name), _File(digest[:32], entry, name))
        for entry, files in enumerate(entries)
        for name, digest in files.hashes.items()
        if not Path(name).name.startswith("~$")  # Office's lock on an open file
    )
    distinct: dict[str, _File] = {}
    for _, file in listed:  # of equal files, one in a held-out folder counts
        distinct[file.id] = max(distinct.get(file.id, file), file, key=_held_out_by_folder)
    memo = context._spreader(f"documents-{memo_name()}").memo

    def key(file: _File) -> str:
        return file.id + Path(file.name).suffix.lower()

    def recalled(file: _File) -> bytes | None:
        return memo.recall([key(file)]).get(key(file)) if memo else None

    new = [file for file in distinct.values() if not recalled(file)]
    require_programs(str(entries[file.entry].root / file.name) for file in new)
    with closing(Workers(partial(_read, entries), new)) as workers:
        for file in context.progress(distinct.values(), "reading documents"):
            if (data := recalled(file)) is None:
                try:
                    data = workers.result(file, lambda *_: None)
                except InputError:  # the file has changed
                    raise
                except Exception as error:  # not kept, since another try may succeed
                    is_known = isinstance(error, Stopped | OSError)
                    data = marshal.dumps(
                        str(error) if is_known else f"reading it failed: {error!r}"
                    )
                else:
                    if memo:
                        memo.keep({key(file): data})
            result = marshal.loads(data)
            yield file, result if isinstance(result, str) else ReadDocument(*result)


def _held_out_by_folder(file: _File) -> int:
    return PRIORITY[split_by_folders(Path(file.name))]


def _read(entries: Sequence[SourceFiles], file: _File, on_page: OnPage) -> bytes:
    files = entries[file.entry]
    try:
        with files.open(file.name) as opened:
            data = read_limited(opened, MOST_BYTES)
        return marshal.dumps(tuple(read_document(data, Path(file.name).suffix.lower(), on_page)))
    except BadRecord as error:
        return marshal.dumps(str(error))


def _groups(sketches: dict[str, bytes], sizes: Counter[str], context: Context) -> dict[str, str]:
    """A group's first digits decide its split, so those of a few are chosen here."""
    templates = templates_of(sketches)
    if len({templates[name] for name in sizes}) < min(3, len(sizes)):
        context.warn(
            "the documents are near-copies of fewer than three templates, so they are split one "
            "by one. The scores hold only for more documents of these templates"
        )
        templates = {name: name for name in sketches}
    totals: Counter[str] = Counter()
    for name, size in sizes.items():
        totals[templates[name]] += size
    large = {name for name, size in totals.items() if size > _LARGE_TEMPLATE * totals.total()}
    chosen = {name: f"ff{name[2:]}" for name in large}  # or it could take most tables from train
    if totals and not any(chosen.get(name, name) < _LOWEST_OF_TRAIN for name in totals):
        first = min(totals, key=lambda name: (totals[name] if name in large else 0, name))
        chosen[first] = f"00{first[2:]}"
    return {name: chosen.get(template, template) for name, template in templates.items()}


def label_of(page: Sample) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(page.table or "")
    return fields | {"tables": [Table.from_json(table) for table in fields["tables"]]}


def with_label(page: Sample) -> Image.Image:
    """Its cells, and in red what keeps it out."""
    picture, label = page.picture().convert("RGB"), label_of(page)
    for table in label["tables"]:
        mark_cells(picture, table.cells, table.header_rows, ())
    pen = ImageDraw.Draw(picture)
    for box, reason in label["refused"]:
        pen.rectangle(box, outline=RED, width=3)
        corner = box[0], max(0, box[1] - 22)
        pen.text(corner, reason, RED, font_size=18, stroke_width=3, stroke_fill="white")
    return picture
