"""All the work on one document, with a result that can be kept for later runs."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ml.reading.parsing import BadRecord
from ml.recipes.table.documents.converters import as_pdf
from ml.recipes.table.documents.labels import label_page
from ml.recipes.table.documents.tags import TaggedPage, Tags
from ml.recipes.table.documents.templates import Sketch
from ml.recipes.table.metrics.layouts import layout_field
from ml.tables.boxes import rounded, scaled
from ml.tables.cells import box_of, with_boxes_moved
from ml.tables.exports.pictures import as_png
from ml.tables.model import ready_model
from ml.tables.pages.crop import cut_out
from ml.tables.pages.document import open_document
from ml.tables.pages.pdf import Pdf, PdfPage
from ml.tables.table import Table

MOST_BYTES = 200_000_000
MOST_PAGES = 2_000
_SPARE_PAGES = 2
"""Of its pages without a table it gives these, and one for every two that have a table."""


class ReadPage(NamedTuple):
    number: int
    overview: bytes
    label: str
    """JSON with its `boxes`, `tables` and `refused` parts, all in the pixels of the overview.

    If it is accepted, it also has its `layout`.
    """
    reasons: list[str]
    """Why it is set aside, if it is."""
    crops: list[tuple[bytes, str]]
    """Each sound table's image, and its label with the boxes in that."""
    ragged: int


class ReadDocument(NamedTuple):
    converted: bytes
    """Its PDF, if it is none itself."""
    sketch: bytes
    length: int
    pages: list[tuple[int, bytes, str, list[str], list[tuple[bytes, str]], int]]
    """The fields of a `ReadPage` for each that it gives."""


def read_document(
    data: bytes, suffix: str, on_page: Callable[[int, int, int], None]
) -> ReadDocument:
    """Raises `BadRecord`, or what `as_pdf` raises."""
    converted = b"" if suffix == ".pdf" else as_pdf(data, suffix)
    sketch = Sketch()
    pages, plain = [], []
    with open_document(converted or data) as document:
        if not isinstance(document, Pdf):
            raise BadRecord("it is an image, and has no tags")
        length = len(document)
        if length > MOST_PAGES:
            raise BadRecord(f"its {length:,} pages are above the limit of {MOST_PAGES:,}")

        def take(number: int, only_with_tables: bool) -> None:
            on_page(number, number, length)
            try:
                page = document.page(number)
                assert isinstance(page, PdfPage)
                tags = Tags(page)
                if tags and only_with_tables and not tags.has_tables:
                    plain.append(number)
                elif tags:
                    tagged = tags.with_words()
                    sketch.add(word.text for word in tagged.words)
                    pages.append(read_page(page, tagged))
            except BadRecord as error:
                raise BadRecord(f"page {number}: {error}") from None

        for number in range(1, length + 1):
            take(number, only_with_tables=True)
        count = min(len(plain), len(pages) // 2 + _SPARE_PAGES)
        for place in range(count):
            take(plain[place * len(plain) // count], only_with_tables=False)
    if not pages:
        raise BadRecord("it has no tags. Export it as a tagged PDF, or put it under sources.images")
    return ReadDocument(converted, bytes(sketch), length, sorted(map(tuple, pages)))  # type: ignore[arg-type]


def label_fields(number: int, scale: float, tables: Sequence[Table]) -> dict[str, Any]:
    """The tables' boxes are in the page's overview, which has that scale."""
    boxes, texts = list(map(box_of, tables)), [table.to_json() for table in tables]
    return {"number": number, "scale": scale, "boxes": boxes, "tables": texts, "refused": []}


def read_page(page: PdfPage, tagged: TaggedPage) -> ReadPage:
    label = label_page(page, tagged, ready_model().detector)
    scale = page.overview_scale
    crops = []
    for table in label.tables:
        crop = cut_out(page, box_of(table), for_reading=False)
        crops.append((as_png(crop.image), with_boxes_moved(table, crop.in_image).to_json()))
    tables = [with_boxes_moved(table, lambda box: scaled(box, scale)) for table in label.tables]
    fields = label_fields(page.number, scale, tables)
    fields["refused"] = [(rounded(scaled(box, scale)), reason) for box, reason in label.refused]
    fields |= {} if label.refused else layout_field(page, label.tables)
    reasons = [reason for _, reason in label.refused]
    return ReadPage(
        page.number, as_png(page.overview), json.dumps(fields), reasons, crops, label.ragged
    )
