"""A table in an HTML file, as a browser shows it; in a spreadsheet's page, the sheet's cells."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product, takewhile
from urllib.parse import unquote

from selectolax.lexbor import LexborNode

from ml.reading.parsing import MAX_NESTING, BadRecord, Notes, decode_text, quoted
from ml.recipes.table.formats.grids import parse_spans, place_rows, without_columns
from ml.recipes.table.formats.page import Page
from ml.tables.cells import Cell
from ml.tables.limits import MAX_CELL_CHARACTERS
from ml.tables.table import Table
from ml.tables.tokens import STYLES, TAGS, split_tokens, tidy_spaces

_SECTIONS = ("thead", "tbody", "tfoot")
_STYLES = {**{style: style for style in STYLES}, "strong": "b", "em": "i"}
_BLOCKS = ("p", "div", "li", "h1", "h2", "h3", "h4", "h5", "h6")
_OFTEN_HIDDEN = ".hidden, .hide, .d-none, .invisible, .sr-only, .visually-hidden, .sortkey"


def parse_html(data: bytes, notes: Notes) -> Table:
    page = Page(decode_text(data, notes), notes)
    element = _only_table(page)
    reader = _TableReader(page, element)
    table = reader.read()
    if hidden := [text for text in reader.hidden if text.strip()]:
        notes.add(f"hidden text is left out: {quoted(hidden)}")
    doubtful = element.css(_OFTEN_HIDDEN) if page.tree.css_first("link[rel~=stylesheet]") else []
    read = (n for n in doubtful if not page.is_removed(n) and not page.concealed_by(n, frozenset()))
    if texts := [node.text() for node in read]:
        notes.add(f"a style sheet in another file may hide text that is read: {quoted(texts)}")
    if outside := _text_outside_cells(page):
        notes.add(f"text outside the cells, such as a caption, is left out: {quoted(outside)}")
    return table


def _only_table(page: Page) -> LexborNode:
    tables = page.tree.css("table")
    if not tables and (frame := page.tree.css_first("frame[src], iframe[src]")):
        file = unquote(frame.attributes["src"] or "")
        raise BadRecord(f"it only frames other files; copy {file:.200} in its place")
    if not tables:
        raise BadRecord("it has no <table>")
    shown = (table for table in tables if not any(map(page.is_removed, _lineage(table))))
    first, *others = list(islice(shown, 2)) or tables
    if others:
        is_nested = any(node.mem_id == first.mem_id for node in _lineage(others[0]))
        where = "a table inside a table" if is_nested else "several tables"
        raise BadRecord(f"it has {where}; a label holds exactly one")
    return first


def _lineage(node: LexborNode | None) -> Iterator[LexborNode]:
    while node and node.is_element_node:
        yield node
        node = node.parent


def _text_outside_cells(page: Page) -> list[str]:
    page.tree.strip_tags(["tr", "head", "script", "style"])
    text = page.tree.text(separator="\n", strip=True)
    return [line for line in text.split("\n") if line]


class _TableReader:
    def __init__(self, page: Page, table: LexborNode) -> None:
        self._page = page
        self._table = table
        self.hidden: list[str] = []

    def read(self) -> Table:
        sections = self._children(self._table, *_SECTIONS)
        sections.sort(key=lambda section: _SECTIONS.index(section.tag))
        rows = [(section, row) for section in sections for row in self._children(section, "tr")]
        nodes = [self._children(row, "td", "th") for _, row in rows]
        cells = [
            [self._cell([self._table, *above, node]) for node in row]
            for above, row in zip(rows, nodes, strict=True)
        ]
        headings = takewhile(bool, map(_has_only_headings, nodes, cells))
        in_thead = sum(section.tag == "thead" for section, _ in rows)
        table = place_rows(cells, in_thead or len(list(headings)))
        in_order = (node for row in nodes for node in row)
        pieces = map(self._unmerged, table.cells, in_order)
        table = replace(table, cells=tuple(cell for piece in pieces for cell in piece))
        hidden = self._hidden_columns(table.columns)
        self.hidden += [cell.text for cell in table.cells if cell.column in hidden]
        return without_columns(table, hidden)

    def _children(self, parent: LexborNode, *tags: str) -> list[LexborNode]:
        return [node for node in parent.iter() if node.tag in tags and self._is_shown(node)]

    def _is_shown(self, node: LexborNode) -> bool:
        if not self._page.is_content(node):
            return False
        if is_removed := self._page.is_removed(node):
            self.hidden.append(node.text(separator=" "))
        return not is_removed

    def _cell(self, path: list[LexborNode]) -> Cell:
        """`path` leads from the table down to the cell, which inherits along it."""
        concealed: frozenset[str] = frozenset()
        spacing = ""
        for node in path:
            concealed = self._page.concealed_by(node, concealed)
            spacing = self._page.style(node, "white-space") or spacing
        keeps_spaces = spacing in ("pre", "pre-wrap")
        tokens = self._tokens(path[-1], keeps_spaces, concealed)
        text, marks = split_tokens(tokens if keeps_spaces else tidy_spaces(tokens))
        if not keeps_spaces and text.isspace():  # editors fill an empty cell with wider spaces too
            text, marks = split_tokens(token for token in tokens if token in TAGS)
        return Cell(0, 0, *parse_spans(path[-1].attributes), text, marks)

    def _tokens(
        self, parent: LexborNode, keeps_spaces: bool, concealed: frozenset[str], depth: int = 0
    ) -> list[str]:
        if depth > MAX_NESTING:
            raise BadRecord(f"a cell is nested deeper than the limit of {MAX_NESTING} levels")
        tokens: list[str] = []
        for node in parent.iter(include_text=True):
            if node.is_text_node and (concealed or self._page.is_folded(node)):
                self.hidden.append(node.text())
            elif node.is_text_node:
                text = node.text()
                tokens += text if keeps_spaces else re.sub(r"[ \t\n\f\xa0\u202f]+", " ", text)
            elif node.is_element_node and self._is_shown(node):
                causes = self._page.concealed_by(node, concealed)
                tokens += _framed(node.tag, self._tokens(node, keeps_spaces, causes, depth + 1))
            if len(tokens) > 4 * MAX_CELL_CHARACTERS:  # before its white space collapses
                raise BadRecord(f"a cell is above the limit of {MAX_CELL_CHARACTERS:,} characters")
        return tokens

    def _unmerged(self, cell: Cell, node: LexborNode) -> list[Cell]:
        """Excel writes a span where text runs over empty cells, and marks it as no merge."""
        if "span" not in self._page.style(node, "mso-ignore"):
            return [cell]
        _, *rest = product(range(cell.rowspan), range(cell.colspan))
        empty = [Cell(cell.row + down, cell.column + across) for down, across in rest]
        return [replace(cell, rowspan=1, colspan=1), *empty]

    def _hidden_columns(self, count: int) -> set[int]:
        """A browser hides only collapsed ones, but Excel's `display` means a hidden column."""
        hidden: list[bool] = []
        for column in self._table.css("col"):
            is_collapsed = self._page.style(column, "visibility") == "collapse"
            is_hidden = is_collapsed or (self._page.is_from_excel and self._page.is_removed(column))
            span = re.match("[0-9]{1,3}", column.attributes.get("span") or "")
            if len(hidden) < count:
                hidden += [is_hidden] * int(span[0] if span else 1)
        return {place for place, is_hidden in enumerate(hidden[:count]) if is_hidden}


def _framed(tag: str | None, tokens: list[str]) -> list[str]:
    if style := _STYLES.get(tag or ""):
        return [f"<{style}>", *tokens, f"</{style}>"]
    if tag in _BLOCKS:
        return ["\n", *tokens, "\n"]
    return ["\n"] if tag == "br" else tokens


def _has_only_headings(nodes: list[LexborNode], cells: list[Cell]) -> bool:
    """An empty `<td>`, such as the corner, does not count against it."""
    has_data = any(node.tag == "td" and cell.text for node, cell in zip(nodes, cells, strict=True))
    return any(node.tag == "th" for node in nodes) and not has_data
