"""What every reader yields, and how a label finds the files that go with it."""

from __future__ import annotations

import codecs
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from ml.engine import SourceFiles
from ml.recipes.table.table import Box, Table

SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
}


class BadRecord(ValueError):
    """One record cannot be used. The others go on."""


@dataclass(frozen=True)
class Labelled:
    id: str
    image: bytes
    table: Table | None
    split: str | None = None
    region: Box | None = None
    """Where the table is, if the image shows more."""


@dataclass
class Record:
    """A record that has been found but not read yet."""

    name: str
    load: Callable[[], Labelled]
    file: str = ""
    line: int | None = None
    arrival: str = ""
    synthetic: bool = False
    entry: int = 0

    @classmethod
    def of(
        cls, files: SourceFiles, name: str, load: Callable[[], Labelled], line: int | None = None
    ) -> Record:
        return cls(f"{files.undated(name)}:{line}", load, name, line, files.arrival(name))


class Companions:
    """Finds a label's image or words by name: in its own date folder first, then in earlier ones.

    So a corrected label can arrive alone, and two drops can use one file name.
    """

    def __init__(self, files: SourceFiles) -> None:
        self._files = files
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for name in files.hashes:
            self._by_name[_folded(files.undated(name))].append(name)

    def find(self, label: str, candidates: Sequence[PurePosixPath]) -> str | None:
        """Only what the snapshot lists can be found, so no label reaches outside its source."""
        arrival = self._files.arrival
        found = [name for path in candidates for name in self._by_name.get(_folded(str(path)), ())]
        earlier = [name for name in found if arrival(name) <= arrival(label)]
        return max(earlier, key=arrival) if earlier else min(found, key=arrival, default=None)


def decode_text(data: bytes) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadRecord(f"byte {error.start + 1} is not UTF-8; save the file as UTF-8") from None


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if error.lineno > 1 else ""
        raise BadRecord(f"not valid JSON: {error.msg} at {line}column {error.colno}") from None
    except RecursionError:
        raise BadRecord("its JSON is nested too deeply") from None


def field(values: Any, name: str, kind: type) -> Any:
    if not isinstance(values, dict) or name not in values:
        raise BadRecord(f"'{name}' is missing")
    if not isinstance(values[name], kind):
        wanted = {"dict": "an object", "list": "a list", "str": "a string"}[kind.__name__]
        raise BadRecord(f"'{name}' should be {wanted}")
    return values[name]


def as_box(values: Any) -> Box:
    try:
        x0, y0, x1, y1 = map(float, values if isinstance(values, list) else ())
    except (TypeError, ValueError):
        raise BadRecord(f"a box should be four numbers, not {values!r:.60}") from None
    return x0, y0, x1, y1


def _folded(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem + dot + suffix.lower()
