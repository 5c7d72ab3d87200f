"""All the tables of a document. Each page goes one way, through these stages:

open        `open_document` gives a `Page` for each page of a PDF, a TIFF or an image
find        `find_tables` gives the boxes of a page's tables, and `with_context` what is around them
structure   a grid with spans and header rows: from a PDF's words, or those read on a scan,
            `find_tables` has given that too, and else the recogniser splits the image in the box
read        `read_table` gives that grid its text, and so makes a `Table`
join        `join` makes one table of those that run on over pages
interpret   `interpret` gives values, roles and checks, by the document's `with_conventions`
export      a `Table` writes itself, and `files/` writes all those of a document
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ml.reading.parsing import BadRecord
from ml.tables.boxes import Box, rounded
from ml.tables.cells import InvalidTable, Part, Word, with_boxes_moved
from ml.tables.choices import Choices
from ml.tables.context.sections import Sections
from ml.tables.context.surroundings import with_context
from ml.tables.continuations import Piece, join, may_be_joined
from ml.tables.interpret.meaning import with_conventions
from ml.tables.pages.crop import Crop
from ml.tables.pages.document import choose_pages, open_document
from ml.tables.pages.page import Page
from ml.tables.recogniser import Recogniser
from ml.tables.regions.detector import Detector
from ml.tables.regions.finding import find_tables
from ml.tables.stray_rows import noting_stray_rows
from ml.tables.table import Table
from ml.tables.text.cell_text import Text, read_table
from ml.tables.text.surroundings import words_around
from ml.tables.tokens import UNREADABLE
from ml.tables.warnings import TableWarning

_LIKELY = 0.5  # the certainty below which a word of a scan may be a logo or a signature


def extract(
    source: Path | bytes,
    detector: Detector,
    recogniser: Recogniser,
    choices: Choices,
    warn: Callable[[TableWarning], None],
    on_page: Callable[[int, int, int], None] = lambda *_: None,
) -> list[Table]:
    """Raises `BadRecord`. `on_page` hears a page's number, the pages done and their total."""
    pieces: list[Piece] = []
    with open_document(source, choices.password) as document:
        numbers, warning = choose_pages(choices.pages_to_read, len(document))
        to_join = choices.join and len(numbers) > 1
        if warning:
            warn(warning)
        sections = Sections(document)
        for done, number in enumerate(numbers):
            on_page(number, done, len(numbers))
            try:
                page = document.page(number)
                areas = choices.areas_on(page)
                found = read_page(page, detector, recogniser, choices.text, to_join, areas)
                loose = found[0].around if found else [word.plain for word in page.words]
                followed = pieces[-1:] + sections.completed(found, page)
                pieces[-1:] = followed if areas else noting_stray_rows(followed, number, loose)
            except (BadRecord, InvalidTable) as error:
                raise BadRecord(f"page {number}: {error}") from None
    tables = finish(pieces, to_join, warn, keeps_slight_ones=bool(choices.area))
    wanted = list(filter(choices.wants, tables))
    if tables and not wanted:
        warn(TableWarning.of("no_such_title", pattern=choices.title))
    return wanted


def finish(
    pieces: list[Piece],
    to_join: bool,
    warn: Callable[[TableWarning], None],
    keeps_slight_ones: bool = False,
) -> list[Table]:
    """The stages that need all the pages. `review` gives it corrected pieces too."""
    tables = join(pieces) if to_join else [piece.table for piece in pieces]
    tables = [table for table in tables if any(cell.text for cell in table.cells)]
    if not keeps_slight_ones:
        tables = _without_slight_ones(tables, warn)
    pages = {piece.page: piece.around for piece in pieces}
    return with_conventions(tables, " ".join(word.text for own in pages.values() for word in own))


def read_page(
    given: Page,
    detector: Detector,
    recogniser: Recogniser,
    text: Text,
    to_join: bool = False,
    areas: Sequence[Box] | None = None,
) -> list[Piece]:
    page, regions, known = find_tables(given, detector, areas)
    boxes = [region.box for region in regions]
    read = (read_table(page, box, recogniser, text, grid) for box, grid in regions)
    tables = [_on_page(table, crop, page) for table, crop in read if table.cells]
    if not tables:
        return []
    may_join = to_join and any(may_be_joined(Piece(table, page.size)) for table in tables)
    words = words_around(page, known, boxes, only_near=not may_join)
    around = [
        Word(word.text, page.displayed(word.box))
        for word in words
        if page.words or (word.certainty >= _LIKELY and UNREADABLE not in word.text)
    ]
    tables = with_context(tables, known or words, page.size)
    return [Piece(_as_displayed(table, page), given.size, around) for table in tables]


def _on_page(table: Table, crop: Crop, page: Page) -> Table:
    return replace(
        with_boxes_moved(table, crop.on_page),
        unplaced=(),
        warnings=tuple(TableWarning.of(each.kind, True, **each.facts) for each in table.warnings),
        parts=(Part(page.number, crop.box),),
    )


def _as_displayed(table: Table, page: Page) -> Table:
    box = rounded(page.displayed(table.parts[0].box, enclosing=True))
    return replace(with_boxes_moved(table, page.displayed), parts=(Part(page.number, box),))


def _without_slight_ones(tables: list[Table], warn: Callable[[TableWarning], None]) -> list[Table]:
    if slight := sorted({t.parts[0].page for t in tables if min(t.rows, t.columns) < 2}):
        noun = "pages" if len(slight) > 1 else "page"
        warn(TableWarning.of("too_slight", pages=f"{noun} {', '.join(map(str, slight))}"))
    return [table for table in tables if min(table.rows, table.columns) > 1]
