"""From a label's bytes to values. Every fault is a `BadRecord` that says what is wrong."""

from __future__ import annotations

import json
import math
import re
from itertools import accumulate
from typing import Any, BinaryIO

from ml.encoding import ASSUMED_WINDOWS, UnclearEncoding, decode
from ml.recipes.table.limits import MAX_LABEL_BYTES, MAX_NESTING
from ml.recipes.table.table import Box

Notes = set[str]
"""What a reader had to assume or leave out. The user is told of each."""

_JSON_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')


class BadRecord(ValueError):
    """One record cannot be used. The others go on."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.line = line


def read_limited(file: BinaryIO) -> bytes:
    if file.seek(0, 2) > MAX_LABEL_BYTES:
        raise BadRecord(f"it is larger than the limit of {MAX_LABEL_BYTES:,} bytes")
    file.seek(0)
    return file.read()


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


def field(values: Any, name: str, kind: type) -> Any:
    if not isinstance(values, dict) or name not in values:
        raise BadRecord(f"'{name}' is missing")
    if not isinstance(values[name], kind):
        wanted = {"dict": "an object", "list": "a list", "str": "a string"}
        raise BadRecord(f"'{name}' should be {wanted.get(kind.__name__, kind.__name__)}")
    return values[name]


def strings(values: Any, name: str) -> list[str]:
    items = field(values, name, list)
    if not all(isinstance(item, str) for item in items):
        raise BadRecord(f"'{name}' should be a list of strings")
    return items


def as_box(values: Any) -> Box:
    """x0, y0, x1, y1, perhaps with a fifth value; or four corner points, perhaps nested again."""
    given = values
    try:
        if not isinstance(values, list | tuple):
            raise TypeError
        if len(values) == 1:
            values = values[0]
        if len(values) == 4 and isinstance(values[0], list | tuple):
            values = [value for x, y in values for value in (x, y)]
        numbers = [float(value) for value in values]
        if len(numbers) == 8:
            xs, ys = numbers[::2], numbers[1::2]
            numbers = [min(xs), min(ys), max(xs), max(ys)]
        x0, y0, x1, y1 = numbers[:4] if len(numbers) == 5 else numbers
    except (TypeError, ValueError, OverflowError, LookupError):
        raise BadRecord(f"a box should be four numbers or four points, not {given!r:.60}") from None
    if not math.isfinite(sum(map(abs, numbers)) * 1e200) or x0 > x1 or y0 > y1:
        raise BadRecord(f"the box {given!r:.60} is not x0, y0, x1, y1")
    return x0, y0, x1, y1


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        seen: set[str] = set()
        for name, _ in pairs:
            if name in seen:
                raise BadRecord(f"it has the key '{name:.60}' twice")
            seen.add(name)
    return values
