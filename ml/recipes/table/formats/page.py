"""An HTML page as a tree, and what of it is shown. Lexbor, an HTML5 parser, builds the tree."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import tinycss2
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from ml.reading.parsing import MAX_NESTING, BadRecord
from ml.recipes.table.core.limits import MAX_SLOTS

_MOST_TAGS = 1_000_000
_MOST_UNCLOSED = _MOST_ATTRIBUTES = 500
_MOST_STYLE_CHARACTERS = 2_000_000
_MOST_STYLE_TESTS = 50_000_000
"""Rules that show or hide, times the elements that each must look at."""

_TAG = re.compile(r"<(/?)([a-z][^\s/<>]*)([^>]*)")
_NEVER_NESTED = re.compile("[bh]r|wbr|img|input|col|meta|link|area|source|p|li|d[dt]|option|t[dhr]")
_REOPENED = {"a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong"}
_REOPENED |= {"tt", "u"}
_PROPERTIES = ("display", "visibility", "white-space", "opacity", "mso-hide", "mso-ignore")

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
    def __init__(self, text: str) -> None:
        depth = _require_bounds(text)
        self.tree = LexborHTMLParser(_FOR_BROWSERS.sub("", text))
        self.is_from_excel = bool(_FROM_EXCEL.search(text))
        self._styles = _cascade(self.tree, text.count("<"), depth)
        self._not_content = {node.mem_id for node in self.tree.css(_NOT_CONTENT)}

    def style(self, node: LexborNode, name: str) -> str:
        """The element's own value, and not one that it inherits."""
        return self._styles.get(node.mem_id, {}).get(name, "")

    def is_content(self, node: LexborNode) -> bool:
        size = node.attributes.get("height" if node.tag == "tr" else "width")
        is_spacer = size == "0" and node.tag in ("tr", "td") and not node.text().strip()
        # In Excel's pages, a cell without width lies in a hidden column.
        if is_spacer and not (self.is_from_excel and node.tag == "td"):
            return False
        return node.mem_id not in self._not_content

    def is_removed(self, node: LexborNode) -> bool:
        """Whether it takes no room, as against being invisible in its place."""
        display = self.style(node, "display") or ("none" if "hidden" in node.attributes else "")
        if self.is_from_excel and node.tag == "span":
            return False  # Excel hides the end of a text that does not fit in its column
        is_collapsed = self.style(node, "visibility") == "collapse"
        has_slots = node.tag in ("tr", "col", "thead", "tbody", "tfoot")
        return (
            display == "none"
            or self.style(node, "mso-hide") == "all"
            or (is_collapsed and has_slots)
        )

    def is_visible(self, node: LexborNode, inherited: bool) -> bool:
        if re.fullmatch(r"0*\.?0+%?", self.style(node, "opacity")):
            return False
        visibility = self.style(node, "visibility")
        return {"visible": True, "hidden": False, "collapse": False}.get(visibility, inherited)


def _require_bounds(text: str) -> int:
    """HTML5 parsing takes the square of the open elements, and of one element's attributes.

    Returns about how deep the page is.
    """
    if text.count("<") > _MOST_TAGS:
        raise BadRecord(f"it has more tags than the limit of {_MOST_TAGS:,}")
    unclosed: dict[str, int] = {}
    opened: Counter[str] = Counter()
    reopened = deepest = around_cell = 0
    for closing, name, attributes in _TAG.findall(text.lower()):
        if name in ("td", "th") and "table" in unclosed:  # a cell closes all that is in it
            around_cell = around_cell or sum(unclosed.values())
            unclosed = {"table": unclosed["table"]}
        elif not _NEVER_NESTED.fullmatch(name):
            depth = unclosed.pop(name, 0) + (-1 if closing else 1)
            if depth > 0:
                unclosed[name] = depth
        if not closing:
            opened[name] += 1
        if closing or name in ("p", "li", "dd", "dt"):  # the next block gets a copy of each style
            reopened += sum(unclosed[style] for style in unclosed.keys() & _REOPENED)
        deepest = max(deepest, sum(unclosed.values()))
        if deepest > _MOST_UNCLOSED or reopened > 2 * _MOST_TAGS:
            raise BadRecord(f"it is nested deeper than the limit of {MAX_NESTING} levels")
        if len(attributes) > _MOST_ATTRIBUTES:
            names = re.sub(r"""=\s*("[^"]*"|'[^']*')""", " ", attributes).replace("/", " ").split()
            if len(names) > _MOST_ATTRIBUTES:
                raise BadRecord(f"a tag has more attributes than the limit of {_MOST_ATTRIBUTES}")
        if max(opened["td"] + opened["th"], opened["tr"]) > MAX_SLOTS:
            raise BadRecord(f"it has more cells than the limit of {MAX_SLOTS:,}")
    return deepest + around_cell


def _cascade(tree: LexborHTMLParser, tags: int, depth: int) -> dict[int, dict[str, str]]:
    """Each element's properties, from the page's style sheets and its own `style`."""
    sheets = [s.text() for s in tree.css("style") if _is_for_screens(s.attributes.get("media"))]
    own: dict[str, list[LexborNode]] = defaultdict(list)
    for node in tree.css(", ".join(f'[style*="{name}" i]' for name in _PROPERTIES)):
        own[node.attributes["style"] or ""].append(node)
    if sum(map(len, (*sheets, *own))) > _MOST_STYLE_CHARACTERS:
        raise BadRecord(f"its styles are above the limit of {_MOST_STYLE_CHARACTERS:,} characters")
    try:
        rules = [rule for sheet in sheets for rule in _rules(tinycss2.parse_stylesheet(sheet))]
    except RecursionError:
        raise BadRecord(f"its styles are nested deeper than {MAX_NESTING} levels") from None
    matched = []
    tests = 0
    for selector, declarations in sorted(rules, key=lambda rule: _specificity(rule[0])):
        with suppress(SelectolaxError):  # a browser skips a selector that it does not know, too
            tests += _tests(tree, selector, tags, depth)
            if tests > _MOST_STYLE_TESTS:
                raise BadRecord("its styles have too many rules for its size; save the table alone")
            matched.append((tree.css(selector), declarations))
    matched += [(nodes, _declarations(style)) for style, nodes in own.items()]
    styles: dict[int, dict[str, str]] = defaultdict(dict)
    for important in (False, True):
        for nodes, declarations in matched:
            values = {n: v for n, v, is_important in declarations if is_important == important}
            for node in nodes if values else ():
                styles[node.mem_id] |= values
    return styles


def _rules(parsed: Iterable[Any]) -> Iterator[tuple[str, list[tuple[str, str, bool]]]]:
    for rule in parsed:
        if rule.type == "qualified-rule" and (declarations := _declarations(rule.content)):
            # Only these commas part selectors: those in brackets are inside other tokens.
            listed = "".join("\0" if part == "," else part.serialize() for part in rule.prelude)
            yield from ((selector.strip(), declarations) for selector in listed.split("\0"))
        elif rule.type == "at-rule" and rule.content:
            is_media = rule.lower_at_keyword == "media"
            if (
                is_media and _is_for_screens(tinycss2.serialize(rule.prelude))
            ) or rule.lower_at_keyword == "layer":
                yield from _rules(tinycss2.parse_rule_list(rule.content))


def _declarations(block: Any) -> list[tuple[str, str, bool]]:
    """Each property that matters here, with its value, and whether it is important."""
    return [
        (
            item.lower_name,
            "".join(str(getattr(t, "value", "")) for t in item.value).strip().lower(),
            item.important,
        )
        for item in tinycss2.parse_blocks_contents(block)
        if item.type == "declaration" and item.lower_name in _PROPERTIES
    ]


def _is_for_screens(media: str | None) -> bool:
    """For all of them: how wide the window was cannot be known."""
    kinds = (media or "all").lower().split(",")
    return any(kind.strip() in ("all", "screen", "only screen") for kind in kinds)


def _specificity(selector: str) -> tuple[int, int, int]:
    classes = len(re.findall(r"[.\[]|:(?!not|is|has|where)", selector))
    return selector.count("#"), classes, len(re.findall(r"(?:^|[\s>+~(])[a-zA-Z]", selector))


def _tests(tree: LexborHTMLParser, selector: str, tags: int, depth: int) -> int:
    """About how many elements matching looks at: it tries every choice of siblings or ancestors."""
    siblings = len(re.findall("~(?!=)|:nth|:has|-of-type", selector))
    *ancestors, last = re.sub(r"\s*([>+~,])\s*", r"\1", selector).split() or [""]
    names = re.match(r"[\w.#-]+", re.split("[>+~]", last)[-1])
    is_cut = re.search(r"\([^)]*\s|\[[^\]]*\s", selector)  # at a space inside brackets
    subjects = len(tree.css(names[0])) if names and not is_cut and "\\" not in last else tags
    ways = math.comb(depth + len(ancestors), len(ancestors))
    return tags + subjects * ways * (1 + tags // 100) ** min(siblings, 9)
