"""An image or a PDF beside a label of the same name. Only our own JSON has boxes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from zipfile import ZipFile

from ml.reading.images import Pictures
from ml.reading.inputs import IMAGE_SUFFIXES
from ml.reading.parsing import BadRecord, Notes
from ml.recipes.table.formats.csv_label import parse_csv
from ml.recipes.table.formats.folder import Folder, Labelled, UnreadSample, split_by_folders
from ml.recipes.table.formats.grids import as_printed, with_accents_joined
from ml.recipes.table.formats.markup import parse_html
from ml.recipes.table.formats.own_json import (
    OWN_KEYS,
    TableFields,
    parse_own_json,
    with_sound_boxes,
)
from ml.recipes.table.formats.sources import LABEL_SUFFIXES, TableSource
from ml.tables.exports.workbook import OF_A_DOCUMENT
from ml.tables.table import Table

_NARROWEST_PAGE = 800  # pixels, as at 100 dpi
_WITHOUT_BOXES = [end for end in LABEL_SUFFIXES["pairs"] if end != ".json"]


def records(folder: Folder, name: str) -> Iterator[UnreadSample]:
    of_document = []
    if found := find_document(folder, name):
        from ml.recipes.table.formats import document_labels

        of_document = list(document_labels.records(folder, name, *found))
        if not found[1]:
            return iter(of_document)
    return iter(of_document or [folder.record(name, partial(_load, folder, name))])


def find_document(folder: Folder, name: str) -> tuple[str, int] | None:
    """The PDF or the pages of which a workbook or a JSON file has all the tables.

    If only an image's shape suggests a page, its area comes with it, and else 0.
    """
    if not name.lower().endswith((".xlsx", ".xlsm", ".json")):
        return None
    label = folder.place(name)
    images = find_images(folder, name)
    if not images:
        pdf = label.stem if label.stem.lower().endswith(".pdf") else f"{label.stem}.pdf"
        return next(((file, 0) for file in folder.find(name, [label.with_name(pdf)])), None)
    if len(images) > 1:
        return None
    if _is_extracted(folder, name):
        return images[0], 0
    if not name.lower().endswith(".json"):
        with suppress(BadRecord), closing(Pictures(folder.files.read(images[0]))) as pages:
            short, long = sorted(pages.size)
            if len(pages) > 1:
                return images[0], 0
            if short >= _NARROWEST_PAGE and 1.25 < long / short < 1.7:  # from Letter to Legal
                return images[0], short * long
    return None


def is_own_json(folder: Folder, name: str) -> bool:
    """Whether it is our JSON, and is the label.

    Beside a label in another format that is no older, it is only the prediction that was corrected.
    """
    if not OWN_KEYS.search(folder.start_of(name)):
        return False
    label = folder.place(name)
    others = [label.with_name(label.stem + end) for end in (*_WITHOUT_BOXES, ".xml")]
    arrival = folder.files.arrival
    return not any(arrival(other) >= arrival(name) for other in folder.find(name, others))


def _is_extracted(folder: Folder, name: str) -> bool:
    if name.lower().endswith(".json"):
        return bool(re.search(r'"tables"\s*:', folder.start_of(name)))
    # By its subject, or by its sheets' titles where a program has dropped that.
    with folder.files.open(name) as file, suppress(Exception), ZipFile(file) as archive:
        parts = {"xl/workbook.xml", "docProps/core.xml"}.intersection(archive.namelist())
        said = b"".join(archive.open(part).read(100_000) for part in parts)
        return OF_A_DOCUMENT.encode() in said or bool(re.search(rb'"Table \d+, pages? \d', said))
    return False


def find_images(folder: Folder, name: str) -> list[str]:
    label = folder.place(name)
    # `scan.png.html` is what `predict` writes where two images share a stem.
    endings = [""] if label.stem.lower().endswith(IMAGE_SUFFIXES) else IMAGE_SUFFIXES
    beside, apart = (
        [f"{parent}/{label.stem}{ending}" for ending in endings]
        for parent in (label.parent, label.parent.parent / "images")
    )
    return folder.find(name, beside) or folder.find(name, apart)


def _load(folder: Folder, name: str, notes: Notes) -> Labelled:
    label = folder.place(name)
    images = find_images(folder, name)
    if not images:
        raise BadRecord(f"it has no image beside it, such as {label.stem}.png")
    if len(images) > 1:
        raise BadRecord(f"it could be the label of {' or of '.join(images)}; keep one of them")
    image = folder.place(images[0])
    split = split_by_folders(label)
    if name.lower().endswith(".json"):
        fields = parse_own_json(folder.read_label(name), notes)
        if not isinstance(fields, TableFields):
            raise BadRecord("it has its `tables` too far down; put that key first")
        table = with_sound_boxes(fields.as_table())
        data = folder.files.read(images[0])
        is_reserved = fields.use is not None and split is None
        split = split or fields.use
        return Labelled(image.stem, data, table, split, None, fields.document, is_reserved)
    table = _parse(folder, name, notes)
    stems = dict.fromkeys((label.stem, image.stem))
    places = [label.with_name(stem + end) for stem in stems for end in _WITHOUT_BOXES]
    for rival in folder.find(name, places):
        if rival != name and find_images(folder, rival) == images:
            _compare(folder, name, table, rival, notes)
    return Labelled(image.stem, folder.files.read(images[0]), table, split)


def _parse(folder: Folder, name: str, notes: Notes) -> Table:
    kind = name.rpartition(".")[2].lower()
    settings = folder.files.settings
    assert isinstance(settings, TableSource)
    if kind in ("xls", "xlsb", "ods"):
        raise BadRecord(f".{kind} files are not read; save it as .xlsx")
    data = folder.read_label(name)
    if kind in ("xlsx", "xlsm"):
        from ml.recipes.table.formats.workbook import parse_xlsx

        table = parse_xlsx(data, notes, settings.decimal)
    elif kind in ("csv", "tsv"):
        table = parse_csv(data, notes)
    else:
        return with_accents_joined(parse_html(data, notes))
    return as_printed(table)


def _compare(folder: Folder, name: str, table: Table, rival: str, notes: Notes) -> None:
    try:
        other = _parse(folder, rival, set())
    except ValueError:
        return  # it is set aside for its own fault
    if _slots(other) != _slots(table):
        raise BadRecord(f"{rival} gives the same image another label; keep one of them")
    if other != table and name < rival:
        notes.add(
            "two labels of one image differ in their header rows, styles or spaces: "
            f"{rival} counts, and {name} does not"
        )


def _slots(table: Table) -> list[tuple[int, int, int, int, list[str]]]:
    return [(c.row, c.column, c.rowspan, c.colspan, c.text.split()) for c in table.cells]
