"""From sources of records to a stored, split data set. A recipe says what makes a record sound."""

from __future__ import annotations

import hashlib
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ml.datasets.intake import Intake, check_splits
from ml.datasets.settings import RowSource
from ml.datasets.splits import Placed, Splits, Submission, assign_splits, stratify
from ml.datasets.stored import write_index, write_rows
from ml.engine import Context, InputError, SourceFiles
from ml.reading.parsing import BadRecord, Notes
from ml.reading.records import Record, read_records


@dataclass(frozen=True)
class RowRules:
    columns: Sequence[str]
    examine: Callable[[Record], tuple[Any, Any]]
    """A record's input, which decides its split, and its label. It raises `BadRecord`."""
    synthetic: Callable[[int], Record]
    merge: bool = True
    """Equal inputs are one sample, with its newest label."""
    stratified: bool = False
    cut: Callable[[Record], Iterable[Record]] = lambda record: [record]
    """Parts a long record into several."""


class RowIntake(Intake[Placed]):
    def __init__(self, reading: RowRules) -> None:
        super().__init__()
        self._reading = reading
        self.labels: list[Any] = []
        """Of each accepted row, if they are stratified."""

    def read(self, entries: Sequence[SourceFiles], context: Context) -> Iterator[Record]:
        """Yields each record as it is accepted."""
        drawn = 0
        for entry in entries:
            source = entry.settings
            assert isinstance(source, RowSource)
            for number in range(drawn, drawn := drawn + (source.synthetic or 0)):
                yield self._accept(
                    self._reading.synthetic(number), f"synthetic-{number}", None, None
                )
            for name in context.progress(entry.hashes, "reading") if entry.hashes else ():
                yield from self._read_file(entry, name, source.split_of(name))

    def split(self, fill: bool = True) -> Splits[Placed]:
        splits = assign_splits(self.accepted, "records", fill, self._reading.merge)
        if self._reading.stratified:
            stratify(splits, self.accepted)
        return splits

    def store(
        self, entries: Sequence[SourceFiles], allowed: float, context: Context
    ) -> Splits[Placed]:
        write_rows(context.output, self.read(entries, context))
        self.require(allowed, context)
        check_splits(splits := self.split(), context)
        write_index(context.output, splits)
        return splits

    def check(
        self, entries: Sequence[SourceFiles], allowed: float, context: Context
    ) -> Splits[Placed]:
        for _ in self.read(entries, context):
            pass
        self.warn_of_notes(context)
        self.judge(allowed, context)
        splits = self.split(fill=False)
        for problem in splits.problems().values():
            context.warn(problem)
        return splits

    def _read_file(self, entry: SourceFiles, name: str, split: str | None) -> Iterator[Record]:
        path, notes = str(entry.root / name), Notes()
        try:
            with entry.open(name) as file:
                for line, record in read_records(file, name, self._reading.columns, notes):
                    try:
                        if isinstance(record, BadRecord):
                            raise record
                        for part in self._reading.cut(record):
                            place = f"{path}, line {line}"
                            yield self._accept(part, place, split, entry.arrival(name))
                    except BadRecord as fault:
                        self.reject(path, line, fault)
        except BadRecord as fault:
            raise InputError(fault.at(path)) from None
        for note in notes:
            self.note(note, path)

    def _accept(self, record: Record, place: str, split: str | None, arrival: str | None) -> Record:
        given, label = self._reading.examine(record)
        digest = hashlib.sha256(json.dumps(given, default=str).encode()).hexdigest()[:20]
        entry, checksum = (
            Placed(len(self.accepted), digest, split),
            zlib.crc32(ascii(label).encode()),
        )
        self.accepted.append(Submission(entry, place, arrival or "", arrival is None, checksum))
        self.labels += [label] * self._reading.stratified
        return record
