"""The section of a table whose heading is on an earlier page."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ml.reading.parsing import BadRecord
from ml.tables.boxes import Box
from ml.tables.context.surroundings import last_heading
from ml.tables.continuations import Piece
from ml.tables.pages.document import Images, Pdf
from ml.tables.pages.page import Page
from ml.tables.pages.words import PageWord

_MOST_PAGES = 10  # without a table, over which a heading is sought


class _Passed(NamedTuple):
    words: Sequence[PageWord]
    tables: list[Box]
    size: tuple[float, float]


class Sections:
    """It keeps the words of the last pages, and looks for headings there only when it must."""

    def __init__(self, document: Pdf | Images) -> None:
        self._document = document
        self._last = 0
        self._passed: deque[_Passed] = deque(maxlen=_MOST_PAGES)
        self._open: str | None = None
        """The section in which those pages begin."""

    def completed(self, pieces: list[Piece], page: Page) -> list[Piece]:
        """Those of one page, which cannot be used afterwards."""
        own = _Passed(page.words, [piece.table.parts[0].box for piece in pieces], page.size)
        lacks_one = own.words and any(piece.table.section is None for piece in pieces)
        if page.number != self._last + 1:
            self._passed.clear()
            self._open = None
            with suppress(BadRecord):  # it was not asked for
                if lacks_one and page.number > 1:
                    before = self._document.page(page.number - 1)
                    self._passed.append(_Passed(before.words, [], before.size))
        if lacks_one:
            headings = (last_heading(*each) for each in reversed(self._passed) if each.words)
            self._open = next((each.name for each in headings if each), self._open)
            self._passed.clear()
            pieces = [
                replace(
                    piece, table=replace(piece.table, section=piece.table.section or self._open)
                )
                for piece in pieces
            ]
        elif len(self._passed) == _MOST_PAGES:
            self._open = None
        self._passed.append(own)
        self._last = page.number
        return pieces
