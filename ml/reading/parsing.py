"""From a file's bytes to text and JSON. Every fault is a `BadRecord` that says what is wrong."""

from __future__ import annotations

import json
import re
from itertools import accumulate
from typing import Any

from ml.reading.encoding import ASSUMED_WINDOWS, UnclearEncoding, decode

MAX_NESTING = 100

Notes = set[str]
"""What a reader had to assume or leave out. The user is told of each."""

_JSON_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')


class BadRecord(ValueError):
    """One record cannot be used. The others go on."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.line = line

    def at(self, file: object) -> str:
        return f"{file}{f', line {self.line}' if self.line else ''}: {self}"


def decode_text(data: bytes, notes: Notes, declared: str | None = None) -> str:
    try:
        text, assumed = decode(data, declared)
    except UnclearEncoding as error:
        raise BadRecord(str(error), error.line) from None
    if assumed:
        notes.add(ASSUMED_WINDOWS)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_json(text: str) -> Any:
    brackets = re.findall(r"[\[\]{}]", _JSON_STRING.sub("", text))
    if max(accumulate(1 if b in "[{" else -1 for b in brackets), default=0) > MAX_NESTING:
        raise BadRecord(f"its JSON is nested deeper than the limit of {MAX_NESTING} levels")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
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
        seen: set[str] = set()
        for name, _ in pairs:
            if name in seen:
                raise BadRecord(f"it has the key '{name:.60}' twice")
            seen.add(name)
    return values


def printable(text: str) -> str:
    """File names and JSON strings can hold what UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
