"""The section of a table whose heading is on an earlier page."""

from contextlib import suppress
from dataclasses import replace

from ml.reading.parsing import BadRecord
from ml.tables.context.surroundings import last_heading
from ml.tables.continuations import Piece
from ml.tables.pages.document import Images, Pdf
from ml.tables.pages.page import Page

_LOOKED_BACK = 1
"""Pages without a table. Their words are not needed otherwise, and take time."""


class Sections:
    def __init__(self, document: Pdf | Images) -> None:
        self._document = document
        self._open: dict[int, str | None] = {}
        """By page, the section that it ends in."""

    def completed(self, pieces: list[Piece], page: Page) -> list[Piece]:
        """Those of one page, which cannot be used afterwards."""
        if not pieces or not page.words:
            return pieces
        boxes = [piece.table.parts[0].box for piece in pieces]
        own = last_heading(page.words, boxes, page.size)
        lacks_one = any(piece.table.section is None for piece in pieces)
        earlier = self._at_end_of(page.number - 1, _LOOKED_BACK) if lacks_one else None
        self._open[page.number] = own or earlier
        return [
            replace(piece, table=replace(piece.table, section=piece.table.section or earlier))
            for piece in pieces
        ]

    def _at_end_of(self, number: int, pages_left: int) -> str | None:
        if number not in self._open and number and pages_left:
            with suppress(BadRecord):  # it may be a page that was not asked for
                page = self._document.page(number)
                own = last_heading(page.words, [], page.size)
                self._open[number] = own or self._at_end_of(number - 1, pages_left - 1)
        return self._open.get(number)
