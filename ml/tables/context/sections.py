"""The section of a table whose heading is on an earlier page."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ml.reading.parsing import BadRecord
from ml.tables.boxes import area, grown, moved
from ml.tables.context.paragraphs import Paragraph
from ml.tables.context.surroundings import last_heading
from ml.tables.continuations import Piece
from ml.tables.pages.document import Images, Pdf
from ml.tables.pages.page import Page
from ml.tables.pages.pdf import PdfPage

_SMALLEST = 20  # square points. A dash may have no ink away from its edges


class Sections:
    """It goes back over one page without a table, whose words are not needed otherwise."""

    def __init__(self, document: Pdf | Images) -> None:
        self._document = document
        self._open: dict[int, str | None] = {0: None}
        """By page, the section that it ends in."""

    def completed(self, pieces: list[Piece], page: Page) -> list[Piece]:
        """Those of one page, which cannot be used afterwards."""
        if not pieces or not page.words:
            return pieces
        own = last_heading(page.words, [piece.table.parts[0].box for piece in pieces], page.size)
        lacks_one = any(piece.table.section is None for piece in pieces)
        earlier = self._at_end_of(page.number - 1) if lacks_one else None
        self._open[page.number] = own.name if own else earlier
        return [
            replace(piece, table=replace(piece.table, section=piece.table.section or earlier))
            for piece in pieces
        ]

    def _at_end_of(self, number: int) -> str | None:
        if number not in self._open:
            with suppress(BadRecord):  # it may be a page that was not asked for
                page = self._document.page(number)
                assert isinstance(page, PdfPage)
                if heading := last_heading(page.written_words, [], page.size):
                    return heading.name if _shows(heading, page) else None
                return self._open.get(number - 1)
        return self._open.get(number)


def _shows(heading: Paragraph, page: Page) -> bool:
    """None of its words is covered, or in the paper's colour."""
    left, top, _, _ = window = page.window(1, heading.box)
    picture = page.render(1, window)
    boxes = (grown(moved(word.box, -left, -top), -1) for word in heading.words)
    parts = (np.asarray(picture.crop(box)) for box in boxes if area(box) > _SMALLEST)
    return all(np.ptp(part) for part in parts if part.size)
