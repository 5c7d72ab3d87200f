"""PubTables-1M: PASCAL VOC boxes of rows, columns and spans, with the text in a words file."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import fmean

import numpy as np
from lxml import etree

from ml.datasets.settings import split_named
from ml.reading.inputs import IMAGE_SUFFIXES
from ml.reading.parsing import BadRecord, Notes, decode_text
from ml.recipes.table.formats.folder import Folder, Labelled, UnreadSample, missing
from ml.recipes.table.formats.grids import require_size
from ml.tables.boxes import Box, enclose
from ml.tables.cells import Cell
from ml.tables.table import Table
from ml.tables.words.fields import as_box
from ml.tables.words.files import read_words
from ml.tables.words.placement import as_listed, place_words

_MARGIN = 5
"""Pixels kept around the table; further out there are captions."""
_KINDS = {
    "table",
    "table row",
    "table column",
    "table column header",
    "table projected row header",
    "table spanning cell",
}


def records(folder: Folder, name: str) -> Iterator[UnreadSample]:
    yield folder.record(name, partial(_load, folder, name))


def _load(folder: Folder, name: str, notes: Notes) -> Labelled:
    label = folder.place(name)
    roots = (label.parent.parent, label.parent)
    stem = label.stem
    stems = [root / inner / stem for root in roots for inner in ("images", "")]
    image_places = [f"{place}{ending}" for place in stems for ending in IMAGE_SUFFIXES]
    words_places = [r / d / f"{stem}_words.json" for r in roots for d in ("words", "")]
    images, words_files = (folder.find(name, places) for places in (image_places, words_places))
    if not images:
        raise missing("image", roots[0] / "images" / f"{stem}.jpg")
    if not words_files:
        raise missing("words file", words_places[0])
    table = _grid(_objects(folder.read_label(name), notes))
    try:
        words = read_words(folder.read_label(words_files[0]), notes)
    except BadRecord as error:
        raise BadRecord(f"{words_files[0]}: {error}") from None
    # The words that lie outside the table are its caption and its footnotes.
    table = replace(place_words(table, words, as_listed), unplaced=())
    x0, y0, x1, y1 = map(math.floor, enclose(cell.box for cell in table.cells if cell.box))
    region = x0 - _MARGIN, y0 - _MARGIN, x1 + _MARGIN + 1, y1 + _MARGIN + 1
    split = split_named(label.parent.name)
    return Labelled(stem, folder.files.read(images[0]), table, split, region)


def _objects(data: bytes, notes: Notes) -> dict[str, list[Box]]:
    text = decode_text(data, notes).strip()
    if "<!ENTITY" in text:
        raise BadRecord("it declares XML entities, which are not expanded")
    try:
        parser = etree.XMLParser(
            encoding="utf-8", resolve_entities=False, no_network=True, remove_comments=True
        )
        root = etree.fromstring(text.encode(), parser)
    except etree.XMLSyntaxError as error:
        raise BadRecord(f"not valid XML: {error.msg}", error.lineno) from None
    for element in root.iter(etree.Element):
        element.tag = str(element.tag).rpartition("}")[2].rpartition(":")[2].lower() or "_"
    objects = defaultdict(list)
    for item in root.iterfind("object"):
        sides = [item.findtext(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")]
        try:
            objects[" ".join(item.findtext("name", "").lower().split())].append(as_box(sides))
        except BadRecord as error:
            raise BadRecord(str(error), item.sourceline) from None
    if unknown := set(objects) - _KINDS:
        notes.add(f"objects named '{min(unknown):.40}' mean nothing in PubTables-1M")
    return objects


def _grid(objects: dict[str, list[Box]]) -> Table:
    rows = sorted(((box[1], box[3]) for box in objects["table row"]), key=fmean)
    columns = sorted(((box[0], box[2]) for box in objects["table column"]), key=fmean)
    if not (rows and columns):
        raise BadRecord(f"it has {len(rows)} 'table row' and {len(columns)} 'table column' objects")
    require_size(len(rows), len(columns))

    def within(bands: list[tuple[float, float]], start: float, stop: float) -> range:
        return range(bisect_left(bands, start, key=fmean), bisect_right(bands, stop, key=fmean))

    spans = set()
    for box in objects["table spanning cell"] + objects["table projected row header"]:
        down, across = within(rows, box[1], box[3]), within(columns, box[0], box[2])
        if len(down) * len(across) > 1:
            spans.add((down[0], across[0], len(down), len(across)))
    covered = np.zeros((len(rows), len(columns)), bool)
    for row, column, rowspan, colspan in sorted(spans):
        if covered[row, column]:
            raise BadRecord(f"the cell at row {row + 1}, column {column + 1} overlaps another cell")
        covered[row : row + rowspan, column : column + colspan] = True
    singles = [(row, column, 1, 1) for row, column in np.argwhere(~covered).tolist()]
    cells = tuple(
        Cell(r, c, h, w, box=(columns[c][0], rows[r][0], columns[c + w - 1][1], rows[r + h - 1][1]))
        for r, c, h, w in (*sorted(spans), *singles)
    )
    header = [
        n for box in objects["table column header"] for n in within(rows, box[1], box[3])[-1:]
    ]
    return Table(len(rows), len(columns), cells, max(header, default=-1) + 1)
