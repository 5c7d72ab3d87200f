"""What every reader yields, and how a label finds the files that go with it."""

from __future__ import annotations

import hashlib
import json
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath, PurePosixPath

from ml.datasets.settings import split_named
from ml.engine import SourceFiles
from ml.reading.inputs import IMAGE_SUFFIXES
from ml.reading.parsing import BadRecord, Notes
from ml.recipes.table.formats.sources import TableSource
from ml.tables.boxes import Box
from ml.tables.table import Table
from ml.tables.words.fields import read_limited

Search = tuple[str, list[str], list[tuple[str, str]]]
"""A label, the places that it looked at, and the files that it found with their hashes."""


@dataclass(frozen=True)
class Labelled:
    id: str
    image: bytes
    table: Table | None
    split: str | None = None
    region: Box | None = None
    """Where the table is, if the image shows more."""
    group: str = ""
    """The same for all tables of one document."""
    is_reserved: bool = False
    """It was chosen for its `split`, as in `review`."""


@dataclass
class UnreadSample:
    """A record that has been found but not read yet."""

    folder: Folder
    key: str
    """The same only for a record that `load` reads alike, provided that it finds the same files."""
    name: str
    load: Callable[[Notes], Labelled]
    file: str = ""
    line: int | None = None
    arrival: str = ""
    synthetic: bool = False
    entry: int = 0


class Folder:
    """The files of one source entry, as its labels see them.

    A label finds its image by name: in its own date folder first, then in earlier ones. So a
    corrected label can arrive alone, and two drops can use one file name. Only what the snapshot
    lists can be found, so no label reaches outside its source.
    """

    def __init__(self, files: SourceFiles) -> None:
        self.files = files
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for name in files.hashes:
            self._by_name[_folded(files.undated(name))].append(name)
        self._unclaimed = {name for name in self._by_name if name.endswith(IMAGE_SUFFIXES)}
        self._searches: list[Search] = []
        self._records = 0
        settings = files.settings.model_dump(include={"format", "decimal", "simple"})
        self._kind = type(files.settings).__name__, settings, files.root.name

    def begin_label(self) -> None:
        """The files that are found from here on are part of its records' keys."""
        self._searches = []
        self._records = 0

    def key_of(self, name: str) -> str:
        self._records += 1
        found = [found for *_, found in self._searches]
        facts = self._kind, name, self.files.hashes.get(name), self._records, found
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]

    @contextmanager
    def noting_searches(self) -> Iterator[list[Search]]:
        earlier, self._searches = self._searches, []
        try:
            yield self._searches
        finally:
            self._searches = earlier

    def finds_the_same(self, searches: Sequence[Search]) -> bool:
        return all(self._search(label, keys) == found for label, keys, found in searches)

    def claim(self, searches: Sequence[Search]) -> None:
        """For searches that were made in another process, or in an earlier step."""
        for _, keys, _ in searches:
            self._unclaimed.difference_update(self._present(keys))

    def record(
        self, name: str, load: Callable[[Notes], Labelled], line: int | None = None
    ) -> UnreadSample:
        arrival = self.files.arrival(name)
        return UnreadSample(
            self, self.key_of(name), f"{self.place(name)}:{line}", load, name, line, arrival
        )

    def bad_record(self, name: str, reason: str, line: int | None = None) -> UnreadSample:
        def fail(_: Notes) -> Labelled:
            raise BadRecord(reason)

        return self.record(name, fail, line)

    def place(self, name: str) -> PurePosixPath:
        return PurePosixPath(self.files.undated(name))

    def read_label(self, name: str) -> bytes:
        with self.files.open(name) as file:
            return read_limited(file)

    def start_of(self, name: str) -> str:
        """For the marks of a format, which are ASCII."""
        with self.files.open(name) as file:
            start = file.read(4096)
        return start.decode(json.detect_encoding(start), "ignore").lstrip()

    def find(self, label: str, places: Sequence[PurePosixPath | str]) -> list[str]:
        """The files at these places that are nearest to the label in time, in their order."""
        keys = [_folded(str(place)) for place in places]
        found = self._search(label, keys)
        search = (label, keys, found)
        self._searches.append(search)
        self.claim([search])
        return [name for name, _ in found]

    def _present(self, keys: list[str]) -> list[str]:
        if present := [key for key in keys if key in self._by_name]:
            return present
        # Windows and macOS do not tell names apart by their case.
        alike = (self._by_any_case.get(key.casefold(), []) for key in keys)
        return [same[0] for same in alike if len(same) == 1]

    def _search(self, label: str, keys: list[str]) -> list[tuple[str, str]]:
        arrival = self.files.arrival
        found = [name for key in dict.fromkeys(self._present(keys)) for name in self._by_name[key]]
        days = [arrival(name) for name in found]
        best = max((day for day in days if day <= arrival(label)), default=min(days, default=""))
        return [(name, self.files.hashes[name]) for name in found if arrival(name) == best]

    @cached_property
    def _by_any_case(self) -> dict[str, list[str]]:
        keys = defaultdict(list)
        for key in self._by_name:
            keys[key.casefold()].append(key)
        return keys

    def unlabelled(self) -> list[str]:
        """The images that no label has asked for so far, unless `limit` left labels out."""
        settings = self.files.settings
        if not isinstance(settings, TableSource) or settings.limit:
            return []
        return sorted(self._by_name[key][-1] for key in self._unclaimed)


def stated_split(value: object) -> str | None:
    """Of a record's own `split`, which may be empty but not unknown."""
    split = split_named(str(value).strip())
    if split is None and value not in (None, ""):
        raise BadRecord(f"its split is '{value!s:.40}', not train, val or test")
    return split


def missing(kind: str, place: PurePosixPath) -> BadRecord:
    if posixpath.normpath(place).startswith(".."):
        return BadRecord(f"its {kind} {place!s:.200} lies outside the source")
    return BadRecord(f"its {kind} {place!s:.200} is missing")


def _folded(name: str) -> str:
    """macOS stores accents apart from their letters, and cameras write extensions in capitals."""
    stem, dot, suffix = unicodedata.normalize("NFC", posixpath.normpath(name)).rpartition(".")
    folded = stem + dot + suffix.lower()
    return name if folded == name else folded  # the same string, so that it is held once


def split_by_folders(file: PurePath) -> str | None:
    """The nearest folder that names a split decides."""
    return split_named(*reversed(file.parent.parts))
