"""From sources of records to a stored, split data set. A recipe says what makes a record sound."""

import hashlib
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ml.datasets.intake import Intake
from ml.datasets.settings import RowSource
from ml.datasets.splits import Placed, Splits, Submission
from ml.datasets.stored import write_index, write_rows
from ml.engine import Context, InputError, SourceFiles
from ml.reading.parsing import BadRecord, Notes
from ml.reading.records import Record, read_records
from ml.reading.values import as_name, is_missing

_TIME_OF_DAY = re.compile(r"(?<=^\d{4}-\d\d-\d\d)[T ]\d\d:\d\d.*")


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
    aliases: Callable[[Record], tuple[str, ...]] = lambda record: ()
    """Other ids by which a model may know a record."""
    numbers: Mapping[str, str | None] | None = None
    """The columns of numbers, each with its `decimal` setting."""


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


class RowIntake(Intake[Placed]):
    def __init__(self, rules: RowRules, merge: bool = True, stratified: bool = False) -> None:
        super().__init__("records", merge, stratified)
        self._rules = rules
        self.labels: list[Any] = []
        """Of each accepted row, if they are stratified."""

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
        columns = list(dict.fromkeys([*self._rules.columns, *self._rules.split_by]))
        try:
            with entry.open(name) as file:
                records = read_records(file, name, columns, notes, numbers=self._rules.numbers)
                for line, record in records:
                    try:
                        if isinstance(record, BadRecord):
                            raise record
                        for part in self._rules.cut(record):
                            place = f"{path}, line {line}"
                            yield self._accept(part, place, split, entry.arrival(name))
                    except BadRecord as fault:
                        self.reject(path, line, fault)
        except BadRecord as fault:
            raise InputError(fault.at(path)) from None
        for note in notes:
            self.note(note, path)

    def _accept(self, record: Record, place: str, split: str | None, arrival: str | None) -> Record:
        given, label = self._rules.examine(record)
        is_synthetic = arrival is None
        group = "" if is_synthetic else group_of(record, self._rules.split_by)
        if self._rules.split_by and not is_synthetic and not group:
            self.note("it has no value for `split_by`, and is split on its own", place)
        aliases = self._rules.aliases(record)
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
