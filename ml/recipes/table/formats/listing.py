"""Readers of label formats. Each lists a file's records cheaply, and loads them one by one."""

from __future__ import annotations

import hashlib
import heapq
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from ml.reading.parsing import BadRecord, Notes
from ml.recipes.table import synthetic
from ml.recipes.table.formats import otsl, pairs, pubtables1m, pubtabnet, reviewed
from ml.recipes.table.formats.folder import Folder, Labelled, UnreadSample
from ml.recipes.table.formats.sources import LABEL_SUFFIXES, ImageSource, TableSource
from ml.tables.exports.pictures import as_png
from ml.tables.model import ready_model
from ml.tables.pages.crop import cut_out
from ml.tables.pages.document import choose_pages, open_document
from ml.tables.regions.finding import find_tables

_READERS: dict[str, Callable[[Folder, str], Iterator[UnreadSample]]] = {
    "pubtables1m": pubtables1m.records,
    "pubtabnet": pubtabnet.records,
    "synthtabnet": pubtabnet.records,
    "fintabnet": pubtabnet.records,
    "ppocrlabel": pubtabnet.records,
    "otsl": otsl.records,
    "pairs": pairs.records,
}
_LONG = (".jsonl", ".parquet", ".txt")
"""Files of records that hold their data until they are loaded."""
_PAGE_PARTS = re.compile(
    r"/(sheet\d{3}|tabstrip)\.html?$|(_files|\.fld)/(header|saved_resource[^/]*)\.html?$"
)


def counted_records(folders: Sequence[Folder]) -> tuple[Iterable[UnreadSample], int | None]:
    """With their number, unless that could be known only by finding the tables of documents."""
    if any(map(_has_documents, folders)):
        return _records(folders), None
    if any(name.lower().endswith(_LONG) for folder in folders for name in folder.files.hashes):
        return _records(folders), sum(1 for _ in _records(folders))
    records = list(_records(folders))
    return records, len(records)


def _records(folders: Sequence[Folder]) -> Iterator[UnreadSample]:
    generated = 0
    for number, folder in enumerate(folders):
        settings = folder.files.settings
        assert isinstance(settings, TableSource | ImageSource)
        if isinstance(settings, ImageSource):
            records: Iterable[UnreadSample] = _unlabelled(folder)
        elif settings.synthetic:
            numbers = range(generated, generated + settings.synthetic)
            generated += settings.synthetic
            records = _synthetic(folder, numbers, bool(settings.simple))
        else:
            records = _labelled(folder, settings)
        if settings.limit:
            # By a hash, so that every split keeps its share and the choice hardly moves over time.
            records = heapq.nsmallest(settings.limit, records, key=_lot)
        for record in records:
            record.entry = number
            yield record


def _lot(record: UnreadSample) -> bytes:
    return hashlib.sha256(record.name.encode(errors="replace")).digest()


def _labelled(folder: Folder, settings: TableSource) -> Iterator[UnreadSample]:
    for name in folder.files.hashes:
        folder.begin_label()
        kind = settings.format_of(name)
        if kind and reviewed.is_page_label(name):
            yield from reviewed.records(folder, name)
        elif kind and _is_label(folder, name, kind):
            records = _READERS[kind](folder, name)
            yield next(records, None) or folder.bad_record(name, "it is empty")
            yield from records


def _is_label(folder: Folder, name: str, kind: str) -> bool:
    """Other files have the same endings: `latest.txt`, or those that Office saves with a page."""
    place = folder.place(name)
    if name.lower().endswith(".json"):
        return pairs.is_own_json(folder, name)
    if kind == "pairs":
        return not _PAGE_PARTS.search(name) or bool(pairs.find_images(folder, name))
    if kind == "pubtables1m" and not pairs.find_images(folder, name):
        return bool(re.search(r"<(\w+:)?(annotation|object)\b", folder.start_of(name), re.I))
    if kind == "ppocrlabel" and place.name.lower() not in LABEL_SUFFIXES[kind]:
        return folder.start_of(name).startswith("{")
    return True


def _synthetic(folder: Folder, numbers: range, simple: bool) -> Iterator[UnreadSample]:
    def load(name: str, number: int, _: Notes) -> Labelled:
        return Labelled(name, *synthetic.generate(number, simple))

    for number in numbers:
        name = f"synthetic-{number:06}"
        yield UnreadSample(
            folder, f"{name} {simple}", name, partial(load, name, number), synthetic=True
        )


def _unlabelled(folder: Folder) -> Iterator[UnreadSample]:
    def load(name: str, _: Notes) -> Labelled:
        return Labelled(folder.place(name).stem, folder.files.read(name), None)

    for name in folder.files.hashes:
        folder.begin_label()
        if name.lower().endswith(".pdf"):
            yield from _tables_of_pdf(folder, name)
        else:
            yield folder.record(name, partial(load, name))


def _has_documents(folder: Folder) -> bool:
    files = folder.files
    if isinstance(files.settings, ImageSource):
        return any(name.lower().endswith(".pdf") for name in files.hashes)
    return any(
        pairs.find_document(folder, name)
        for name in files.hashes
        if not name.endswith(("_words.json", reviewed.ENDING))
    )


def _tables_of_pdf(folder: Folder, name: str) -> Iterator[UnreadSample]:
    def load(place: str, image: bytes, _: Notes) -> Labelled:
        group = folder.files.hashes[name][:32]
        return Labelled(f"{folder.place(name).stem}-{place}", image, None, group=group)

    try:
        tables = _cut_out_tables(folder.files.read(name))
    except BadRecord as error:
        yield folder.bad_record(name, str(error))
        return
    if not tables:
        yield folder.bad_record(name, "no table was found in it")
    for place, image in tables.items():
        record = folder.record(name, partial(load, place, image))
        yield replace(record, name=f"{record.name}:{place}")


def _cut_out_tables(pdf: bytes) -> dict[str, bytes]:
    """PNG files of the tables that `ready` finds, by their places. Raises `BadRecord`."""
    files = {}
    with open_document(pdf) as document:
        for number in choose_pages(None, len(document))[0]:
            page, regions, _ = find_tables(document.page(number), ready_model().detector)
            for count, (box, _) in enumerate(regions, 1):
                crop = cut_out(page, box, for_reading=False)
                files[f"page-{number}-table-{count}"] = as_png(crop.image)
    return files
