"""The values in a label. Every fault is a `BadRecord` that says what is wrong."""

from __future__ import annotations

import math
from typing import Any, BinaryIO

from ml.reading.parsing import BadRecord
from ml.recipes.table.core.limits import MAX_LABEL_BYTES
from ml.recipes.table.core.table import Box


def read_limited(file: BinaryIO) -> bytes:
    if file.seek(0, 2) > MAX_LABEL_BYTES:
        raise BadRecord(f"it is larger than the limit of {MAX_LABEL_BYTES:,} bytes")
    file.seek(0)
    return file.read()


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
