"""A source on one date: its files and their hashes, named by a digest of just that.

The digest holds neither the date nor the folder's place, so dates with equal data share all work.
Renaming date folders without changing their order keeps the key that the files first had.
A pinned source is taken at its cutoff instead, together with its companion source, and stays as it
was once a step has been built from it.
"""

import re
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

from ml.engine.base.config import digest, keyed_settings
from ml.engine.base.errors import EmptyOnDate, ProjectError
from ml.engine.base.file_names import SNAPSHOT_FILES
from ml.engine.base.files import read_json, write_json
from ml.engine.planning.keys import nodes_of
from ml.engine.project.project import Project
from ml.engine.recipe.source import DATE_FOLDER, Source, SourceFiles, arrival
from ml.engine.store.sources import Stamp
from ml.engine.store.store import StepRecord

_CONTENTS = "_contents"


@dataclass(frozen=True)
class Snapshot:
    source: str
    key: str
    """What steps know it by: `listed_as`, unless only date folders were renamed since another."""
    entries: list[dict[str, Any]]
    """Each entry's `source`, its `settings` and the `hashes` of its files."""
    pin: str | None = None
    """For a pinned source: the note that holds its key once a step has been built from it."""

    @cached_property
    def listed_as(self) -> str:
        """The key under which the store has these very names."""
        return digest({"source": self.source, "entries": self.entries})

    @cached_property
    def contents(self) -> str:
        """A digest that knows the date folders only by their order."""
        names = [name for entry in self.entries for name in entry["hashes"]]
        days = sorted({day for name in names for day in DATE_FOLDER.findall(name)})
        places = {day: f"//{place}" for place, day in enumerate(days)}

        def placed(folder: re.Match[str]) -> str:
            return folder[0].replace(folder[1], places[folder[1]])

        entries = [
            {**entry, "hashes": {DATE_FOLDER.sub(placed, n): h for n, h in entry["hashes"].items()}}
            for entry in self.entries
        ]
        return digest({"source": self.source, "entries": entries})

    @property
    def pointer(self) -> dict[str, Any]:
        """All that `Snapshots.recall` needs to find it again."""
        return {"key": self.key, "pin": self.pin, "listed_as": self.listed_as}

    @property
    def identity(self) -> dict[str, Any]:
        return {"settings": [{entry["source"]: entry["settings"]} for entry in self.entries]}

    @property
    def newest(self) -> str:
        """The date of its newest file, or "" if none has one."""
        return max((arrival(n) for entry in self.entries for n in entry["hashes"]), default="")


class Snapshots:
    """Takes a project's snapshots, listing each folder only once."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._store = project.state.store
        self._listings: dict[tuple[str, tuple[str, ...]], dict[str, Stamp]] = {}

    def take(self, source: str, day: date) -> Snapshot:
        """Raises `ProjectError` for a missing or empty source. Stores nothing."""
        pin = None
        if source in self._project.recipe.pinned:
            day = self.cutoff(source, day)
            pin = f"pins/{self._address(source)}/{day}.json"
            pinned = self._store.read_note(self._project.name, pin, "")
            if pinned and self._store.find(source, pinned):
                snapshot = self.stored(source, pinned, pin)
                if self._still_serves(snapshot, day):
                    return snapshot
        entries: list[dict[str, Any]] = []
        for owner, entry in self.entries(source):
            hashes = self._hashes(owner, entry, day)
            entries.append({"source": owner, "settings": keyed_settings(entry), "hashes": hashes})
        for owner in {entry["source"] for entry in entries}:
            self._require_files(owner, day, [e["hashes"] for e in entries if e["source"] == owner])
        snapshot = Snapshot(source, "", entries, pin)
        twin = self._store.read_note(_CONTENTS, f"{snapshot.contents}.json", "")
        if twin and self._store.find(source, twin):
            return replace(snapshot, key=twin)
        return replace(snapshot, key=snapshot.listed_as)

    def current_files(self, source: str, day: date) -> list[SourceFiles]:
        """The source's own files on that date, pinned or not."""
        files = [
            SourceFiles(source, entry, self.root(entry), self._hashes(source, entry, day))
            for entry in self._project.sources[source]
        ]
        self._require_files(source, day, [entry.hashes for entry in files])
        for entry in files:
            if remote := self._project.in_bucket(entry.settings):
                remote.fetch(entry.hashes)
        return files

    def save(self, snapshot: Snapshot, day: date) -> tuple[StepRecord, bool]:
        """Stores the snapshot and points the date at it. Also says whether it was new."""
        with self._store.claim(snapshot.source, snapshot.listed_as) as claim:
            is_new = claim.record is None
            if is_new:
                write_json(claim.folder / SNAPSHOT_FILES, snapshot.entries, indent=None)
                files = sum(len(entry["hashes"]) for entry in snapshot.entries)
                claim.seal(snapshot.identity, metrics={"files": files}, newest=snapshot.newest)
                claim.publish()
        self._store.write_note(_CONTENTS, f"{snapshot.contents}.json", snapshot.key)
        self._store.write_note(
            self._project.name, self._pointer(snapshot.source, day), snapshot.pointer
        )
        record = self._store.find(snapshot.source, snapshot.key)
        assert record
        return record, is_new and snapshot.key == snapshot.listed_as

    def pointed_at(self, source: str, day: date) -> Snapshot | None:
        """The one that was last saved for the date, by whichever run."""
        pointer = self._store.read_note(self._project.name, self._pointer(source, day), {})
        return self.recall(source, pointer)

    def recall(self, source: str, pointer: dict[str, Any]) -> Snapshot | None:
        key = pointer.get("key", "")
        listed_as = pointer.get("listed_as", key)
        if key and self._store.find(source, key) and self._store.find(source, listed_as):
            return replace(self.stored(source, listed_as, pointer["pin"]), key=key)
        return None

    def pin(self, snapshot: Snapshot) -> None:
        """Call it once a step has its own copy: until then, a source may still be mended."""
        if snapshot.pin:
            self._store.write_note(self._project.name, snapshot.pin, snapshot.key)

    def stored(self, source: str, key: str, pin: str | None = None) -> Snapshot:
        entries = read_json(self._store.folder(source, key) / SNAPSHOT_FILES)
        return Snapshot(source, key, entries, pin)

    def entries(self, source: str) -> list[tuple[str, Source]]:
        companion = self._project.recipe.pinned.get(source)
        owners = [source, companion] if companion else [source]
        sources = self._project.sources
        return [(owner, entry) for owner in owners for entry in sources.get(owner, ())]

    def root(self, entry: Source) -> Path:
        if entry.path is None:
            return self._project.file.parent
        if remote := self._project.in_bucket(entry):
            return remote.root
        location = self._project.location(entry)
        return location.parent if location.is_file() else location

    def cutoff(self, source: str, day: date) -> date:
        """The latest `refresh` date that is not after `day`, or else the first date with data."""
        entries = self.entries(source)
        firsts = [self._first_usable(owner) for owner in {owner for owner, _ in entries}]
        first = date.fromisoformat(max(*firsts, str(self._project.start)))
        refreshes = [d for _, entry in entries for d in entry.refresh or () if d <= day]
        return min(day, max([first, *refreshes]))

    def listing(self, source: str, entry: Source) -> dict[str, Stamp]:
        """The entry's files of all dates."""
        if entry.path is None:
            return {}
        if (entry.path, entry.suffixes) not in self._listings:
            self._listings[entry.path, entry.suffixes] = self._list(source, entry)
        return self._listings[entry.path, entry.suffixes]

    def _still_serves(self, pinned: Snapshot, day: date) -> bool:
        """False if a step has to be built from it again, and files that it reads have changed."""
        nodes = nodes_of(self._project, {pinned.source: pinned.key}).values()
        readers = [node for node in nodes if pinned.source in node.inputs]
        unbuilt = [node.name for node in readers if not self._store.find(node.name, node.key)]
        endings = tuple(self._project.steps[name]._reads_only for name in unbuilt)
        for (owner, entry), listed in zip(self.entries(pinned.source), pinned.entries, strict=True):
            needed = {n: sha for n, sha in listed["hashes"].items() if n.lower().endswith(endings)}
            if needed and not needed.items() <= self._hashes(owner, entry, day).items():
                return False
        return True

    def _require_files(self, source: str, day: date, hashes: list[dict[str, str]]) -> None:
        if not any(hashes) and any(e.path is not None for e in self._project.sources[source]):
            error = self._error(source, f"is empty on {day}: all its files are dated later")
            raise EmptyOnDate(str(error), source)

    def _first_usable(self, source: str) -> str:
        """The first date on which an entry has the files that it needs, not just a stray one."""
        firsts = []
        for entry in self._project.sources[source]:
            if entry.path is None:
                continue
            dated = {name: arrival(name) for name in self.listing(source, entry)}
            for day in sorted(set(dated.values())):
                if entry.problem([name for name in dated if dated[name] <= day]) is None:
                    firsts.append(day)
                    break
        return min(firsts, default="")

    def _list_folder(self, source: str, entry: Source) -> dict[str, Stamp]:
        location = self._project.location(entry)
        if not location.exists():
            raise self._error(source, f"{location} does not exist; paths start from this file")
        try:
            return self._project.state.scanner.list_files(location, entry.suffixes)
        except OSError as error:
            raise self._error(source, f"{error.filename}: {error.strerror}") from None

    def _list(self, source: str, entry: Source) -> dict[str, Stamp]:
        remote = self._project.in_bucket(entry)
        location = remote.bucket.url if remote else self._project.location(entry)
        files = remote.list_files(entry.suffixes) if remote else self._list_folder(source, entry)
        if not files:
            kinds = f" ending in {', '.join(entry.suffixes)}" if entry.suffixes else ""
            raise self._error(source, f"{location} is empty: it has no files{kinds}")
        if problem := entry.problem(list(files)):
            raise self._error(source, f"{location} {problem}")
        for folder in set(map(arrival, files)) - {""}:
            try:
                date.fromisoformat(folder)
            except ValueError:
                raise self._error(source, f"the folder {folder} in {location} is no date") from None
        return files

    def _hashes(self, source: str, entry: Source, day: date) -> dict[str, str]:
        limit = str(day)
        stamps = {n: s for n, s in self.listing(source, entry).items() if arrival(n) <= limit}
        try:
            if remote := self._project.in_bucket(entry):
                return remote.hash_files(stamps)
            return self._project.state.scanner.hash_files(self.root(entry), stamps)
        except (PermissionError, FileNotFoundError) as error:
            raise self._error(source, f"{error.filename}: {error.strerror}") from None

    def _address(self, source: str) -> str:
        settings = [[entry.path, keyed_settings(entry)] for _, entry in self.entries(source)]
        return f"{source}-{digest(settings)}"

    def _pointer(self, source: str, day: date) -> str:
        refreshes = [str(d) for _, entry in self.entries(source) for d in entry.refresh or ()]
        return f"pointers/{day}/{self._address(source)}-{digest(refreshes)[:6]}.json"

    def _error(self, source: str, problem: str) -> ProjectError:
        return self._project.document.error(["sources", source], problem)
