"""Hugging Face's OTSL sets: Parquet rows, each with its image and one token for each slot."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import AliasPath, BaseModel, Field, StrictBytes

from ml.reading.parsing import BadRecord, Notes
from ml.recipes.table.formats.folder import Folder, Labelled, UnreadSample, stated_split
from ml.recipes.table.formats.grids import require_size
from ml.recipes.table.formats.pubtabnet import Content, with_contents
from ml.tables.cells import Cell
from ml.tables.table import Table
from ml.tables.words.fields import validated

_COLUMNS = ("filename", "split", "imgid", "cells", "otsl", "html", "image")
_STARTS = ("fcel", "ecel", "ched", "rhed", "srow")


class _Label(BaseModel):
    otsl: list[str]
    cells: list[list[Content] | Content]
    html: list[str] | None = None


class _Picture(BaseModel):
    data: StrictBytes = Field(validation_alias=AliasPath("image", "bytes"))


def records(folder: Folder, name: str) -> Iterator[UnreadSample]:
    """A record's `line` is its row, from 1."""
    with folder.files.open(name) as file:
        number = 0
        try:
            parquet = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            columns = [column for column in _COLUMNS if column in parquet.schema_arrow.names]
            if lacking := {"cells", "otsl", "image"} - set(columns):
                raise ValueError(f"it lacks the columns {', '.join(sorted(lacking))}")
            for batch in parquet.iter_batches(16, columns=columns, use_threads=False):
                for row in batch.to_pylist():
                    number += 1
                    yield folder.record(name, partial(_load, name, number, row), number)
        except (pa.ArrowException, OSError, ValueError) as error:
            rest = f"from row {number + 1} on, " if number else ""
            yield folder.bad_record(
                name, f"{rest}it cannot be read as OTSL Parquet: {error!s:.200}"
            )


def parse_table(row: Any) -> Table:
    label = validated(_Label, row)
    slots: list[list[str]] = [[]]
    for token in label.otsl:
        if token == "nl":
            slots.append([])
        else:
            slots[-1].append(token)
    slots = slots if slots[-1] else slots[:-1]
    widths = sorted(set(map(len, slots)))
    if len(widths) > 1:
        raise BadRecord(f"its rows are ragged, with {widths[0]} to {widths[-1]} slots")
    require_size(len(slots), max(widths, default=0))
    grid = Table(len(slots), widths[0], tuple(_cells(slots)))
    listed = [c for part in label.cells for c in (part if isinstance(part, list) else [part])]
    return replace(with_contents(grid, listed), header_rows=_header_rows(label, slots))


def _load(name: str, number: int, row: dict[str, Any], notes: Notes) -> Labelled:
    image = validated(_Picture, row).data
    filename = row.get("filename") or row["image"].get("path")
    fallback = f"{PurePosixPath(name).stem}-{number}"
    stem = PurePosixPath(str(filename)).stem if filename else fallback
    return Labelled(stem, image, parse_table(row), stated_split(row.get("split")))


def _cells(slots: list[list[str]]) -> Iterator[Cell]:
    for row, tokens in enumerate(slots):
        for column, token in enumerate(tokens):
            if token in _STARTS:
                right = (tokens[n] for n in range(column + 1, len(tokens)))
                below = (slots[n][column] for n in range(row + 1, len(slots)))
                rowspan = 1 + len(list(takewhile("ucel".__eq__, below)))
                colspan = 1 + len(list(takewhile("lcel".__eq__, right)))
                yield Cell(row, column, rowspan, colspan)
            elif token not in ("lcel", "ucel", "xcel"):
                raise BadRecord(f"'{token:.20}' is no OTSL token")


def _header_rows(label: _Label, slots: list[list[str]]) -> int:
    """Only the PubTables variant marks them in OTSL; the others do in their `html`."""
    html = "".join(label.html or ())
    if "</thead>" in html:
        return html.partition("</thead>")[0].count("<tr>")
    return len(list(takewhile(lambda tokens: "ched" in tokens, slots)))
