"""PubTabNet's JSON Lines, one table on each, which SynthTabNet, FinTabNet and PPOCRLabel share."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from ml.datasets.settings import split_named
from ml.reading.images import MAX_PIXELS
from ml.reading.parsing import BadRecord, Notes, decode_text, parse_json, stream_json_lines
from ml.recipes.table.formats.folder import Folder, Labelled, UnreadSample, missing, stated_split
from ml.recipes.table.formats.grids import (
    parse_spans,
    place_rows,
    require_size,
    with_accents_joined,
)
from ml.tables.boxes import Box
from ml.tables.cells import Cell
from ml.tables.limits import MAX_LABEL_BYTES
from ml.tables.table import Table
from ml.tables.tokens import split_tokens
from ml.tables.words.fields import as_box, validated

_TAG = re.compile(r"<(/?)(\w+)([^<>]*)>")
_SPAN = re.compile(r"""(rowspan|colspan)\s*=\s*["']?([^"'\s]*)""")
_PIXELS_PER_POINT = 2
_MARGIN = 2  # points


class Content(BaseModel):
    tokens: list[str]
    bbox: Any = None  # looked at only where there is text


class _Html(BaseModel):
    structure: list[str] = Field(validation_alias=AliasPath("structure", "tokens"))
    cells: list[Content] = Field(validation_alias=AliasChoices("cells", "cell"))


class _Line(BaseModel):
    filename: str
    html: _Html


def records(folder: Folder, name: str) -> Iterator[UnreadSample]:
    with folder.files.open(name) as file:
        number = 0
        try:
            for number, line in enumerate(stream_json_lines(file, MAX_LABEL_BYTES + 1), 1):
                if len(line) > MAX_LABEL_BYTES:
                    reason = f"the line is longer than the limit of {MAX_LABEL_BYTES:,} bytes"
                    yield folder.bad_record(name, reason, number)
                elif line.strip(b"\xef\xbb\xbf \t\n"):
                    yield folder.record(name, partial(_load, folder, name, line), number)
        except UnicodeError as error:
            yield folder.bad_record(name, f"from about here on it is not read: {error}", number + 1)


def _load(folder: Folder, name: str, data: bytes, notes: Notes) -> Labelled:
    values = parse_json(decode_text(data, notes).strip())
    line = validated(_Line, values)
    label = folder.place(name)
    filename = _relative(line.filename)
    # PaddleOCR's records have no split, but their file is named after one.
    given = values.get("split") or (label.stem if split_named(label.stem) else "")
    split = stated_split(given)
    is_pdf = filename.suffix.lower() == ".pdf"
    parts = ("", "pdf") if is_pdf else ("", given, f"images/{given}", "images")
    places = [label.parent / part / filename for part in parts]
    if filename.parent.name == (label.parent.name or folder.files.root.name):
        places.append(label.parent / filename.name)  # PPOCRLabel names the label's folder too
    if not (found := folder.find(name, [places[1], *places])):
        raise missing("PDF" if is_pdf else "image", places[0 if ".." in filename.parts else 1])
    table = parse_table(line.html)
    image = folder.files.read(found[0])
    if is_pdf:
        image, table = _cut_out(image, values.get("bbox"), table)
        return Labelled(str(values.get("table_id", filename.stem)), image, table, split)
    return Labelled(filename.stem, image, table, split)


def _relative(filename: str) -> PurePosixPath:
    name = filename.replace("\\", "/")
    if re.match("/|[A-Za-z]:/", name):
        raise BadRecord(f"'{filename:.200}' is an absolute path; name a file inside the source")
    return PurePosixPath(name)


def parse_table(values: Any) -> Table:
    html = validated(_Html, values)
    return with_contents(parse_structure(html.structure), html.cells)


def parse_structure(tokens: list[str]) -> Table:
    rows: list[list[Cell]] = []
    header_rows = 0
    in_header = False
    for slash, tag, attributes in _TAG.findall("".join(tokens).lower()):
        if tag in ("thead", "tbody", "tfoot"):
            in_header = tag == "thead" and not slash
        elif tag == "tr" and not slash:
            if in_header:
                if header_rows != len(rows):
                    raise BadRecord("it has header rows below body rows")
                header_rows += 1
            rows.append([])
        elif tag in ("td", "th") and not slash:
            if not rows:
                raise BadRecord("it has a cell outside any row")
            require_size(len(rows), len(rows[-1]) + 1)
            rows[-1].append(Cell(0, 0, *parse_spans(dict(_SPAN.findall(attributes)))))
    return place_rows(rows, header_rows)


def with_contents(grid: Table, contents: list[Content]) -> Table:
    if len(contents) != len(grid.cells):
        raise BadRecord(
            f"its structure has {len(grid.cells)} cells, but {len(contents)} are listed"
        )
    cells = []
    for cell, content in zip(grid.cells, contents, strict=True):
        text, marks = split_tokens(content.tokens)
        # Some sets give an empty cell a box, which hugs no text and fills no cell.
        box = as_box(content.bbox) if content.bbox and text.strip() else None
        cells.append(replace(cell, text=text, marks=marks, text_box=box))
    return with_accents_joined(replace(grid, cells=tuple(cells)))


def _cut_out(pdf: bytes, bbox: Any, table: Table) -> tuple[bytes, Table]:
    """FinTabNet's boxes are points from a page's bottom left. Gives a PNG file, and pixels."""
    import pypdfium2

    x0, y0, x1, y1 = as_box(bbox)
    try:
        with closing(pypdfium2.PdfDocument(pdf)) as document:
            if len(document) != 1 or document[0].get_rotation():
                raise BadRecord("its PDF should be one page that is not rotated")
            page = document[0]
            page_box = page.get_bbox()
            left, bottom = max(x0 - _MARGIN, page_box[0]), max(y0 - _MARGIN, page_box[1])
            right, top = min(x1 + _MARGIN, page_box[2]), min(y1 + _MARGIN, page_box[3])
            if min(right - left, top - bottom) < 2 * _MARGIN:
                raise BadRecord("its table lies outside its page")
            if (right - left) * (top - bottom) * _PIXELS_PER_POINT**2 > MAX_PIXELS:
                raise BadRecord(f"its table is above the limit of {MAX_PIXELS:,} pixels")
            cut = left - page_box[0], bottom - page_box[1], page_box[2] - right, page_box[3] - top
            picture = page.render(_PIXELS_PER_POINT, crop=cut).to_pil()
            image = io.BytesIO()
            picture.save(image, "PNG", compress_level=1)
    except pypdfium2.PdfiumError as error:
        raise BadRecord(f"its PDF cannot be read: {error}") from None

    def in_pixels(box: Box) -> Box:
        points = box[0] - left, top - box[3], box[2] - left, top - box[1]
        return as_box([round(value * _PIXELS_PER_POINT, 2) for value in points])

    cells = (replace(c, text_box=c.text_box and in_pixels(c.text_box)) for c in table.cells)
    return image.getvalue(), replace(table, cells=tuple(cells))
