"""A source on one date: its files and their hashes, named by a digest of just that.

The digest holds neither the date nor the folder's place, so dates with equal data share all work.
Renaming date folders without changing their order keeps the key that the files first had.
A pinned source is taken at its cutoff instead, together with its companion source, and stays as it
was once a step has been built from it. A query has no files of its own, so its snapshot holds them.
"""

import re
import shutil
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ml.engine.base.config import digest, keyed_settings
from ml.engine.base.errors import EmptyOnDate, ProjectError
from ml.engine.base.file_names import QUERY_RESULT, SHARED_WORK, SNAPSHOT_FILES
from ml.engine.base.files import read_json, write_json
from ml.engine.planning.keys import nodes_of
from ml.engine.project.project import Project
from ml.engine.recipe.source import (
    DATE_FOLDER,
    SELECTING,
    Source,
    SourceFiles,
    arrival,
    first_day,
    has_files,
    is_due,
    is_excluded,
)
from ml.engine.store.shared_folders import SharedFolders, link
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
    results: TemporaryDirectory[str] | None = field(default=None, compare=False)
    """Where the files of its queries wait until it is saved."""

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
        self._listings: dict[tuple[object, ...], dict[str, Stamp]] = {}
        self._shared = SharedFolders(self._store.root / SHARED_WORK)
        self._results: list[TemporaryDirectory[str]] = []

    def take(self, source: str, day: date) -> Snapshot:
        """Raises `ProjectError` for a missing or empty source. Stores nothing."""
        pin, run_day = None, day
        if source in self._project.recipe.pinned:
            day = self.cutoff(source, day)
            pin = f"pins/{self._address(source)}/{day}.json"
            pinned = self._store.read_note(self._project.name, pin, "")
            if pinned and self._store.find(source, pinned):
                snapshot = self.stored(source, pinned, pin)
                if self._still_serves(snapshot, day, run_day):
                    return snapshot
        files, results = self._files(self.entries(source), day)
        entries: list[dict[str, Any]] = [
            {"source": own.source, "settings": keyed_settings(own.settings), "hashes": own.hashes}
            for own in files
        ]
        if any(config._counts_days for config in self._project.configs.values()):
            days = sorted(map(date.fromisoformat, _dates_of(files)))
            entries[0]["ages"] = [(days[-1] - own).days for own in days]
        snapshot = Snapshot(source, "", entries, pin, results)
        twin = self._store.read_note(_CONTENTS, f"{snapshot.contents}.json", "")
        if twin and self._store.find(source, twin):
            return replace(snapshot, key=twin)
        return replace(snapshot, key=snapshot.listed_as)

    def current_files(self, source: str, day: date) -> list[SourceFiles]:
        """The source's own files on that date, pinned or not."""
        files, _ = self._files([(source, entry) for entry in self._project.sources[source]], day)
        for entry in files:
            if remote := self._project.in_bucket(entry.settings):
                remote.fetch(entry.hashes)
        return files

    def save(self, snapshot: Snapshot, day: date) -> tuple[StepRecord, bool]:
        """Stores the snapshot and points the date at it. Also says whether it was new."""
        with self._store.claim(snapshot.source, snapshot.listed_as) as claim:
            is_new = claim.record is None
            if is_new:
                for result in Path(snapshot.results.name).iterdir() if snapshot.results else ():
                    shutil.copytree(result, claim.folder / result.name, copy_function=link)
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
        """The entry's files of all dates. A query has none until it is run."""
        if entry.path is None:
            return {}
        key = entry.path, entry.suffixes, entry.exclude
        if key not in self._listings:
            self._listings[key] = self._list(source, entry)
        return self._listings[key]

    def _files(
        self, entries: list[tuple[str, Source]], day: date
    ) -> tuple[list[SourceFiles], TemporaryDirectory[str] | None]:
        """With the folder of their queries' results, which lasts while it or this is in use."""
        files, results = [], None
        for number, (owner, entry) in enumerate(entries):
            if entry.sql:
                results = results or self._shared.temporary()
                self._results.append(results)
                root = Path(results.name, QUERY_RESULT.format(number))
                hashes = self._query(owner, entry, day, root)
            else:
                hashes, root = self._hashes(owner, entry, day), self.root(entry)
            if (
                entry.window
                and hashes
                and not any(map(arrival, self.listing(owner, entry) or hashes))
            ):
                lack = "no `date_column`" if entry.sql else "no date folders like 2026-01-04/"
                raise self._error(owner, f"has a `window`, but {lack}")
            files.append(SourceFiles(owner, entry, root, hashes))
        for owner in dict.fromkeys(own.source for own in files):
            self._require_files(owner, day, [own for own in files if own.source == owner])
        return files, results

    def _query(self, source: str, entry: Source, day: date, folder: Path) -> dict[str, str]:
        from ml.engine.planning.queries import QueryFailed, run_query  # slow to import

        def is_wanted(dated: str) -> bool:
            return is_due(entry, dated, day) and not (dated and is_excluded(entry, f"{dated}/"))

        try:
            return run_query(entry, day, is_wanted, folder, self._shared)
        except QueryFailed as problem:
            raise EmptyOnDate(str(self._error(source, str(problem))), source) from None

    def _still_serves(self, pinned: Snapshot, day: date, run_day: date) -> bool:
        """False if a step has to be built from it again, and files that it reads have changed."""
        nodes = nodes_of(self._project, {pinned.source: pinned.key}, run_day).values()
        readers = [node for node in nodes if pinned.source in node.inputs]
        unbuilt = [node.name for node in readers if not self._store.find(node.name, node.key)]
        endings = tuple(self._project.steps[name]._reads_only for name in unbuilt)
        for (owner, entry), listed in zip(self.entries(pinned.source), pinned.entries, strict=True):
            needed = {n: sha for n, sha in listed["hashes"].items() if n.lower().endswith(endings)}
            if (
                needed
                and entry.path
                and not needed.items() <= self._hashes(owner, entry, day).items()
            ):
                return False
        return True

    def _require_files(self, source: str, day: date, files: list[SourceFiles]) -> None:
        entries = [own.settings for own in files if has_files(own.settings)]
        if (windowed := [entry for entry in entries if entry.window]) and not _dates_of(files):
            problem = f"has nothing in its window, from {first_day(windowed[0], day)} to {day}"
            known = (arrival(name) for entry in windowed for name in self.listing(source, entry))
            if newest := max((own for own in known if own <= str(day)), default=""):
                problem += f": its newest files are of {newest}"
        elif entries and not any(own.hashes for own in files):
            cause = "the query gives no rows" if entries[0].sql else "all its files are dated later"
            problem = f"is empty on {day}: {cause}"
        else:
            return
        raise EmptyOnDate(str(self._error(source, problem)), source)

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
        files = {name: stamp for name, stamp in files.items() if not is_excluded(entry, name)}
        if not files:
            raise self._error(source, f"`exclude` leaves no file of {location}")
        if problem := entry.problem(list(files)):
            raise self._error(source, f"{location} {problem}")
        for folder in set(map(arrival, files)) - {""}:
            try:
                date.fromisoformat(folder)
            except ValueError:
                raise self._error(source, f"the folder {folder} in {location} is no date") from None
        return files

    def _hashes(self, source: str, entry: Source, day: date) -> dict[str, str]:
        listing = self.listing(source, entry)
        stamps = {n: stamp for n, stamp in listing.items() if is_due(entry, arrival(n), day)}
        try:
            if remote := self._project.in_bucket(entry):
                return remote.hash_files(stamps)
            return self._project.state.scanner.hash_files(self.root(entry), stamps)
        except (PermissionError, FileNotFoundError) as error:
            raise self._error(source, f"{error.filename}: {error.strerror}") from None

    def _address(self, source: str) -> str:
        settings = []
        for _, entry in self.entries(source):
            choice = entry.model_dump(include=set(SELECTING), exclude_none=True)
            settings.append([entry.path, keyed_settings(entry) | choice])
        return f"{source}-{digest(settings)}"

    def _pointer(self, source: str, day: date) -> str:
        refreshes = [str(d) for _, entry in self.entries(source) for d in entry.refresh or ()]
        return f"pointers/{day}/{self._address(source)}-{digest(refreshes)[:6]}.json"

    def _error(self, source: str, problem: str) -> ProjectError:
        return self._project.document.error(["sources", source], problem)


def _dates_of(files: list[SourceFiles]) -> set[str]:
    return {arrival(name) for own in files for name in own.hashes} - {""}
