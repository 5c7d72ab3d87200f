"""Gives each table of a page the title, section, unit and notes that are printed around it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, pairwise, takewhile
from statistics import median

from ml.tables.boxes import Box, holds_middle, middle, turned
from ml.tables.cells import Cell, quarters_of
from ml.tables.context.paragraphs import (
    CAPTION,
    NOTE,
    Paragraph,
    is_over,
    lines_of,
    paragraphs_of,
    size_of,
)
from ml.tables.context.units import as_unit, unit_in
from ml.tables.pages.words import PageWord, are_ocr, main_direction
from ml.tables.table import Table

_MARGIN = 0.065  # of a page's height, where its running head and foot are
_NEAR, _NOTE_GAP = 4.5, 2.6  # sizes of the font
_SUBTITLES = 3
_SUBTITLE = re.compile(
    r"[(\[].*[)\]]$|(19|20)\d\d[\W\d]*$"
    r"|for the|as (of|at)|(fiscal )?years? end|\w+ months end|unaudited",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\W*\d[\W\d]*")
_ENTRY = re.compile(r"[^:]{1,30}: *\S*\d|(page|seite|p[aá]gina) \d", re.IGNORECASE)


def with_context(
    tables: Sequence[Table], words: Sequence[PageWord], size: tuple[float, float]
) -> list[Table]:
    """The tables' boxes and `words` are in a page of that size."""
    boxes = [table.parts[0].box for table in tables]
    ways = [quarters_of(table) for table in tables]
    sheets = {quarters: _Sheet.of(words, boxes, size, quarters) for quarters in set(ways)}
    return [sheets[ways[number]].describe(table, number) for number, table in enumerate(tables)]


def last_heading(
    words: Sequence[PageWord], tables: Sequence[Box], size: tuple[float, float]
) -> Paragraph | None:
    """That of the section which goes on to the next page."""
    sheet = _Sheet.of(words, tables, size, main_direction(words))
    return next(sheet.headings(sheet.paragraphs[::-1]), None)


@dataclass(frozen=True)
class _Sheet:
    """A page, turned as its table is read."""

    paragraphs: list[Paragraph]
    tables: list[Box]
    usual_size: float
    height: float

    @classmethod
    def of(
        cls,
        words: Sequence[PageWord],
        tables: Sequence[Box],
        size: tuple[float, float],
        quarters: int,
    ) -> "_Sheet":
        own = [word for word in words if word.quarters == quarters]
        if not are_ocr(own):
            own = [word for word in own if not word.is_hidden]
        if quarters:
            own = [word.moved(lambda box: turned(box, size, quarters), quarters) for word in own]
        boxes = [turned(box, size, quarters) for box in tables]
        outside = [word for word in own if not any(holds_middle(box, word.box) for box in boxes)]
        # A table is often in smaller print than the prose around it.
        sample = outside if len(outside) > 60 else own
        usual = median(map(size_of, sample[:: len(sample) // 100 + 1])) if sample else 0
        return cls(paragraphs_of(lines_of(outside)), boxes, usual, size[1 - quarters % 2])

    def describe(self, table: Table, number: int) -> Table:
        box = self.tables[number]
        over = [p for p in self.paragraphs[::-1] if middle(p.box)[1] < box[1]]
        above, below = self._next_to(box, upwards=True), self._next_to(box, upwards=False)
        above = list(dropwhile(lambda paragraph: _heads_a_column(paragraph, box), above))
        title, around = self._title(table, box, above, below)
        notes = [*_notes_within(table), *self._notes(box, below, around)]
        lead = [p for p in above[:1] if p not in around]
        units = (
            *(as_unit(p.text) or unit_in(p.text) for p in around),
            _unit_within(table),
            *(as_unit(p.text) or unit_in(_last_sentence(p.text), True) for p in lead),
            *map(as_unit, notes),
        )
        column = [p for p in over if is_over(p.box, box) or not self._has_beside(box)]
        return replace(
            table,
            title=title,
            section=next((heading.name for heading in self.headings(column)), None),
            unit=next(filter(None, units), None),
            notes=tuple(notes),
        )

    def headings(self, paragraphs: Sequence[Paragraph]) -> Iterator[Paragraph]:
        for paragraph in paragraphs:
            text = paragraph.text
            if paragraph.is_heading(self.usual_size) and not self._is_running(paragraph):
                is_other = CAPTION.match(text) or _is_note(paragraph) or _ENTRY.match(text)
                if not (is_other or _is_subtitle(text)):
                    yield paragraph

    def _is_running(self, paragraph: Paragraph) -> bool:
        is_large = paragraph.size > 1.25 * self.usual_size
        top, bottom = paragraph.box[1] / self.height, paragraph.box[3] / self.height
        return top > 1 - _MARGIN or (bottom < _MARGIN and not is_large)

    def _has_beside(self, box: Box) -> bool:
        """Whether the page has another column."""
        others = (*self.tables, *(p.box for p in self.paragraphs))
        return any(o[1] < box[3] and box[1] < o[3] and not is_over(o, box) for o in others)

    def _next_to(self, box: Box, upwards: bool) -> list[Paragraph]:
        """The nearest first, up to a wide gap or another table."""

        def span(own: Box) -> tuple[float, float]:
            return (-own[3], -own[1]) if upwards else (own[1], own[3])

        reach = span(box)[1]
        starts = [span(other)[0] for other in self.tables if is_over(other, box)]
        wall = min((start for start in starts if start > span(box)[0]), default=float("inf"))
        has_beside = self._has_beside(box)
        found = []
        for paragraph in sorted(self.paragraphs, key=lambda paragraph: span(paragraph.box)):
            start, end = span(paragraph.box)
            # A narrow table may be centred under a heading that is not.
            is_in_line = is_over(paragraph.box, box) or not has_beside
            if is_in_line and span(box)[1] < (start + end) / 2 < wall:
                if start - reach > _NEAR * max(paragraph.size, self.usual_size):
                    break
                found.append(paragraph)
                reach = max(reach, end)
        return found

    def _title(
        self, table: Table, box: Box, above: list[Paragraph], below: list[Paragraph]
    ) -> tuple[str | None, list[Paragraph]]:
        """Also the paragraphs that it and its subtitles are in, the nearest first."""
        inner = _title_within(table)
        subtitles = list(takewhile(lambda p: _is_subtitle(p.text), above[:_SUBTITLES]))
        if inner and CAPTION.match(inner):
            return inner, subtitles
        for place, paragraph in enumerate(above[: _SUBTITLES + 1]):
            if CAPTION.match(paragraph.text) and not self._is_anothers(paragraph, box):
                return _caption(above[place::-1], inner), above[: place + 1]
            if not (paragraph.is_phrase or _is_subtitle(paragraph.text)):
                break
        for place, paragraph in enumerate(below[:_SUBTITLES]):
            if CAPTION.match(paragraph.text) and self._is_under(paragraph, box):
                own = below[place : place + 2]
                return _caption(own, inner), [*subtitles, paragraph]
            if not paragraph.is_note:
                break
        if inner:
            return inner, subtitles
        for line, over in pairwise(above[len(subtitles) :][:2]):
            is_plain = len(line.lines) == 1 and not line.is_heading(self.usual_size)
            if is_plain and len(line.text) < 40 and _has_unit_line(over):
                subtitles.append(line)
        for paragraph in above[len(subtitles) :][:1]:
            if self._names_a_table(paragraph, box, bool(subtitles or _unit_within(table))):
                return paragraph.name, [*subtitles, paragraph]
        return None, subtitles

    def _names_a_table(self, paragraph: Paragraph, box: Box, has_subtitle: bool) -> bool:
        text = paragraph.text
        is_small = paragraph.size <= 0.9 * self.usual_size
        is_running = self._is_running(paragraph) and (is_small or not has_subtitle)
        if is_running or _is_note(paragraph) or _ENTRY.match(text):
            return False
        if CAPTION.match(text) or not paragraph.is_phrase:
            return False
        if paragraph.is_heading(self.usual_size):
            return True
        if text[-1] in ".:":
            return False
        if has_subtitle or _has_unit_line(paragraph):
            return True
        is_plain = len(paragraph.lines) == 1 and len(text.split()) < 13
        is_near = box[1] - paragraph.box[3] < _NOTE_GAP * paragraph.size
        return is_plain and is_near and not is_small

    def _is_anothers(self, caption: Paragraph, box: Box) -> bool:
        """It stands much closer under the table before."""
        gap = box[1] - caption.box[3]
        ends = [other[3] for other in self.tables if is_over(other, caption.box)]
        return any(-caption.size < caption.box[1] - end < gap / 1.5 for end in ends)

    def _is_under(self, caption: Paragraph, box: Box) -> bool:
        """As against above the next table, or the next page's."""
        gap = caption.box[1] - box[3]
        starts = [other[1] for other in self.tables if is_over(other, box) and other[1] > box[1]]
        return all(start - caption.box[3] > 1.5 * gap for start in starts)

    def _notes(self, box: Box, below: list[Paragraph], taken: list[Paragraph]) -> Iterator[str]:
        """They start with a mark or "Source:", or are in smaller print than the page's."""
        reach = box[3]
        is_listed = False
        for paragraph in below:
            gap, reach = paragraph.box[1] - reach, max(reach, paragraph.box[3])
            if paragraph in taken:
                continue
            text = paragraph.text
            is_marked = _is_note(paragraph)
            is_marked |= is_listed and bool(re.match(r"(\d\d?|[a-z])\.? ", text))
            is_small = paragraph.size < 0.92 * self.usual_size and not self._is_running(paragraph)
            is_small &= gap < _NOTE_GAP * paragraph.size / 2 and any(map(str.isalpha, text))
            if CAPTION.match(text) or not (is_marked or is_small or as_unit(text)):
                return
            is_listed |= text.endswith(":")
            yield text


def _heads_a_column(paragraph: Paragraph, table: Box) -> bool:
    """The top of a tall header may lie outside the table's box."""
    left, right = ((edge - table[0]) / (table[2] - table[0]) for edge in paragraph.box[::2])
    is_aside = left > 0.25 and right - left < 0.3 and abs(left + right - 1) > 0.1
    return is_aside and not (CAPTION.match(paragraph.text) or _is_subtitle(paragraph.text))


def _has_unit_line(paragraph: Paragraph) -> bool:
    return any(as_unit(Paragraph((line,)).text) for line in paragraph.lines[1:])


def _is_note(paragraph: Paragraph) -> bool:
    """As against a heading that is numbered "(a)"."""
    is_numbered = re.match(r"\(?\w+\) ", paragraph.marked) and paragraph.is_bold
    return paragraph.is_note and not (is_numbered and paragraph.is_phrase)


def _is_subtitle(text: str) -> bool:
    is_short = len(text) < (600 if text[:1] == "[" else 170)
    return is_short and text[-1:] != ":" and bool(_SUBTITLE.match(text) or as_unit(text))


def _caption(paragraphs: Sequence[Paragraph], inner: str | None) -> str:
    """From the top. The words of "Table 3" alone are in the next paragraph, or in the table."""
    first, *others = paragraphs
    is_alone = not CAPTION.sub("", first.text, count=1).strip(" .:-–—")
    for more in others[:1]:
        is_alike = first.is_bold and more.is_bold and first.size == more.size
        if (is_alone or is_alike) and more.is_phrase and not _is_subtitle(more.text):
            return f"{first.text} {more.name}"
    return f"{first.text} {inner}" if is_alone and inner else first.name


def _last_sentence(text: str) -> str:
    return re.split(r"(?<=[a-z)]\.) (?=[A-Z])", text[-600:])[-1]


def _across(table: Table) -> list[Cell]:
    return [c for c in table.cells if c.text and c.colspan == table.columns > 1]


def _title_within(table: Table) -> str | None:
    """A first row of one cell, unless it heads some columns or the first of several sections."""
    top = [cell for cell in table.cells if cell.row == 0 and cell.text]
    if len(top) != 1 or _is_subtitle(top[0].text) or len(top[0].text) > 220:
        return None
    [first] = top
    if CAPTION.match(first.text):
        return first.text
    sections = [c for c in _across(table) if c.row > 1 and not NOTE.match(c.text)]
    is_across = first.colspan == table.columns and (table.header_rows > 1 or not sections)
    is_above = first.column == 0 and first.rowspan == 1 and table.header_rows > 1
    return first.text if (is_across or is_above) and any(map(str.isalpha, first.text)) else None


def _notes_within(table: Table) -> list[str]:
    rows = {cell.row: cell.text for cell in _across(table)}
    last = takewhile(lambda row: NOTE.match(rows.get(row, "")), range(table.rows - 1, 0, -1))
    return [rows[row] for row in sorted(last)]


def _unit_within(table: Table) -> str | None:
    """In the header. One column's unit is not the table's, unless the others are percentages."""
    cells = [c for c in table.cells if c.row <= table.header_rows and 0 < len(c.text) < 250]
    columns: dict[str, set[int]] = {}
    for cell in cells:
        is_header = cell.row < max(1, table.header_rows)
        unit = as_unit(cell.text) or (unit_in(cell.text, not cell.column) if is_header else None)
        if unit and cell.column == 0:
            return unit
        if unit:
            columns.setdefault(unit, set()).update(range(cell.column, cell.column + cell.colspan))
    body = (cell for cell in table.cells if cell.column and cell.row > table.header_rows)
    numbers = [cell for cell in body if _NUMBER.fullmatch(cell.text)] if columns else []
    shares = {cell.column for cell in numbers if "%" in cell.text}
    figures = {cell.column for cell in numbers} - shares or shares
    return next((unit for unit, own in columns.items() if figures and figures <= own), None)
