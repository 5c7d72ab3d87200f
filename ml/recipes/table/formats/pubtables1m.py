"""PubTables-1M: PASCAL VOC boxes of rows, columns and spans, with the text in a words file."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

import numpy as np
from lxml import etree

from ml.engine import SourceFiles
from ml.recipes.table.formats.records import (
    SPLIT_NAMES,
    BadRecord,
    Companions,
    Labelled,
    Record,
    as_box,
    decode_text,
    field,
    parse_json,
)
from ml.recipes.table.settings import IMAGE_SUFFIXES
from ml.recipes.table.table import MAX_SLOTS, Box, Cell, Table, enclose

_MARGIN = 5
"""Pixels kept around the table; further out there are captions."""

Word = tuple[Box, str]


def records(files: SourceFiles) -> Iterator[Record]:
    companions = Companions(files)
    for name in files.hashes:
        if name.lower().endswith(".xml"):
            yield Record.of(files, name, partial(_load, files, companions, name))


def _load(files: SourceFiles, companions: Companions, name: str) -> Labelled:
    label = PurePosixPath(files.undated(name))
    roots, stem = (label.parent.parent, label.parent), label.stem
    image_places = [
        r / d / f"{stem}{s}" for r in roots for d in ("images", "") for s in IMAGE_SUFFIXES
    ]
    words_places = [r / d / f"{stem}_words.json" for r in roots for d in ("words", "")]
    image, words = (companions.find(name, places) for places in (image_places, words_places))
    if image is None:
        raise BadRecord(f"its image {roots[0] / 'images' / stem}.jpg is missing")
    if words is None:
        raise BadRecord(f"its words file {words_places[0]} is missing")
    table = _grid(_objects(files.read(name)))
    try:
        table = _with_words(table, _words(files.read(words)))
    except BadRecord as error:
        raise BadRecord(f"{words}: {error}") from None
    x0, y0, x1, y1 = map(math.floor, enclose(cell.box for cell in table.cells if cell.box))
    region = x0 - _MARGIN, y0 - _MARGIN, x1 + _MARGIN + 1, y1 + _MARGIN + 1
    split = SPLIT_NAMES.get(label.parent.name.lower())
    return Labelled(stem, files.read(image), table, split, region)


def _objects(data: bytes) -> dict[str, list[Box]]:
    try:
        parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)
        root = etree.fromstring(data.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise BadRecord(f"not valid XML: {error.msg}") from None
    objects = defaultdict(list)
    for item in root.iterfind("{*}object"):
        sides = [item.findtext(f"{{*}}bndbox/{{*}}{s}") for s in ("xmin", "ymin", "xmax", "ymax")]
        box = as_box(sides)
        if not math.isfinite(sum(box)):
            raise BadRecord(f"the box at line {item.sourceline} is not finite")
        objects[item.findtext("{*}name", "").strip().lower()].append(box)
    return objects


def _grid(objects: dict[str, list[Box]]) -> Table:
    rows = sorted((box[1], box[3]) for box in objects["table row"])
    columns = sorted((box[0], box[2]) for box in objects["table column"])
    if not 0 < len(rows) * len(columns) <= MAX_SLOTS:
        raise BadRecord(f"it has {len(rows)} 'table row' and {len(columns)} 'table column' objects")

    def within(bands: list[tuple[float, float]], start: float, stop: float) -> list[int]:
        return [n for n, (low, high) in enumerate(bands) if start <= (low + high) / 2 <= stop]

    spans = set()
    for box in objects["table spanning cell"] + objects["table projected row header"]:
        down, across = within(rows, box[1], box[3]), within(columns, box[0], box[2])
        if len(down) * len(across) > 1:
            spans.add((down[0], across[0], len(down), len(across)))
    covered = np.zeros((len(rows), len(columns)), bool)
    for row, column, rowspan, colspan in spans:
        covered[row : row + rowspan, column : column + colspan] = True
    singles = [(row, column, 1, 1) for row, column in np.argwhere(~covered).tolist()]
    cells = tuple(
        Cell(r, c, h, w, box=(columns[c][0], rows[r][0], columns[c + w - 1][1], rows[r + h - 1][1]))
        for r, c, h, w in (*sorted(spans), *singles)
    )
    header = [n for box in objects["table column header"] for n in within(rows, box[1], box[3])]
    return Table(len(rows), len(columns), cells, max(header, default=-1) + 1)


def _words(data: bytes) -> list[Word]:
    """In the file's order, which is the order of reading."""
    words = parse_json(decode_text(data))
    if not isinstance(words, list):
        raise BadRecord("it should be a list of words")
    return [(as_box(field(word, "bbox", list)), field(word, "text", str)) for word in words]


def _with_words(table: Table, words: list[Word]) -> Table:
    """A word goes to the cell that it overlaps most, if half of it is in the table at all."""
    regions = np.array([cell.box for cell in table.cells])
    owned: dict[int, list[Word]] = defaultdict(list)
    for box, text in words:
        sides = np.minimum(regions[:, 2:], box[2:]) - np.maximum(regions[:, :2], box[:2])
        shared = sides.clip(0).prod(axis=1)
        if shared.sum() > (box[2] - box[0]) * (box[3] - box[1]) / 2 and text.strip():
            owned[int(shared.argmax())].append((box, text.strip()))
    cells = list(table.cells)
    for index, own in owned.items():
        boxes, texts = zip(*own, strict=True)
        cells[index] = replace(cells[index], text=" ".join(texts), text_box=enclose(boxes))
    return replace(table, cells=tuple(cells))
