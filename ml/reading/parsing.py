"""From a file's bytes to text and JSON. Every fault is a `BadRecord` that says what is wrong."""

from __future__ import annotations

import io
import json
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, BinaryIO

MAX_NESTING = 100

Notes = set[str]
"""What a reader had to assume or leave out. The user is told of each.

What is particular to one file follows the first colon."""

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # its warning names no file

_LATIN_1 = ("iso-8859-1", "latin1", "latin-1", "us-ascii")  # browsers read these as Windows-1252
_ACCENTED = re.compile(r".[\u0300-\u036f\u1160-\u11ff\u3099\u309a]{1,8}")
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
    """A declared charset counts only where the bytes are not Unicode: editors leave stale ones."""
    from bs4.dammit import EncodingDetector, UnicodeDammit  # slow to import

    declared = EncodingDetector.find_declared_encoding(data[:2048], is_html=True) or "utf-8"
    declared = "cp1252" if declared in _LATIN_1 else declared
    decoded = UnicodeDammit(
        data, user_encodings=[json.detect_encoding(data), declared, "Windows-1252"]
    )
    text = decoded.unicode_markup or ""
    encoding = str(decoded.original_encoding)
    if text and decoded.contains_replacement_characters:
        raise BadRecord("its encoding cannot be told; save the file as UTF-8")
    if not encoding.startswith(("utf", declared)):
        notes.add(
            f"not UTF-8, so read as {encoding.title()}; if accents look wrong, save it as UTF-8"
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
