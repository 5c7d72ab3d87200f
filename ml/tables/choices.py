"""What a user chooses about `extract`: which pages, boxes and tables, and whose text."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, get_args

from ml.reading.parsing import BadRecord
from ml.tables.boxes import Box, area, common
from ml.tables.pages.document import Pages, page_ranges
from ml.tables.pages.page import Page
from ml.tables.table import Table
from ml.tables.text.cell_text import Text
from ml.tables.text.ocr import require_ocr

PASSWORD_VARIABLE = "TRAINWRIGHT_PDF_PASSWORD"

Areas = str | Sequence[float] | Sequence[str | Sequence[float]] | None
"""One or several, each `[PAGE:]X0,Y0,X1,Y1` or those four or five numbers."""


class _Area(NamedTuple):
    page: int | None
    box: Box


@dataclass(frozen=True)
class Choices:
    """Raises `ValueError` for one that cannot be followed."""

    pages: Pages = None
    join: bool = True
    text: Text = "auto"
    password: str | None = field(default=None, repr=False)
    title: str | None = None
    area: Areas = None

    def __post_init__(self) -> None:
        if self.password is None:
            object.__setattr__(self, "password", os.environ.get(PASSWORD_VARIABLE) or None)
        if self.text not in get_args(Text):
            raise ValueError(
                f"text should be one of {', '.join(get_args(Text))}, not {self.text!r}"
            )
        if self.text == "ocr":
            require_ocr()
        if isinstance(self.pages, str):
            page_ranges(self.pages)
        self._areas, self._title  # noqa: B018  (refused now, and not for each document)

    @property
    def pages_to_read(self) -> Pages:
        numbers = [page for page, _ in self._areas if page]
        is_each_named = numbers and len(numbers) == len(self._areas)
        return numbers if self.pages is None and is_each_named else self.pages

    def areas_on(self, page: Page) -> list[Box] | None:
        """None if its tables are to be found. Raises `BadRecord`."""
        boxes = [box for number, box in self._areas if number in (None, page.number)]
        shown = [common(box, (0, 0, *page.size)) for box in boxes]
        if outside := [box for box, own in zip(boxes, shown, strict=True) if not area(own)]:
            raise BadRecord(
                f"the area {','.join(f'{edge:g}' for edge in outside[0])} is outside the page, "
                f"which is {page.size[0]:g} wide and {page.size[1]:g} high"
            )
        return shown if self._areas else None

    def wants(self, table: Table) -> bool:
        if not self._title:
            return True
        header = [cell.text for cell in table.cells if cell.row < max(1, table.header_rows)]
        texts = (table.title, table.section, *header, " ".join(header))
        return any(self._title.search(text) for text in texts if text)

    @cached_property
    def _title(self) -> re.Pattern[str] | None:
        """It also matches as it is typed, so "Sales (net)" needs no backslashes."""
        if not self.title:
            return None
        try:
            re.compile(self.title)
            return re.compile(f"{self.title}|{re.escape(self.title)}", re.IGNORECASE)
        except (re.error, OverflowError) as error:
            raise ValueError(
                f"the title {self.title!r} is no regular expression: {error}"
            ) from None

    @cached_property
    def _areas(self) -> list[_Area]:
        given = self.area or []
        is_one = isinstance(given, str) or any(isinstance(each, int | float) for each in given)
        return [_area(each) for each in ([given] if is_one else given)]


def _area(given: object) -> _Area:
    parts = re.split(r"[:,;]", given.strip("[]() ")) if isinstance(given, str) else given
    try:
        *page, x0, y0, x1, y1 = map(float, parts)  # type: ignore[call-overload]
        is_sound = x0 < x1 and y0 < y1 and math.isfinite(x0 + y0 + x1 + y1)
        if is_sound and len(page) < 2 and all(n >= 1 and n.is_integer() for n in page):
            return _Area(int(page[0]) if page else None, (x0, y0, x1, y1))
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"an area is [PAGE:]X0,Y0,X1,Y1, from its top left to its bottom right, not {given!r}"
    )
