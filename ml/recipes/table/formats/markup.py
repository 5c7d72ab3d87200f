"""A table in an HTML file, read as a browser shows it. Lexbor, an HTML5 parser, builds the tree."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ml.reading.parsing import MAX_NESTING, BadRecord, Notes, decode_text
from ml.recipes.table.core.limits import MAX_CELL_CHARACTERS, MAX_SLOTS
from ml.recipes.table.core.table import Cell, Table
from ml.recipes.table.core.tokens import STYLES, TAGS, split_tokens, tidy_spaces
from ml.recipes.table.formats.placing import parse_spans, place_rows

_SECTIONS = ("thead", "tbody", "tfoot")
_STYLES = {**{style: style for style in STYLES}, "strong": "b", "em": "i"}
_BLOCKS = ("p", "div", "li", "h1", "h2", "h3", "h4", "h5", "h6")
_TAG = re.compile(r"<(/?)([a-z][^\s/<>]*)([^>]*)")
_NEVER_NESTED = re.compile("[bh]r|wbr|img|input|col|meta|link|area|source|p|li|d[dt]|option|t[dhr]")
_MOST_UNCLOSED = _MOST_ATTRIBUTES = 500


def parse_html(data: bytes, notes: Notes) -> Table:
    table = _only_table(decode_text(data, notes))
    if any(caption.text().strip() for caption in table.css("caption")):
        notes.add("text outside the cells, such as a caption, is not part of the label")
    sections = {tag: list(filter(_is_shown, table.css(f"{tag} > tr"))) for tag in _SECTIONS}
    rows = [list(filter(_is_shown, row.css("td, th"))) for s in sections.values() for row in s]
    cells = [[_cell(node, _keeps_spaces(table)) for node in row] for row in rows]
    headings = takewhile(lambda pair: _has_only_headings(*pair), zip(rows, cells, strict=True))
    return place_rows(cells, len(sections["thead"]) or len(list(headings)))


def _only_table(text: str) -> LexborNode:
    _require_bounds(text)
    tables = LexborHTMLParser(text).css("table")
    if not tables:
        raise BadRecord("it has no <table>")
    if len(tables) > 1:
        where = "a table inside a table" if len(tables[0].css("table")) > 1 else "several tables"
        raise BadRecord(f"it has {where}; a label holds exactly one")
    return tables[0]


def _require_bounds(text: str) -> None:
    """HTML5 parsing takes the square of the open elements, and of one element's attributes."""
    unclosed: Counter[str] = Counter()
    opened: Counter[str] = Counter()
    for tag in _TAG.finditer(text.lower()):
        closing, name, attributes = tag.groups()
        opened[name] += not closing
        if name in ("td", "th") and unclosed["table"]:  # a cell closes all that is in it
            unclosed = Counter(table=unclosed["table"])
        elif not _NEVER_NESTED.fullmatch(name):
            unclosed += Counter({name: -1 if closing else 1})
        if unclosed.total() > _MOST_UNCLOSED:
            raise BadRecord(f"it is nested deeper than the limit of {MAX_NESTING} levels")
        if len(re.sub(r"""=\s*("[^"]*"|'[^']*')""", "", attributes).split()) > _MOST_ATTRIBUTES:
            raise BadRecord(f"a tag has more attributes than the limit of {_MOST_ATTRIBUTES}")
        if max(opened["td"] + opened["th"], opened["tr"]) > MAX_SLOTS:
            raise BadRecord(f"it has more cells than the limit of {MAX_SLOTS:,}")


def _cell(node: LexborNode, table_keeps_spaces: bool) -> Cell:
    keeps_spaces = table_keeps_spaces or _keeps_spaces(node)
    tokens = list(_tokens(node, keeps_spaces))
    if len(tokens) > 4 * MAX_CELL_CHARACTERS:  # before its white space collapses
        raise BadRecord(f"a cell is above the limit of {MAX_CELL_CHARACTERS:,} characters")
    text, marks = split_tokens(tokens if keeps_spaces else tidy_spaces(tokens))
    if not keeps_spaces and not text.strip():  # editors fill an empty cell with &nbsp;
        text, marks = split_tokens(token for token in tokens if token in TAGS)
    return Cell(0, 0, *parse_spans(node.attributes), text, marks)


def _tokens(parent: LexborNode, keeps_spaces: bool, depth: int = 0) -> Iterator[str]:
    if depth > MAX_NESTING:
        raise BadRecord(f"a cell is nested deeper than the limit of {MAX_NESTING} levels")
    for node in parent.iter(include_text=True):
        if node.is_text_node:
            yield from node.text() if keeps_spaces else re.sub(r"[ \t\n\f]+", " ", node.text())
        elif node.tag == "br" and _is_shown(node):
            yield "\n"
        elif node.is_element_node and _is_shown(node):
            edges = ["\n", "\n"] if node.tag in _BLOCKS else []
            if style := _STYLES.get(node.tag or ""):
                edges = [f"<{style}>", f"</{style}>"]
            yield from [*edges[:1], *_tokens(node, keeps_spaces, depth + 1), *edges[1:]]


def _has_only_headings(nodes: list[LexborNode], cells: list[Cell]) -> bool:
    """An empty `<td>`, such as the corner, does not count against it."""
    has_data = any(node.tag == "td" and cell.text for node, cell in zip(nodes, cells, strict=True))
    return any(node.tag == "th" for node in nodes) and not has_data


def _is_shown(node: LexborNode) -> bool:
    is_hidden = "hidden" in node.attributes or "display:none" in _style(node)
    return not is_hidden and node.tag not in ("script", "style")


def _keeps_spaces(node: LexborNode) -> bool:
    return bool(re.search("white-space:pre(?!-line)", _style(node)))


def _style(node: LexborNode) -> str:
    return "".join((node.attributes.get("style") or "").lower().split())
