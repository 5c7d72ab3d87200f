"""An HTML page as a tree, and what of it is shown.

Lexbor, an HTML5 parser, builds the tree, once css-inline has put the page's style sheets into each
element's `style`. No other file is opened.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator
from functools import lru_cache

import css_inline
from selectolax.lexbor import LexborHTMLParser, LexborNode

from ml.reading.parsing import BadRecord, Notes
from ml.recipes.table.formats.page_tags import prepare

_MOST_STYLE_CHARACTERS = 2_000_000
_MOST_STYLE_TESTS = 200_000_000
"""Selectors that show or hide, times the page's tags."""

_WINDOW_WIDTH = 1920
_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}

_PROPERTIES = ("display", "visibility", "white-space", "mso-hide", "mso-ignore")
_ZERO = r"0*\.?0+(?![\d.])"
_CONCEALING = {
    "opacity": _ZERO,
    "font-size": _ZERO,
    "color": rf"transparent|(?:rgb|hsl)a?\((?:(?:[^,()]+,){{3}}|[^/()]+/)\s*{_ZERO}",
    "clip": r"rect\((?:\s*[01](?:px)?\s*,?){4}\)",
    "clip-path": r"inset\((?:50|100)%\)",
    "background-clip": "text",  # brings transparent letters back
}
"""Values that leave text its place but do not paint it."""
_ALIASES = {"font": "font-size", "-webkit-background-clip": "background-clip"}
_WANTED = {*_PROPERTIES, *_CONCEALING, *_ALIASES}
_COMMENT_OR_FILE = re.compile(r"/\*.*?(?:\*/|$)|;base64,[\w+/=]+", re.DOTALL)
_DECLARATION = re.compile(r"(?:^|(?<=[{;]))\s*+([\w-]++)\s*+:([^;{}]*+)(?:;|(?=}|$))")
_QUERY = re.compile(r"@media\b([^{;@]*+)")
_QUERY_IN_RULE = re.compile(r"(?<![^{};])([^{};]++){\s*+(@media[^{}]++){([^{}]*+)}\s*+}")
_EMPTY_RULE = re.compile(r"(?<![^{};])[^{};]++{\s*+}")
_AS_INHERITED = re.compile(r"|inherit|unset|currentcolor|smaller|larger|[\d.]+(?:em|%)")

_FROM_EXCEL = re.compile(r"""office:excel|Excel\.Sheet|publishsource=["']?Excel""", re.IGNORECASE)
# Word and Excel add spacer cells, and marks of comments, for browsers alone.
_FOR_BROWSERS = re.compile(
    r"<!(?:--)?\[if !?support(?:Misaligned\w+|Annotations)\](?:--)?>"
    r"(?:(?!\[if ).)*?<!(?:--)?\[endif\](?:--)?>",
    re.DOTALL,
)
_NOT_CONTENT = (
    "script, style, noscript, comment, .comment-indicator, .msocomanchor, [class^=msocomspan], "
    # Google Sheets' letters, row numbers, and the bars of frozen panes.
    ".waffle > thead, .waffle th, tr:has(> .column-headers-background), .row-headers-background, "
    ".freezebar-cell, tr:has(> .freezebar-horizontal-handle)"
)


class Page:
    def __init__(self, text: str, notes: Notes) -> None:
        self.is_from_excel = bool(_FROM_EXCEL.search(text))
        text = prepare(_FOR_BROWSERS.sub("", text), notes)
        self.tree = LexborHTMLParser(text)
        if rules := _rules(self.tree, text.count("<")):
            styled = css_inline.inline(
                text, extra_css=rules, style_tags="remove", link_tags="keep", media_type="screen"
            )
            self.tree = LexborHTMLParser(styled)
        self._not_content = {node.mem_id for node in self.tree.css(_NOT_CONTENT)}
        self._folded = {node.mem_id for node in _folded(self.tree)}

    def style(self, node: LexborNode, name: str) -> str:
        """The element's own value, and not one that it inherits."""
        return _properties(node.attributes.get("style")).get(name, "")

    def is_content(self, node: LexborNode) -> bool:
        size = node.attributes.get("height" if node.tag == "tr" else "width")
        is_spacer = size == "0" and node.tag in ("tr", "td") and not node.text().strip()
        # In Excel's pages, a cell without width lies in a hidden column.
        if is_spacer and not (self.is_from_excel and node.tag == "td"):
            return False
        return node.mem_id not in self._not_content

    def is_folded(self, node: LexborNode) -> bool:
        return node.mem_id in self._folded

    def is_removed(self, node: LexborNode) -> bool:
        """Whether it takes no room, as against being invisible in its place."""
        display = self.style(node, "display") or ("none" if "hidden" in node.attributes else "")
        if self.is_from_excel and node.tag == "span":
            return False  # Excel hides the end of a text that does not fit in its column
        is_collapsed = self.style(node, "visibility") == "collapse"
        has_slots = node.tag in ("tr", "col", "thead", "tbody", "tfoot")
        return (
            display == "none"
            or self.is_folded(node)
            or self.style(node, "mso-hide") == "all"
            or (is_collapsed and has_slots)
        )

    def concealed_by(self, node: LexborNode, inherited: frozenset[str]) -> frozenset[str]:
        """The properties that make its text invisible. An element can undo some of its parent's."""
        style = _properties(node.attributes.get("style"))
        if node.tag == "font":
            given = (("size", "font-size"), ("color", "color"))
            inherited -= {name for attribute, name in given if attribute in node.attributes}
        if not style:
            return inherited
        causes = set(inherited)
        for name, value in style.items():
            if _conceals(name, value):
                causes.add(name)
            elif name in ("font-size", "color") and not _AS_INHERITED.fullmatch(value):
                causes.discard(name)
        if style.get("visibility") in ("hidden", "collapse"):
            causes.add("visibility")
        elif style.get("visibility") == "visible":
            causes.discard("visibility")
        if "background-clip" in causes:
            causes -= {"background-clip", "color"}
        return frozenset(causes)


def _conceals(name: str, value: str) -> bool:
    return name in _CONCEALING and bool(re.match(_CONCEALING[name], value))


def _folded(tree: LexborHTMLParser) -> Iterator[LexborNode]:
    """What only a click, a pointer or a screen reader brings out."""
    yield from tree.css("svg title, svg desc, svg metadata, annotation, annotation-xml, datalist")
    for details in tree.css("details:not([open])"):
        yield from (node for node in details.iter(include_text=True) if node.tag != "summary")
    for select in tree.css("select:not([multiple])"):
        options = select.css("option")
        shown = select.css("option[selected]")[-1:] or options[:1]
        if select.attributes.get("size") in (None, "0", "1"):
            yield from (option for option in options if option.mem_id != shown[0].mem_id)


def _rules(tree: LexborHTMLParser, tags: int) -> str:
    """The page's style sheets, with only the properties that matter here."""
    sheets = (s.text() for s in tree.css("style") if _is_for_screens(s.attributes.get("media")))
    rules = "\n".join(_COMMENT_OR_FILE.sub("", sheet) for sheet in sheets)
    if len(rules) > _MOST_STYLE_CHARACTERS:
        raise BadRecord(f"its styles are above the limit of {_MOST_STYLE_CHARACTERS:,} characters")
    rules = _DECLARATION.sub(
        lambda found: found[0] if found[1].lower() in _WANTED and len(found[2]) < 200 else "", rules
    )
    # css-inline knows no window size, and no query within a rule.
    rules = _QUERY_IN_RULE.sub(r"\2{\1{\3}}", rules)
    rules = _QUERY.sub(lambda q: "@media all" if _is_for_screens(q[1]) else "@media print", rules)
    rules = _EMPTY_RULE.sub("", rules).strip()
    # Each ~ has every element look at its siblings.
    tests = rules.count("{") + rules.count(",") + rules.count("~") * tags // 100
    if tests * tags > _MOST_STYLE_TESTS:
        raise BadRecord("its styles have too many rules for its size; save the table alone")
    return rules


@lru_cache(256)
def _properties(style: str | None) -> dict[str, str]:
    """Of an element's `style`. A later value counts, unless an earlier one is important."""
    found = _DECLARATION.findall(_COMMENT_OR_FILE.sub("", style or "").lower())
    return {
        _ALIASES.get(name, name): value.partition("!")[0].strip()
        for name, value in sorted(found, key=lambda declaration: "!" in declaration[1])
    }


def _is_for_screens(media: str | None) -> bool:
    """For a desktop's window."""
    queries = (media or "all").lower().split(",")
    return any(all(map(_holds, re.split(r"\band\b", query))) for query in queries)


def _holds(condition: str) -> bool:
    condition = "".join(condition.split())
    condition = condition.replace("min-width:", "width>=").replace("max-width:", "width<=")
    if width := re.fullmatch(r"\(width([<>]=?)(\d+(?:\.\d+)?)(px|r?em|)\)", condition):
        pixels = float(width[2]) * (16 if "em" in width[3] else 1)
        return bool(_COMPARISONS[width[1]](_WINDOW_WIDTH, pixels))
    return condition in ("all", "screen", "onlyscreen", "notprint")
