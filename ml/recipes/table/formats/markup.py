"""A table in an HTML file, read as a browser shows it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser
from itertools import takewhile

from ml.reading.parsing import MAX_NESTING, BadRecord, Notes, decode_text
from ml.recipes.table.core.limits import MAX_CELL_CHARACTERS, MAX_SLOTS
from ml.recipes.table.core.table import Cell, Table
from ml.recipes.table.core.tokens import STYLES, TAGS, pair_tags, split_tokens, tidy_spaces
from ml.recipes.table.formats.placing import parse_span, place_rows

_CHARSET = re.compile(rb"""(?:charset|encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_SECTIONS = ("thead", "tbody", "tfoot")
_STYLES = {**{style: style for style in STYLES}, "strong": "b", "em": "i"}
_BLOCKS = ("p", "div", "li", "h1", "h2", "h3", "h4", "h5", "h6")
_VOID = ("br", "img", "hr", "wbr", "input", "col", "meta", "link")


def parse_html(data: bytes, notes: Notes) -> Table:
    declared = _CHARSET.search(data[:2048])
    reader = _Reader(notes)
    try:
        reader.feed(decode_text(data, notes, declared[1].decode() if declared else None))
        reader.close()
        reader.end_cell()
    except AssertionError as error:  # how the standard parser refuses a broken declaration
        raise BadRecord(f"not valid HTML: {error!s:.100}", reader.getpos()[0]) from None
    except ValueError as error:
        raise BadRecord(str(error), getattr(error, "line", None) or reader.getpos()[0]) from None
    if not reader.tables:
        raise BadRecord("it has no <table>")
    shown = (row for row in reader.rows if not row.hidden)
    rows = sorted(shown, key=lambda row: _SECTIONS.index(row.section))
    header_rows = sum(row.section == "thead" for row in rows)
    if not any(row.section == "thead" for row in rows):
        header_rows = len(list(takewhile(lambda row: row.has_th and not row.has_data, rows)))
    return place_rows([row.cells for row in rows], header_rows)


@dataclass
class _Row:
    section: str
    hidden: bool = False
    cells: list[Cell] = field(default_factory=list)
    has_th: bool = False
    has_data: bool = False


@dataclass
class _OpenCell:
    tag: str
    spans: tuple[int, int]
    hidden: bool
    keeps_spaces: bool
    tokens: list[str] = field(default_factory=list)
    elements: list[tuple[str, bool]] = field(default_factory=list)
    """The open elements, each with whether it is hidden."""

    @property
    def is_showing(self) -> bool:
        return not any(hidden for _, hidden in self.elements)


class _Reader(HTMLParser):
    """Closing tags are optional: whatever starts a row or a cell also ends the one before."""

    def __init__(self, notes: Notes) -> None:
        super().__init__()
        self.rows: list[_Row] = []
        self.tables = 0
        self._notes, self._cells, self._section = notes, 0, "tbody"
        self._in_table = self._in_row = self._keeps_spaces = self._in_code = False
        self._cell: _OpenCell | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(reversed(attrs))
        style = "".join((attributes.get("style") or "").lower().split())
        hidden = "display:none" in style or "hidden" in attributes
        keeps_spaces = bool(re.search("white-space:pre(?!-line)", style))
        self._in_code = tag in ("script", "style")
        if tag == "table":
            if self.tables:
                where = "a table inside a table" if self._in_table else "several tables"
                raise BadRecord(f"it has {where}; a label holds exactly one")
            self.tables, self._in_table, self._keeps_spaces = 1, True, keeps_spaces
        elif not self._in_table:
            return
        elif tag in (*_SECTIONS, "tr"):
            self.end_cell()
            self._section, self._in_row = self._section if tag == "tr" else tag, tag == "tr"
            self.rows += [_Row(self._section, hidden)] if tag == "tr" else []
        elif tag in ("td", "th"):
            self.end_cell()
            self.rows += [] if self._in_row else [_Row(self._section)]
            rowspan, colspan = (parse_span(n, attributes.get(n)) for n in ("rowspan", "colspan"))
            self._cell = _OpenCell(
                tag, (rowspan, colspan), hidden, keeps_spaces or self._keeps_spaces
            )
            self._in_row, self._cells = True, self._cells + 1
        elif self._cell:
            self._open(self._cell, tag, hidden)
        if max(self._cells, len(self.rows)) > MAX_SLOTS:
            raise BadRecord(f"it has more cells than the limit of {MAX_SLOTS:,}")

    def handle_endtag(self, tag: str) -> None:
        self._in_code = False
        if tag in ("table", *_SECTIONS, "tr", "td", "th"):
            self.end_cell()
            self._in_row &= tag in ("td", "th")
            self._in_table &= tag != "table"
            self._section = "tbody" if tag in _SECTIONS else self._section
        elif (cell := self._cell) and tag in (names := [name for name, _ in cell.elements]):
            del cell.elements[len(names) - 1 - names[::-1].index(tag) :]
            if tag in _STYLES:
                cell.tokens.append(f"</{_STYLES[tag]}>")
            elif tag in _BLOCKS:
                cell.tokens.append("\n")

    def handle_data(self, data: str) -> None:
        if self._in_code:
            return
        if (cell := self._cell) and cell.is_showing:
            cell.tokens += data if cell.keeps_spaces else re.sub(r"[ \t\n\f]+", " ", data)
            if len(cell.tokens) > 4 * MAX_CELL_CHARACTERS:
                raise BadRecord(f"a cell is above the limit of {MAX_CELL_CHARACTERS:,} characters")
        elif not cell and self._in_table and data.strip():
            self._notes.add("text outside the cells, such as a caption, is not part of the label")

    def end_cell(self) -> None:
        cell, self._cell = self._cell, None
        if cell is None or cell.hidden:
            return
        tokens = cell.tokens if cell.keeps_spaces else tidy_spaces(cell.tokens)
        text, marks = split_tokens(pair_tags(tokens))
        if not cell.keeps_spaces and not text.strip():  # editors fill an empty cell with &nbsp;
            text, marks = split_tokens(pair_tags(token for token in tokens if token in TAGS))
        row = self.rows[-1]
        row.cells.append(Cell(0, 0, *cell.spans, text, marks))
        row.has_th |= cell.tag == "th"
        row.has_data |= cell.tag == "td" and bool(text)

    def _open(self, cell: _OpenCell, tag: str, hidden: bool) -> None:
        if tag not in _VOID:
            cell.elements.append((tag, hidden))
        if len(cell.elements) > MAX_NESTING:
            raise BadRecord(f"a cell is nested deeper than the limit of {MAX_NESTING} levels")
        if tag in _STYLES:
            cell.tokens.append(f"<{_STYLES[tag]}>")
        elif tag in ("br", *_BLOCKS) and cell.is_showing:
            cell.tokens.append("\n")
