"""What `extract` wrote and a person corrected, beside its document: a workbook, or JSON."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import Indel

from ml.engine import InputError
from ml.reading.parsing import BadRecord, Notes, quoted
from ml.recipes.table.formats.folder import Folder, Labelled, UnreadSample, split_by_folders
from ml.recipes.table.formats.grids import as_printed, take_rows, without_columns
from ml.recipes.table.formats.own_json import DocumentFields, parse_own_json, with_sound_boxes
from ml.recipes.table.formats.sources import TableSource
from ml.recipes.table.formats.workbook import Sheet, parse_sheets
from ml.tables.boxes import Box, enclose
from ml.tables.cells import Cell, InvalidTable, with_boxes_moved
from ml.tables.exports.pictures import as_png
from ml.tables.model import ready_model
from ml.tables.pages.crop import cut_out
from ml.tables.pages.document import open_document
from ml.tables.table import Table

_PAGES = re.compile(r"\bpages? (\d{1,6})(?:\s*[-–]\s*(\d{1,6}))?", re.IGNORECASE)
_ENOUGH = 0.4  # the share of a found table's text that its sheet must have
_SAME_HEADER = 80  # of 100


@dataclass(frozen=True)
class _Piece:
    """As much of a table as is on one page. Any boxes are in that page."""

    page: int
    box: Box
    table: Table


def records(folder: Folder, name: str, document: str, area: int = 0) -> Iterator[UnreadSample]:
    """One for each table on each page.

    `area` is that of an image which may show the table alone. There are no records if it does.
    """
    notes = Notes()
    try:
        data = folder.files.read(document)
        is_json = name.lower().endswith(".json")
        pieces, problems = (_of_json if is_json else _of_workbook)(folder, name, data, notes)
        if area and len(problems) + bool(pieces) == 1 and _fill_most(pieces, area):
            return
        pictured = _pictured(pieces, data, document)
    except (BadRecord, InvalidTable) as error:
        yield folder.bad_record(name, str(error))
        return
    split = split_by_folders(folder.place(name))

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


def _fill_most(pieces: Sequence[_Piece], area: int) -> bool:
    """Also true if no table was found, as often where it has no page around it."""
    if not pieces:
        return True
    left, top, right, bottom = enclose(piece.box for piece in pieces)
    return 2 * (right - left) * (bottom - top) > area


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
    for which, own in _match_sheets(sheets, found).items():
        if not own:
            problems.append(
                "no table that was found in its document has the text of the sheet "
                f"'{which.title}'. Hide that sheet, or mark the table in `trainwright review`"
            )
            continue
        sheet = _without_additions(as_printed(sheets[which]), own, notes)
        for piece, table in zip(own, _part_sheet(sheet, own), strict=True):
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


def _match_sheets(
    sheets: Mapping[Sheet, Table], found: Sequence[Table]
) -> dict[Sheet, list[Table]]:
    """By their text, among the pages that a sheet names. `found` are not joined over pages.

    The best pairs go first, and use up their text. So a table whose sheet is hidden or deleted
    cannot take rows from the sheet of a table that is like it.
    """
    runs = [_runs(_row_texts(piece)) for piece in found]
    unused = {title: _runs(_row_texts(sheet)) for title, sheet in sheets.items()}
    shares = {
        (title, number): round(_share(runs[number], unused[title]), 2)
        for number, piece in enumerate(found)
        for title in sheets
        if _may_be_on(title, piece.parts[0].page)
    }
    owners: dict[int, Sheet] = {}
    for title, number in sorted(shares, key=shares.__getitem__, reverse=True):
        own = runs[number]
        if title in owners.values():  # each page may repeat the header, which the sheet has once
            own = own - _runs(_row_texts(sheets[title])[: sheets[title].header_rows or 1])
        if number not in owners and _share(own, unused[title]) >= _ENOUGH:
            owners[number] = title
            unused[title] -= own
    return {
        title: [piece for number, piece in enumerate(found) if owners.get(number) == title]
        for title in sheets
    }


def _share(part: Counter[str], whole: Counter[str]) -> float:
    return (part & whole).total() / max(1, part.total())


def _without_additions(sheet: Table, pieces: Sequence[Table], notes: Notes) -> Table:
    """Outer columns and last rows that a person has worked in: the page lacks their text."""
    on_page = _letters(cell for piece in pieces for cell in piece.cells)

    def is_added(cells: list[Cell]) -> bool:
        own = _letters(cells)
        unexplained = on_page - (_letters(sheet.cells) - own)
        if is_absent := _share(own, unexplained) < 0.5:
            added.extend(cell.text for cell in cells if cell.text)
        return is_absent

    added: list[str] = []
    for is_last in (True, False):
        while sheet.columns > max(piece.columns for piece in pieces):
            column = sheet.columns - 1 if is_last else 0
            if not is_added([cell for cell in sheet.cells if cell.column == column]):
                break
            sheet = without_columns(sheet, {column})
    rows = sum(piece.rows for piece in pieces)
    while sheet.rows > rows and is_added([c for c in sheet.cells if c.row == sheet.rows - 1]):
        sheet = take_rows(sheet, range(sheet.rows - 1))
    if added:
        notes.add(f"cells that its document does not show are left out: {quoted(added)}")
    return sheet


def _letters(cells: Iterable[Cell]) -> Counter[str]:
    return Counter("".join(word for cell in cells for word in cell.text.split()))


def _part_sheet(sheet: Table, pieces: Sequence[Table]) -> list[Table]:
    """Its rows for each piece, under the header where a piece repeats that."""
    if len(pieces) == 1:
        return [sheet]
    rows = _row_texts(sheet)
    depth = max(1, sheet.header_rows)
    header = "".join(rows[:depth])
    texts = ["".join(_row_texts(piece)) for piece in pieces]
    repeats = [
        n > 0 and fuzz.ratio(header, text[: len(header)]) >= _SAME_HEADER
        for n, text in enumerate(texts)
    ]
    bodies = [
        text[len(header) :] if again else text for text, again in zip(texts, repeats, strict=True)
    ]
    owners = _owners(rows, bodies)
    parts = []
    for number, again in enumerate(repeats):
        own = [row for row, owner in enumerate(owners) if owner == number]
        header_rows = range(depth if again else 0)
        parts.append(take_rows(sheet, sorted({*header_rows, *own})))
    return parts


def _owners(rows: Sequence[str], pieces: Sequence[str]) -> list[int]:
    """For each row, the piece that has most of its letters. The pieces follow each other."""
    row_of = np.repeat(np.arange(len(rows)), [len(text) for text in rows])
    piece_of = np.repeat(np.arange(len(pieces)), [len(text) for text in pieces])
    votes = np.zeros((len(rows), len(pieces)), int)
    for block in Indel.editops("".join(rows), "".join(pieces)).as_matching_blocks():
        a, b, size = block.a, block.b, block.size
        np.add.at(votes, (row_of[a : a + size], piece_of[b : b + size]), 1)
    return list(accumulate(votes.argmax(axis=1).tolist(), max))


def _may_be_on(sheet: Sheet, page: int) -> bool:
    named = _PAGES.search(sheet.title) or _PAGES.search(sheet.footer)
    return not named or int(named[1]) <= page <= int(named[2] or named[1])


def _row_texts(table: Table) -> list[str]:
    texts = [""] * table.rows
    for cell in table.cells:
        texts[cell.row] += "".join(filter(str.isalnum, cell.text)).casefold()
    return texts


def _runs(rows: Sequence[str]) -> Counter[str]:
    """Of four letters, which outlast both a misread letter and a wrong grid."""
    text = "".join(rows)
    return Counter(text[start : start + 4] for start in range(max(1, len(text) - 3)))
