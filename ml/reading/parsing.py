"""From a file's bytes to text and JSON. Every fault is a `BadRecord` that says what is wrong."""

from __future__ import annotations

import io
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import Any, BinaryIO

MAX_NESTING = 100

Notes = set[str]
"""What a reader had to assume or leave out. The user is told of each.

What is particular to one file follows the first colon."""

# What programs save today. With every code page ever made, a rare one wins on a short file.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("utf-32", "utf-32-le", "utf-32-be", "mac-roman", "koi8-r", "cp850", "cp866", "cp874"),
    *("cp932", "euc-jp", "gb18030", "cp949", "big5"),
    *(f"cp{number}" for number in range(1250, 1258)),
    *(f"iso8859-{number}" for number in (1, 2, 5, 7, 9, 15)),
)
_ACCENTED = re.compile(r".[\u0300-\u036f\u1160-\u11ff\u3099\u309a]{1,8}")
_FOREIGN_WORD = re.compile(r"\w{0,20}[^\0-\x7f]\w{0,20}")
_JSON_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')


class BadRecord(ValueError):
    """One record cannot be used. The others go on."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.line = line

    def at(self, file: object) -> str:
        line = f", line {self.line}" if self.line else ""
        return f"{file}{line}: {self}"


def decode_text(data: bytes, notes: Notes) -> str:
    """Encodings that fit alike must agree, unless one is Windows-1252, the default of browsers."""
    import chardet  # slow to import

    ranked = chardet.detect_all(
        data,
        ignore_threshold=True,
        max_bytes=len(data) + 1,
        prefer_superset=True,
        include_encodings=_ENCODINGS,
    )
    best = ranked[0]["confidence"]
    alike = (r for r in ranked if r["confidence"] >= max(best - 0.01, best / 5))
    names = [r["encoding"] or "utf-8" for r in alike]  # it has none for text with control codes
    names = ["Windows-1252"] if "Windows-1252" in names else names
    try:
        text, *others = {data.decode(name) for name in names}
    except UnicodeError as error:
        raise BadRecord(f"it is not a text file, or is torn: {error}") from None
    if others:
        raise BadRecord(f"its encoding could be {names[0]} or {names[1]}; save it as UTF-8")
    if best < 0.9 and not names[0].startswith("utf"):  # a declared one has more
        words = (found[0] for found in islice(_FOREIGN_WORD.finditer(text), 3))
        notes.add(
            f"not UTF-8, so read as {names[0]}; if its letters look wrong, save it as UTF-8: "
            + quoted(list(words))
        )
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def require_text(text: str) -> str:
    """For formats without a syntax, which would take any bytes for their content."""
    if "\0" in text:
        raise BadRecord("it is not a text file", text.count("\n", 0, text.index("\0")) + 1)
    return text


def composed(text: str) -> str:
    """With accents joined to their letters. NFC alone would also replace signs, such as the ohm."""
    if text.isascii():
        return text
    return _ACCENTED.sub(lambda match: unicodedata.normalize("NFC", match[0]), text)


def quoted(texts: Sequence[str]) -> str:
    """For a note that names what was left out."""
    shown = ", ".join(repr((text.strip() or text)[:60]) for text in texts[:5])
    return shown + (f" and {len(texts) - 5:,} more" if len(texts) > 5 else "")


def stream_json_lines(file: BinaryIO, longest: int) -> Iterator[bytes]:
    """For a file of gigabytes: each line for `decode_text`, cut off after `longest` characters."""
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    lines = io.TextIOWrapper(file, encoding, "surrogateescape")
    while line := lines.readline(longest):
        yield line.encode(errors="surrogateescape")
        while line and not line.endswith("\n"):
            line = lines.readline(longest)
    lines.detach()


def parse_json(text: str, **hooks: Any) -> Any:
    """`hooks` are those of `json.loads`. By default no object may have a key twice."""
    if text.lstrip().startswith("```"):
        raise BadRecord("not valid JSON: it starts with a code fence (```)")
    brackets = re.findall(r"[\[\]{}]", _JSON_STRING.sub("", text))
    if max(accumulate(1 if b in "[{" else -1 for b in brackets), default=0) > MAX_NESTING:
        raise BadRecord(f"its JSON is nested deeper than the limit of {MAX_NESTING} levels")
    hooks.setdefault("object_pairs_hook", _without_repeats)
    try:
        return json.loads(text, **hooks)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if error.lineno > 1 else ""
        problem = error.msg.removesuffix(" at")
        raise BadRecord(f"not valid JSON: {problem} at {line}column {error.colno}") from None
    except BadRecord:
        raise
    except ValueError:
        raise BadRecord("its JSON holds a number that is too long") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        name = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise BadRecord(f"it has the key '{name:.60}' twice")
    return values


def printable(text: str) -> str:
    """File names and JSON strings can hold what UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
