"""FinTabNet's tables lie on PDF pages, with their boxes in points from the bottom left."""

from __future__ import annotations

import io
from contextlib import closing
from dataclasses import replace
from typing import Any

from ml.reading.images import MAX_PIXELS
from ml.reading.parsing import BadRecord
from ml.tables.boxes import Box
from ml.tables.table import Table
from ml.tables.words.fields import as_box

_PIXELS_PER_POINT = 2
_MARGIN = 2  # points


def cut_out(pdf: bytes, bbox: Any, table: Table) -> tuple[bytes, Table]:
    """The table as a PNG file, and its label with the boxes in that image's pixels."""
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
