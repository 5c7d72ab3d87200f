"""PubTabNet's structure tokens and cells, which SynthTabNet, FinTabNet and PPOCRLabel share."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from ml.reading.parsing import BadRecord
from ml.recipes.table.core.table import Cell, Table
from ml.recipes.table.core.tokens import split_tokens
from ml.recipes.table.formats.parsing import as_box, field, strings
from ml.recipes.table.formats.placing import parse_span, place_rows

_TAG = re.compile(r"<(/?)(\w+)([^<>]*)>")
_SPAN = re.compile(r"""(rowspan|colspan)\s*=\s*["']?([^"'\s]*)""")


def parse_table(html: Any) -> Table:
    grid = parse_structure(strings(field(html, "structure", dict), "tokens"))
    return with_contents(grid, field(html, "cell" if "cell" in html else "cells", list))


def parse_structure(tokens: list[str]) -> Table:
    rows: list[list[Cell]] = []
    header_rows, in_header = 0, False
    for closing, tag, attributes in _TAG.findall("".join(tokens).lower()):
        if tag in ("thead", "tbody", "tfoot"):
            in_header = tag == "thead" and not closing
        elif tag == "tr" and not closing:
            if in_header and header_rows != len(rows):
                raise BadRecord("it has header rows below body rows")
            header_rows += in_header
            rows.append([])
        elif tag in ("td", "th") and not closing:
            if not rows:
                raise BadRecord("it has a cell outside any row")
            spans = dict(_SPAN.findall(attributes))
            rowspan, colspan = (parse_span(n, spans.get(n)) for n in ("rowspan", "colspan"))
            rows[-1].append(Cell(0, 0, rowspan, colspan))
    return place_rows(rows, header_rows)


def with_contents(grid: Table, contents: list[Any]) -> Table:
    if len(contents) != len(grid.cells):
        raise BadRecord(
            f"its structure has {len(grid.cells)} cells, but {len(contents)} are listed"
        )
    cells = []
    for cell, content in zip(grid.cells, contents, strict=True):
        text, marks = split_tokens(strings(content, "tokens"))
        # Some sets give an empty cell a box, which hugs no text and fills no cell.
        box = as_box(content["bbox"]) if content.get("bbox") and text.strip() else None
        cells.append(replace(cell, text=text, marks=marks, text_box=box))
    return replace(grid, cells=tuple(cells))
