"""What `extract` wrote and a person corrected, beside its document: a workbook, or JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ml.datasets.settings import split_named
from ml.engine import InputError
from ml.reading.parsing import BadRecord, Notes
from ml.recipes.table.formats.folder import Folder, Labelled, UnreadSample
from ml.recipes.table.formats.own_json import DocumentFields, parse_own_json, with_sound_boxes
from ml.recipes.table.formats.placing import as_printed
from ml.recipes.table.formats.sheet_matching import match_sheets, part_sheet, take_rows
from ml.recipes.table.formats.sources import TableSource
from ml.recipes.table.formats.workbook import parse_sheets
from ml.tables.boxes import Box, enclose
from ml.tables.cells import InvalidTable, with_boxes_moved
from ml.tables.exports.pictures import as_png
from ml.tables.model import ready_model
from ml.tables.pages.crop import cut_out
from ml.tables.pages.document import open_document
from ml.tables.table import Table


@dataclass(frozen=True)
class _Piece:
    """As much of a table as is on one page. Any boxes are in that page."""

    page: int
    box: Box
    table: Table


def records(folder: Folder, name: str, document: str) -> Iterator[UnreadSample]:
    """One for each table on each page."""
    notes = Notes()
    try:
        data = folder.files.read(document)
        is_json = name.lower().endswith(".json")
        pieces, problems = (_of_json if is_json else _of_workbook)(folder, name, data, notes)
        pictured = _pictured(pieces, data, document)
    except (BadRecord, InvalidTable) as error:
        yield folder.bad_record(name, str(error))
        return
    split = split_named(*reversed(folder.place(name).parent.parts))

    def load(place: str, image: bytes, table: Table, own_notes: Notes) -> Labelled:
        own_notes |= notes
        group = folder.files.hashes[document][:32]
        return Labelled(f"{folder.place(name).stem}-{place}", image, table, split, group=group)

    for number, (piece, (image, table)) in enumerate(zip(pieces, pictured, strict=True), 1):
        count = sum(other.page == piece.page for other in pieces[:number])
        place = f"page-{piece.page}-table-{count}"
        record = folder.record(name, partial(load, place, image, table))
        yield replace(record, name=f"{record.name}:{place}")
    for problem in problems:
        yield folder.bad_record(name, problem)


def _of_workbook(
    folder: Folder, name: str, document: bytes, notes: Notes
) -> tuple[list[_Piece], list[str]]:
    settings = folder.files.settings
    assert isinstance(settings, TableSource)
    try:
        found = ready_model().extract(document, join=False)
    except InputError as error:
        raise BadRecord(str(error).replace("the document", "its document", 1)) from None
    decimal = settings.decimal or (found[0].usual_mark if found else None)
    sheets = parse_sheets(folder.read_label(name), notes, decimal)
    pieces, problems = [], []
    for title, own in match_sheets(sheets, found).items():
        if not own:
            problems.append(
                f"no table that was found in its document has the text of the sheet '{title}'. "
                "Hide that sheet, or mark the table in `trainwright review`"
            )
            continue
        for piece, table in zip(own, part_sheet(as_printed(sheets[title]), own), strict=True):
            if table.cells:
                pieces.append(_Piece(piece.parts[0].page, piece.parts[0].box, table))
    return sorted(pieces, key=lambda piece: piece.page), problems


def _of_json(folder: Folder, name: str, _: bytes, notes: Notes) -> tuple[list[_Piece], list[str]]:
    fields = parse_own_json(folder.read_label(name), notes)
    if not isinstance(fields, DocumentFields):
        raise BadRecord("it has no `tables`, as the JSON that `extract` writes for a document has")
    pieces = []
    for found in fields.tables:
        table = found.as_table()
        page_of_row = {cell.row: cell.page for cell in found.cells if cell.page}
        pages = [found.parts[0].page]
        for row in range(table.rows):
            pages.append(page_of_row.get(row, pages[-1]))
        for number, part in enumerate(found.parts):
            own = take_rows(
                table, [row for row in range(table.rows) if pages[row + 1] == part.page]
            )
            boxes = [cell.box for cell in own.cells if cell.box]
            # A later page may repeat the header, which the table has only once.
            box = enclose(boxes) if number and boxes else part.box
            if own.cells:
                pieces.append(_Piece(part.page, box, own))
    return pieces, []


def _pictured(pieces: Sequence[_Piece], data: bytes, name: str) -> list[tuple[bytes, Table]]:
    """Each piece's image, and its table with the boxes in that."""
    pictured = []
    with open_document(data) as document:
        for piece in pieces:
            if piece.page > len(document):
                raise BadRecord(f"it has a table on page {piece.page}, which {name} lacks")
            crop = cut_out(document.page(piece.page), piece.box, for_reading=False)
            table = with_sound_boxes(with_boxes_moved(piece.table, crop.in_image))
            pictured.append((as_png(crop.image), table))
    return pictured
