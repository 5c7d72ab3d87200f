"""The folder under `predict`: which of its files still need the champion, and reading those."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from filelock import FileLock

from ml.engine.base.config import digest
from ml.engine.base.errors import ProjectError
from ml.engine.base.files import sha256_of
from ml.engine.base.journal import Listener, Warn
from ml.engine.project.project import Project
from ml.engine.recipe.model_folder import load_folder, recipe_of
from ml.engine.recipe.recipe import Recipe
from ml.engine.serving.champion import Champion
from ml.engine.serving.ledger import Entry, Ledger
from ml.engine.serving.outputs import Outputs
from ml.engine.serving.predicting import Prediction, Reader, takes_options
from ml.reading.inputs import unpacked_name
from ml.reading.receipts import Receipts

_UNFINISHED = (".crdownload", ".download", ".filepart", ".part", ".partial", ".tmp")
_ADVICE = "move it away to have it written"
_STEADY_MEAN = 20  # inputs


@dataclass(frozen=True)
class Arrival:
    name: str
    attempt: str
    age: float
    """Seconds since it last changed."""


class Documents(NamedTuple):
    """Files that are read in another way than by the recipe's `predict`, each to many results."""

    is_one: Callable[[Any, Path], bool]
    """Given the model and a file."""
    reader: Callable[[Any], Reader]
    """Given the model."""
    numbering: str
    """A pattern for how the stems of one document's results end."""
    combine: Callable[[Mapping[str, Path], Path], list[Path]] | None = None
    """Given each input's result and an empty folder, it makes files of all the results there."""


class Inbox:
    def __init__(self, project: Project, champion: Champion) -> None:
        assert project.inbox
        self._project = project
        self._settings = project.inbox
        self._champion = champion
        self.folder, self.out = project.inbox.folders(project.file.parent)
        schema = project.inbox.schema_file
        self.schema_file = project.file.parent / Path(schema).expanduser() if schema else None
        self._ledger = Ledger(self.out)

    def waiting(self, with_failed: bool = False) -> list[Arrival]:
        """The files that this champion has not met as they are now."""
        if not self.folder.is_dir():
            problem = f"{self.folder} is no folder; paths start from this file"
            raise self._project.document.error(["predict", "input"], problem)
        scanner = self._project.state.scanner
        arrivals = []
        stamps = {
            name: stamp
            for name, stamp in scanner.list_files(self.folder, ()).items()
            if not (
                name.lower().endswith(_UNFINISHED) or (self.folder / name).is_relative_to(self.out)
            )
        }
        settings: list[Any] = [self._champion.key, self._settings.formats, self._settings.typed]
        settings += [self._settings.choices] if self._settings.choices else []
        if self.schema_file:
            if not self.schema_file.is_file():
                problem = f"{self.schema_file} is no file; paths start from this file"
                raise self._project.document.error(["predict", "schema"], problem)
            settings.append(sha256_of(self.schema_file))
        for name, content in scanner.hash_readable(self.folder, stamps).items():
            attempt = digest([content, *settings])
            last = self._ledger.entries.get(name)
            if not last or last.attempt != attempt or (with_failed and last.status == "failed"):
                changed_ns = stamps[name][2]
                arrivals.append(Arrival(name, attempt, time.time() - changed_ns / 1e9))
        return arrivals

    def read(self, listener: Listener, documents: Documents) -> list[Entry]:
        """Reads all that waits, and what failed before. Returns the new lines of the ledger."""
        lock = self._project.state.store.note(self._project.name, "inbox.lock")
        lock.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):
            self._ledger = Ledger(self.out)
            arrivals = self.waiting(with_failed=True)
            receipts = Receipts()
            corrected, unread = [], []
            for arrival in arrivals:
                if self._is_corrected(arrival.name, receipts):
                    corrected.append(arrival)
                else:
                    unread.append(arrival)
            for arrival in corrected:
                last = self._ledger.entries[arrival.name]
                self._ledger.add(replace(last, status="kept", attempt=arrival.attempt, time=_now()))
            if unread:
                self._read_all(unread, listener, documents)
            self._combine(documents)
        return [self._ledger.entries[arrival.name] for arrival in arrivals]

    def recent_confidence(self, at_least: int) -> tuple[float, int] | None:
        """The mean of this champion's last inputs, and their number. One alone says too little."""
        own = [e for e in self._ledger.entries.values() if e.version == self._champion.version]
        known = [e.confidence for e in own if e.status == "written" and e.confidence is not None]
        last = known[-max(at_least, _STEADY_MEAN) :]
        return (fmean(last), len(last)) if last else None

    def _combine(self, documents: Documents) -> None:
        """Also of the inputs that have left the folder since."""
        read = [e for e in self._ledger.entries.values() if e.status != "failed" and e.outputs]
        results = {entry.input: self.out / entry.outputs[0] for entry in read}
        if documents.combine and results:
            with TemporaryDirectory() as scratch:
                files = documents.combine(dict(sorted(results.items())), Path(scratch))
                outputs = Outputs(self.out, False, _ADVICE)
                outputs.write({self.out / file.name: file for file in files})

    def _is_corrected(self, name: str, receipts: Receipts) -> bool:
        last = self._ledger.entries.get(name)
        files = [self.out / output for output in last.outputs] if last else []
        return any(f.is_file() and sha256_of(f) not in receipts.digests(f) for f in files)

    def _read_all(self, arrivals: list[Arrival], listener: Listener, documents: Documents) -> None:
        folder = self._champion.fetch()
        recipe = recipe_of(folder)
        model = load_folder(folder)
        if self._settings.typed and not takes_options(recipe, ["typed"]):
            raise self._project.document.error(
                ["predict", "typed"], "is not an option of this model"
            )
        places = self._output_folders(arrivals, documents.numbering)
        groups = defaultdict(list)
        for arrival in arrivals:
            is_document = documents.is_one(model, self.folder / arrival.name)
            groups[places[arrival.name], is_document].append(arrival)
        for (place, are_documents), own in groups.items():
            reader = documents.reader(model) if are_documents else None
            self._read_group(recipe, model, own, place, reader, listener)

    def _output_folders(self, arrivals: list[Arrival], numbering: str) -> dict[str, str]:
        """As in the inbox. A file whose stem another has taken gets a folder of its own name."""

        def claim(name: str, place: str) -> tuple[str, str]:
            return place.casefold(), unpacked_name(name).stem.casefold()

        def unnumbered(name: str, place: str) -> tuple[str, str]:
            folder, stem = claim(name, place)
            return folder, re.sub(numbering, "", stem)

        places = {name: entry.folder for name, entry in self._ledger.entries.items()}
        taken = {claim(name, place) for name, place in places.items()}
        begun = {unnumbered(name, place) for name, place in places.items()}
        for name in (arrival.name for arrival in arrivals if arrival.name not in places):
            place = str(PurePosixPath(name).parent)
            own = claim(name, place)
            clashes = own in taken or own in begun or unnumbered(name, place) in taken
            places[name] = f"{name}.d" if clashes else place
            taken.add(claim(name, places[name]))
            begun.add(unnumbered(name, places[name]))
        return places

    def _read_group(
        self,
        recipe: Recipe,
        model: Any,
        arrivals: list[Arrival],
        place: str,
        reader: Reader | None,
        listener: Listener,
    ) -> None:
        by_file = {str(self.folder / arrival.name): arrival for arrival in arrivals}
        files = list(map(Path, by_file))
        kinds = self._settings.formats

        def on_done(file: str) -> None:
            if arrival := by_file.pop(file, None):
                self._ledger.add(self._entry(arrival, place, prediction))

        outputs = Outputs(self.out / place, False, _ADVICE)
        prediction = Prediction(outputs, listener, lambda why: listener(Warn(why)), on_done)
        try:
            if reader:
                prediction.run_with(reader, files, kinds)
            else:
                typed = {"typed": True} if self._settings.typed else {}
                prediction.run(recipe, model, files, kinds, None, typed)
        except ProjectError:
            if any(file.exists() for file in files):  # else they were all taken away meanwhile
                raise
        for file in list(by_file):  # those, and any that a recipe's own `predict` passed over
            on_done(file)

    def _entry(self, arrival: Arrival, place: str, prediction: Prediction) -> Entry:
        file = str(self.folder / arrival.name)
        last = self._ledger.entries.get(arrival.name)
        entry = Entry(arrival.name, "written", arrival.attempt, place, _now())
        if error := prediction.failed.get(file):
            if last:
                entry = replace(entry, version=last.version, outputs=last.outputs)
            return replace(entry, status="failed", error=error)
        confidences = prediction.confidences.get(file)
        return replace(
            entry,
            version=self._champion.version,
            outputs=[
                Path(p).relative_to(self.out).as_posix() for p in prediction.written.get(file, ())
            ],
            confidence=round(fmean(confidences), 4) if confidences else None,
            warnings=prediction.warnings.get(file, []),
        )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
