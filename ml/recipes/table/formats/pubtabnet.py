"""PubTabNet: JSON Lines of structure tokens and cells, with the images in `<split>/`."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from ml.engine import SourceFiles
from ml.recipes.table.formats.records import (
    SPLIT_NAMES,
    BadRecord,
    Companions,
    Labelled,
    Record,
    as_box,
    field,
    parse_json,
)
from ml.recipes.table.table import MAX_SLOTS, Cell, Table, split_tokens

_TAG = re.compile(r"<(/?)(\w+)([^>]*)>")
_SPAN = re.compile(r"""(rowspan|colspan)\s*=\s*["']?([^"'\s]*)""")


def records(files: SourceFiles) -> Iterator[Record]:
    companions = Companions(files)
    for name in (name for name in files.hashes if name.lower().endswith(".jsonl")):
        with files.open(name) as file:
            wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            file.seek(0)
            errors = "replace" if wide else "surrogateescape"
            lines = io.TextIOWrapper(file, "utf-16" if wide else "utf-8-sig", errors)
            for number, line in enumerate(lines, 1):
                if line.strip():
                    load = partial(_load, files, companions, name, line.strip())
                    yield Record.of(files, name, load, number)


def parse_table(html: Any) -> Table:
    structure = _strings(field(html, "structure", dict))
    cells, rows, header_rows = _place_cells("".join(structure).lower())
    contents = field(html, "cell" if "cell" in html else "cells", list)
    if len(contents) != len(cells):
        raise BadRecord(f"its structure has {len(cells)} cells, but {len(contents)} are listed")
    if not cells:
        raise BadRecord("it has no cells")
    filled = []
    for cell, content in zip(cells, contents, strict=True):
        text, marks = split_tokens(_strings(content))
        box = None if content.get("bbox") is None else as_box(content["bbox"])
        filled.append(replace(cell, text=text, marks=marks, text_box=box))
    columns = max(cell.column + cell.colspan for cell in cells)
    return Table(rows, columns, tuple(filled), header_rows)


def _load(files: SourceFiles, companions: Companions, name: str, line: str) -> Labelled:
    if re.search("[\udc80-\udcff]", line):
        raise BadRecord("the line is not UTF-8; save the file as UTF-8")
    values = parse_json(line)
    filename, split = field(values, "filename", str), str(values.get("split") or "")
    if split and split.lower() not in SPLIT_NAMES:
        raise BadRecord(f"its split is '{split}', not train, val or test")
    folder = PurePosixPath(files.undated(name)).parent
    places = [folder / part / filename for part in (split, f"images/{split}", "images", "")]
    image = companions.find(name, places)
    if image is None:
        raise BadRecord(f"its image {places[0]} is missing")
    table = parse_table(field(values, "html", dict))
    stem = PurePosixPath(filename).stem
    return Labelled(stem, files.read(image), table, SPLIT_NAMES.get(split.lower()))


def _strings(owner: Any) -> list[str]:
    tokens = field(owner, "tokens", list)
    if not all(isinstance(token, str) for token in tokens):
        raise BadRecord("'tokens' should be a list of strings")
    return tokens


def _place_cells(structure: str) -> tuple[list[Cell], int, int]:
    """As a browser does: each cell takes its row's first slot that no cell above reaches into."""
    cells: list[Cell] = []
    busy_until: dict[int, int] = {}
    row, column, header_rows, in_header = -1, 0, 0, False
    for closing, tag, attributes in _TAG.findall(structure):
        if tag in ("thead", "tbody", "tfoot"):
            in_header = tag == "thead" and not closing
        elif tag == "tr" and not closing:
            row, column = row + 1, 0
            if in_header and header_rows != row:
                raise BadRecord("it has header rows below body rows")
            header_rows += in_header
        elif tag in ("td", "th") and not closing:
            if row < 0:
                raise BadRecord("it has a cell outside any row")
            while busy_until.get(column, 0) > row:
                column += 1
            cell = Cell(row, column, **_spans(attributes, column))  # type: ignore[arg-type]
            busy_until |= dict.fromkeys(range(column, column + cell.colspan), row + cell.rowspan)
            cells.append(cell)
            column += cell.colspan
    return cells, row + 1, header_rows


def _spans(attributes: str, column: int) -> dict[str, int]:
    spans = dict(_SPAN.findall(attributes))
    for name, value in spans.items():
        if not re.fullmatch(r"[0-9]{1,6}", value) or column + int(value) > MAX_SLOTS:
            raise BadRecord(f'{name}="{value:.20}" is not a usable span')
    return {name: int(value) for name, value in spans.items()}
