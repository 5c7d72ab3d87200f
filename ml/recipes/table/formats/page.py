"""An HTML page as a tree, and what of it is shown. Lexbor, an HTML5 parser, builds the tree."""

from __future__ import annotations

import math
import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

import tinycss2
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from ml.reading.parsing import MAX_NESTING, BadRecord, Notes
from ml.recipes.table.formats.page_tags import prepare

_Declaration = tuple[str, str, bool]
"""A property that matters here, its value, and whether it is important."""
_Rule = tuple[str, list[_Declaration]]

_MOST_STYLE_CHARACTERS = 2_000_000
_MOST_STYLE_TESTS = 50_000_000
"""Rules that show or hide, times the elements that each must look at."""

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
        text, depth = prepare(_FOR_BROWSERS.sub("", text), notes)
        self.tree = LexborHTMLParser(text)
        self._styles = _cascade(self.tree, text.count("<"), depth)
        self._not_content = {node.mem_id for node in self.tree.css(_NOT_CONTENT)}
        self._folded = {node.mem_id for node in _folded(self.tree)}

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
        style = self._styles.get(node.mem_id, {})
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


def _cascade(tree: LexborHTMLParser, tags: int, depth: int) -> dict[int, dict[str, str]]:
    """Each element's properties, from the page's style sheets and its own `style`."""
    sheets = [s.text() for s in tree.css("style") if _is_for_screens(s.attributes.get("media"))]
    sheets = [re.sub(r";base64,[\w+/=]+", "", sheet) for sheet in sheets]  # fonts and pictures
    own: dict[str, list[LexborNode]] = defaultdict(list)
    for node in tree.css("[style]"):
        own[node.attributes["style"] or ""].append(node)
    _require_short(sheets)
    present = _classes_and_ids(tree)
    try:
        rules = [r for sheet in sheets for r in _rules(tinycss2.parse_stylesheet(sheet), present)]
        wanted = _wanted_properties(rules, "\n".join(own).lower())
        mentions = re.compile("|".join(wanted).replace("font-size", "font"), re.IGNORECASE)
        own = {style: nodes for style, nodes in own.items() if mentions.search(style)}
        _require_short([*sheets, *own])
        inline = [(nodes, _declarations(style)) for style, nodes in own.items()]
    except RecursionError:
        raise BadRecord(f"its styles are nested deeper than {MAX_NESTING} levels") from None
    rules = [rule for rule in rules if any(name in wanted for name, _, _ in rule[1])]
    matched = []
    tests = 0
    for selector, declarations in sorted(rules, key=lambda rule: _specificity(rule[0])):
        with suppress(SelectolaxError):  # a browser skips a selector that it does not know, too
            tests += _tests(tree, selector, tags, depth)
            if tests > _MOST_STYLE_TESTS:
                raise BadRecord("its styles have too many rules for its size; save the table alone")
            matched.append((tree.css(selector), declarations))
    matched += inline
    styles: dict[int, dict[str, str]] = defaultdict(dict)
    for important in (False, True):
        for nodes, declarations in matched:
            values = {n: v for n, v, is_important in declarations if is_important == important}
            for node in nodes if values else ():
                styles[node.mem_id] |= values
    return styles


def _require_short(styles: list[str]) -> None:
    if sum(map(len, styles)) > _MOST_STYLE_CHARACTERS:
        raise BadRecord(f"its styles are above the limit of {_MOST_STYLE_CHARACTERS:,} characters")


def _wanted_properties(rules: list[_Rule], inline: str) -> set[str]:
    """Colours and sizes are everywhere, and matter only in a page that conceals with them."""
    written = [(name, value) for _, declarations in rules for name, value, _ in declarations]
    written += re.findall(r"(?<![\w-])([\w-]++)\s*+:\s*+([^;\n]{1,60})", inline)
    named = ((_ALIASES.get(name, name), value) for name, value in written)
    return {*_PROPERTIES, *(name for name, value in named if _conceals(name, value))}


def _classes_and_ids(tree: LexborHTMLParser) -> set[str]:
    return {
        mark + name
        for mark, attribute in ((".", "class"), ("#", "id"))
        for node in tree.css(f"[{attribute}]")
        for name in (node.attributes.get(attribute) or "").lower().split()
    }


def _rules(parsed: Iterable[Any], present: set[str]) -> Iterator[_Rule]:
    """Without those that need a class or id which is not `present`: most of a site's sheet."""
    for rule in parsed:
        if rule.type == "qualified-rule" and (declarations := _declarations(rule.content)):
            # Only these commas part selectors: those in brackets are inside other tokens.
            for is_comma, group in groupby(rule.prelude, lambda part: part == ","):
                parts = list(group)
                if not is_comma and present.issuperset(_needed(parts)):
                    yield "".join(part.serialize() for part in parts).strip(), declarations
        elif _applies(rule):
            yield from _rules(tinycss2.parse_rule_list(rule.content), present)


def _needed(selector: list[Any]) -> Iterator[str]:
    for before, part in zip([None, *selector], selector, strict=False):
        if part.type == "hash":
            yield f"#{part.value.lower()}"
        elif part.type == "ident" and before == ".":
            yield f".{part.lower_value}"


def _applies(rule: Any) -> bool:
    if rule.type != "at-rule" or not rule.content:
        return False
    if rule.lower_at_keyword == "media":
        return _is_for_screens(tinycss2.serialize(rule.prelude))
    return bool(rule.lower_at_keyword == "layer")


def _declarations(block: Any) -> list[_Declaration]:
    found = []
    for item in tinycss2.parse_blocks_contents(block, skip_comments=True):
        if item.type == "declaration":
            name = _ALIASES.get(item.lower_name, item.lower_name)
            if name in _PROPERTIES or name in _CONCEALING:
                value = tinycss2.serialize(t for t in item.value if t.type != "comment")
                found.append((name, value.strip().lower(), item.important))
        elif _applies(item):
            found += _declarations(item.content)
    return found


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


def _specificity(selector: str) -> tuple[int, int, int]:
    selector = re.sub(r"\\.", "x", selector)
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
