"""A page's text before it is parsed: held to the limits, and checked for tags that swallow text."""

from __future__ import annotations

import re
from collections import Counter

from ml.reading.parsing import BadRecord, Notes, quoted
from ml.tables.limits import MAX_SLOTS

_MOST_TAGS = 1_000_000
_MOST_UNCLOSED = _MOST_ATTRIBUTES = 500

_FLAGS = re.ASCII | re.IGNORECASE
_VALUE = re.compile(r"""=\s*+(?:"[^"]*+"?|'[^']*+'?)""", _FLAGS)
_TAG = re.compile(
    rf"<!--|<(/?)([a-z][^\s/>]*+)((?:{_VALUE.pattern}|=[^\s>]*+|[^>=]++)*+)>?", _FLAGS
)
_COMMENT_END = re.compile(r"(?<=<!--)-?>|--!?>")
_TEXT_ENDS = {
    name: re.compile(rf"</{name}(?=[\s/>])", _FLAGS)
    for name in ("script", "style", "title", "textarea", "iframe")
}
"""These elements hold text, even where it looks like tags."""
_TABLE_TAG = re.compile(r"</?t(?:[dhr]|able)\b", _FLAGS)
_NEVER_NESTED = re.compile("[bh]r|wbr|img|input|col|meta|link|area|source|p|li|d[dt]|option|t[dhr]")
_REOPENED = {"a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong"}
_REOPENED |= {"tt", "u"}
_OFTEN_UNCLOSED = re.compile(
    "t(?:able|head|body|foot)|caption|colgroup|optgroup|r[pt]|embed|param|track|base|html|head|body"
    "|span|div|su[bp]|center|form|label|pre|[uod]l|h[1-6]"
)


def prepare(text: str, notes: Notes) -> str:
    """What is not counted as a tag is rewritten, so that the parser cannot take it for one."""
    if text.count("<") > _MOST_TAGS:
        raise BadRecord(f"it has more tags than the limit of {_MOST_TAGS:,}")
    nesting = _Nesting()
    pieces = []
    doubtful = []
    position = 0
    while tag := _TAG.search(text, position):
        pieces.append(text[position : tag.start()])
        position = tag.end()
        if tag[0] == "<!--":
            position = _end_of_text(tag, _COMMENT_END, nesting)[1]
            pieces.append("<!---->")
            continue
        closing, name, attributes = tag[1], tag[2].lower(), tag[3]
        _require_few(attributes)
        is_empty = attributes.endswith("/") and not closing and not _NEVER_NESTED.fullmatch(name)
        if is_empty and (name in _TEXT_ENDS or nesting.is_in("svg", "math")):
            pieces.append(f"{tag[0][:-2]} ></{name}>")  # as XHTML and SVG mean it
            continue
        pieces.append(tag[0])
        if name in _TEXT_ENDS and not closing:
            position = _end_of_text(tag, _TEXT_ENDS[name], nesting)[0]
            pieces.append(re.sub("<(?=[a-zA-Z/])", "&lt;", text[tag.end() : position]))
        elif nesting.is_in("table") and not closing and not is_empty:
            if _swallows_tags(name, attributes):
                doubtful.append(("", tag[0]))
            elif not _may_stay_open(name):
                doubtful.append((name, tag[0]))
        nesting.add(name, bool(closing))
    if lost := [written for name, written in doubtful if name not in nesting.closed]:
        notes.add(
            f"text that reads as a tag is left out; write < as &lt; to keep it: {quoted(lost)}"
        )
    return "".join([*pieces, text[position:]])


def _end_of_text(tag: re.Match[str], end: re.Pattern[str], nesting: _Nesting) -> tuple[int, int]:
    text = tag.string
    if found := end.search(text, tag.end()):
        return found.span()
    if nesting.is_in("table") or _TABLE_TAG.search(text, tag.end()):
        line = text.count("\n", 0, tag.start()) + 1
        raise BadRecord(f"the {tag[0]:.60} in line {line} is never closed, and hides all after it")
    return len(text), len(text)


def _swallows_tags(name: str, attributes: str) -> bool:
    """As `<LOD</td>` does, or a value that lacks its closing quote."""
    if "<" not in name and "<" not in attributes:
        return False
    return bool(re.search("""[<"']""", name + _VALUE.sub("", attributes)))


def _may_stay_open(name: str) -> bool:
    return name in _REOPENED or bool(
        _NEVER_NESTED.fullmatch(name) or _OFTEN_UNCLOSED.fullmatch(name)
    )


def _require_few(attributes: str) -> None:
    """The time of HTML5 parsing grows with the square of one element's attributes."""
    if len(attributes) > _MOST_ATTRIBUTES:
        names = _VALUE.sub(" ", attributes).replace("/", " ").split()
        if len(names) > _MOST_ATTRIBUTES:
            raise BadRecord(f"a tag has more attributes than the limit of {_MOST_ATTRIBUTES}")


class _Nesting:
    """Counts the open elements, since the time of HTML5 parsing grows with their square."""

    def __init__(self) -> None:
        self._reopened = 0
        self.closed: set[str] = set()
        self._unclosed: dict[str, int] = {}
        self._opened: Counter[str] = Counter()

    def is_in(self, *names: str) -> bool:
        return not self._unclosed.keys().isdisjoint(names)

    def add(self, name: str, is_closing: bool) -> None:
        unclosed, opened = self._unclosed, self._opened
        if name in ("td", "th") and "table" in unclosed:  # a cell closes all that is in it
            self._unclosed = unclosed = {"table": unclosed["table"]}
        elif not _NEVER_NESTED.fullmatch(name):
            depth = unclosed.pop(name, 0) + (-1 if is_closing else 1)
            if depth > 0:
                unclosed[name] = 1 if name == "a" else depth  # a link closes the one before
        if is_closing:
            self.closed.add(name)
        else:
            opened[name] += 1
        if is_closing or name in ("p", "li", "dd", "dt"):  # the next block copies each style
            self._reopened += sum(unclosed[style] for style in unclosed.keys() & _REOPENED)
        if sum(unclosed.values()) > _MOST_UNCLOSED:
            raise BadRecord(f"it is nested deeper than the limit of {_MOST_UNCLOSED} open tags")
        if self._reopened > 2 * _MOST_TAGS:
            raise BadRecord("styles such as <b> are nested deeper than its size allows; close them")
        if max(opened["td"] + opened["th"], opened["tr"]) > MAX_SLOTS:
            raise BadRecord(f"it has more cells than the limit of {MAX_SLOTS:,}")
