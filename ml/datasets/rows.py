"""From sources of records to a stored, split data set. A recipe says what makes a record sound."""

import hashlib
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from ml.datasets.intake import Intake
from ml.datasets.settings import RowSource
from ml.datasets.splits import PRIORITY, Placed, Splits, Submission
from ml.datasets.stored import write_index, write_rows
from ml.engine import Context, InputError, SourceFiles
from ml.reading.parsing import BadRecord, Notes
from ml.reading.records import Record, read_records
from ml.reading.values import as_name, is_missing

TIME_OF_DAY = r"\d{4}-\d\d-\d\d", r"[T ]\d\d:\d\d.*"
"""A date, and what then makes it a time."""
_TIME_OF_DAY = re.compile("(?<=^{}){}".format(*TIME_OF_DAY))


@dataclass(frozen=True)
class RowRules:
    columns: Sequence[str]
    examine: Callable[[Record], tuple[Any, Any]]
    """A record's input, which decides its split, and its label. It raises `BadRecord`."""
    synthetic: Callable[[int], Record]
    cut: Callable[[Record], Iterable[Record]] = lambda record: [record]
    """Parts a long record into several."""
    split_by: Sequence[str] = ()
    """Records that agree in these columns share a split, whatever their inputs."""
    id: str | None = None
    """The column by which a later record replaces an earlier one."""
    test_days: int | None = None


def digest_of(given: Any) -> str:
    """Stored splits and models rest on it, so it never changes."""
    return hashlib.sha256(json.dumps(given, default=str).encode()).hexdigest()[:20]


def values_of(record: Mapping[str, Any], columns: Iterable[str]) -> dict[str, Any]:
    """Those that are not missing, in one order and one spelling for every kind of file."""
    return {
        name: value if isinstance(value, list | dict | bytes) else as_name(value, name)
        for name in sorted(columns)
        if not is_missing(value := record.get(name))
    }


def group_of(record: Mapping[str, Any], columns: Sequence[str]) -> str:
    """Empty if the record has none of these values. A lone column's times count by their day."""
    values = values_of(record, columns)
    if len(columns) == 1 and isinstance(value := values.get(columns[0]), str):
        values[columns[0]] = _TIME_OF_DAY.sub("", value)
    return digest_of(values) if values else ""


def tested_dates(entries: Sequence[SourceFiles], days: int | None) -> set[str]:
    """Those of the files that lie within so many days of the newest."""
    if days is None:
        return set()
    for entry in entries:
        if entry.settings.sql and entry.hashes and not any(map(entry.arrival, entry.hashes)):
            raise InputError(
                "`test_days` needs the date of each row: give the query a `date_column`"
            )
    dates = {entry.arrival(name) for entry in entries for name in entry.hashes} - {""}
    if not dates:
        raise InputError("`test_days` needs files in date folders, like 2026-01-04/")
    newest = date.fromisoformat(max(dates))
    return {own for own in dates if (newest - date.fromisoformat(own)).days < days}


def lacking_note(setting: str) -> str:
    fate = "replaces no other record" if setting == "id" else "is split on its own"
    return f"it has no value for `{setting}`, and {fate}"


class RowIntake(Intake[Placed]):
    def __init__(self, rules: RowRules, merge: bool = True, stratified: bool = False) -> None:
        super().__init__("records", merge, stratified)
        self._rules = rules
        self.labels: list[Any] = []
        """Of each accepted row, if they are stratified."""
        self.tested: set[str] = set()
        """The dates of `test_days`."""

    def split(self, fill: bool) -> Splits[Placed]:
        latest = {
            own.placed.aliases or own.placed.row: own
            for own in sorted(self.accepted, key=lambda own: own.arrival)
        }
        # What has once been given for a held-out split is not trained on after a correction.
        for own in self.accepted:
            last = latest.get(own.placed.aliases)
            if last and own.arrival not in self.tested:
                split = max(own.placed.split, last.placed.split, key=PRIORITY.__getitem__)
                latest[own.placed.aliases] = replace(last, placed=replace(last.placed, split=split))
        splits = self.split_among(sorted(latest.values(), key=lambda own: own.placed.row), fill)
        splits.replaced += len(self.accepted) - len(latest)
        self.require_days(splits, self.tested)
        return splits

    def store(
        self, entries: Sequence[SourceFiles], allowed: float, context: Context
    ) -> Splits[Placed]:
        with self._naming_the_memory():
            write_rows(context.output, self._read(entries, context))
            splits = self.settle(allowed, context)
            write_index(context.output, splits)
        return splits

    def check(
        self, entries: Sequence[SourceFiles], allowed: float, context: Context
    ) -> Splits[Placed]:
        with self._naming_the_memory():
            for _ in self._read(entries, context):
                pass
            return self.review(allowed, context)

    @contextmanager
    def _naming_the_memory(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            count = len(self.accepted)
            self.accepted.clear()  # or there is no room for the message
            raise InputError(
                f"the memory is full after {count:,} records. Each needs about 1 kB while the "
                "splits are made, and a text file several times its size: use fewer records, "
                "smaller files or more memory"
            ) from None

    def _read(self, entries: Sequence[SourceFiles], context: Context) -> Iterator[Record]:
        """Yields each record as it is accepted."""
        drawn = 0
        self.tested = tested_dates(entries, self._rules.test_days)
        for entry in entries:
            source = entry.settings
            assert isinstance(source, RowSource)
            if source.synthetic:
                for number in range(drawn, drawn + source.synthetic):
                    record = self._rules.synthetic(number)
                    yield self._accept(record, f"synthetic-{number}", None, None)
                drawn += source.synthetic
            elif entry.hashes:
                for name in context.progress(entry.hashes, "reading"):
                    yield from self._read_file(entry, name, source.split_of(name))

    def _read_file(self, entry: SourceFiles, name: str, split: str | None) -> Iterator[Record]:
        path = str(entry.root / name)
        notes = Notes()
        rules = self._rules
        columns = list(dict.fromkeys(filter(None, [*rules.columns, *rules.split_by, rules.id])))
        try:
            with entry.open(name) as file:
                for line, record in read_records(file, name, columns, notes):
                    try:
                        if isinstance(record, BadRecord):
                            raise record
                        for part in self._rules.cut(record):
                            place = f"{path}, line {line}"
                            yield self._accept(part, place, split, entry.arrival(name))
                    except BadRecord as fault:
                        self.reject(path, line, fault, entry.arrival(name))
        except BadRecord as fault:
            raise InputError(fault.at(path)) from None
        for note in notes:
            self.note(note, path)

    def _accept(self, record: Record, place: str, split: str | None, arrival: str | None) -> Record:
        given, label = self._rules.examine(record)
        is_synthetic = arrival is None
        group = "" if is_synthetic else group_of(record, self._rules.split_by)
        if self._rules.split_by and not is_synthetic and not group:
            self.note(lacking_note("split_by"), place)
        own_id = values_of(record, [self._rules.id]) if self._rules.id else {}
        if self._rules.id and not is_synthetic and not own_id:
            self.note(lacking_note("id"), place)
        aliases = (digest_of(own_id),) if own_id else ()
        if arrival in self.tested:  # its group's earlier records are still trained on
            split, group = "test", ""
        self.by_date[arrival or ""] += 1
        placed = Placed(len(self.accepted), digest_of(given), split, group=group, aliases=aliases)
        checksum = zlib.crc32(ascii(label).encode())
        self.accepted.append(Submission(placed, place, arrival or "", is_synthetic, checksum))
        if self.stratified:
            self.labels.append(label)
        return record


def as_records(
    rows: Any, columns: Sequence[str], first_suffices: bool = False
) -> list[Mapping[str, Any]]:
    """For `predict`: from a frame or a list of mappings. A bare value stands for one column."""
    if isinstance(rows, str | Mapping):
        raise InputError("predict takes a list of records; put a single one in a list")
    records = []
    for row in rows.to_dict("records") if hasattr(rows, "columns") else rows:
        if not isinstance(row, Mapping) and len(columns) > 1 and not first_suffices:
            raise InputError(f"name the columns of each record: {', '.join(columns)}")
        record = row if isinstance(row, Mapping) else dict.fromkeys(columns) | {columns[0]: row}
        if missing := [column for column in columns if column not in record]:
            raise InputError(f"a record has no column {', '.join(map(repr, missing))}")
        records.append(record)
    return records


@contextmanager
def refusing_bad_records() -> Iterator[None]:
    try:
        yield
    except BadRecord as fault:
        raise InputError(str(fault)) from None
