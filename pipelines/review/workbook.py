"""A document's workbook as `extract` writes it, with a person's tables in place of the model's."""

from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from ml.reading.parsing import BadRecord
from ml.tables.boxes import overlap, scaled
from ml.tables.cells import Part, with_boxes_moved
from ml.tables.context.sections import Sections
from ml.tables.continuations import Piece
from ml.tables.extract import finish
from ml.tables.files.document_formats import WRITERS, Extraction
from ml.tables.table import Table
from pipelines.review.documents import Document, place_of
from pipelines.review.drafts import Draft, Sheet
from pipelines.review.workbench import Workbench


def workbook_of(bench: Workbench, page_id: str) -> tuple[bytes, list[int]]:
    """Drafts count too. Also gives the pages that it lacks, as they cannot be read."""
    bench.refresh()
    name, own_number = place_of(page_id)
    document = bench.pile.documents.get(name)
    labelled = {n for d, n in map(place_of, bench.labels.saved) if d == name}
    numbers = range(1, document.pages + 1) if document else sorted(labelled)
    pieces, corrected, lacking = [], set(), []
    for number in numbers:
        own_id = f"{name}-{number}" if own_number else page_id
        sheet = bench.corrected(own_id)
        try:
            reading = bench.pile.reading(own_id)
        except BadRecord:
            reading = None
        found = reading.pieces if reading else []
        if reading and not found:  # the image of one table
            sheet = sheet or reading.sheet
        if sheet:
            corrected.add(number or 1)
            pieces += [_piece(draft, sheet, number or 1, found) for draft in sheet.kept]
        elif reading:
            pieces += found
        else:
            lacking.append(number)
    if document:
        with suppress(BadRecord):  # its file has gone
            pieces = _with_sections(pieces, document)
    tables = finish(pieces, len(numbers) > 1, lambda _: None, keeps_slight_ones=True)
    # `extract` drops a table of one row or column, but a person may have meant it.
    tables = [t for t in tables if min(t.rows, t.columns) > 1 or t.parts[0].page in corrected]
    if not tables:
        raise BadRecord("this document has no table")
    extraction = Extraction(tables, "", bench.labels.source, None, lambda: None)
    return WRITERS["xlsx"](extraction)[".xlsx"], lacking


def _with_sections(pieces: list[Piece], document: Document) -> list[Piece]:
    with document.open_whole() as opened:
        sections, pages = Sections(opened), groupby(pieces, lambda piece: piece.page)
        return [p for n, own in pages for p in sections.completed(list(own), opened.page(n))]


def _piece(draft: Draft, sheet: Sheet, number: int, found: list[Piece]) -> Piece:
    """It keeps what the model found around the table in its place."""
    own = with_boxes_moved(draft.as_table(), lambda box: sheet.on_page(draft, box))
    box = scaled(draft.box_in(sheet.size), 1 / sheet.scale)
    rivals = [piece for piece in found if overlap(piece.table.parts[0].box, box) > 0.3]
    table = replace(
        rivals[0].table if rivals else Table(0, 0, ()),
        rows=own.rows,
        columns=own.columns,
        cells=own.cells,
        header_rows=own.header_rows,
        warnings=(),
        parts=(Part(number, box),),
    )
    size = sheet.size[0] / sheet.scale, sheet.size[1] / sheet.scale
    return Piece(table, size, found[0].around if found else ())
