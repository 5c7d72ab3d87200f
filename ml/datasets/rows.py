"""From sources of records to a stored, split data set. A recipe says what makes a record sound."""

from __future__ import annotations

import hashlib
import json
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ml.datasets.intake import Intake, check_splits
from ml.datasets.settings import RowSource
from ml.datasets.splits import Candidate, Placed, Splits, assign_splits, stratify
from ml.engine import Context, InputError, SourceFiles
from ml.reading.parsing import BadRecord, Notes
from ml.reading.records import Record, read_records

_ROWS, _INDEX = "rows.parquet", "index.parquet"
_SCHEMA = pa.schema([("record", pa.large_string())])


@dataclass(frozen=True)
class Reading:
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
    def __init__(self, reading: Reading) -> None:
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
        records = (json.dumps(record, default=str) for record in self.read(entries, context))
        with pq.ParquetWriter(context.output / _ROWS, _SCHEMA, compression="zstd") as file:
            while chunk := list(islice(records, 4096)):
                file.write_table(pa.table([chunk], _SCHEMA))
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
        self.accepted.append(Candidate(entry, place, arrival or "", arrival is None, checksum))
        self.labels += [label] * self._reading.stratified
        return record


def sizes(splits: Splits[Placed], intake: Intake[Placed]) -> dict[str, float]:
    """The metrics of a `dataset` step."""
    counts = Counter(entry.split for entry in splits.entries)
    return {
        "rows": len(splits.entries),
        **{f"{split}_rows": counts[split] for split in ("train", "val", "test")},
        "rejected": len(intake.rejected),
        "replaced": splits.replaced,
    }


def findings(splits: Splits[Placed], intake: Intake[Placed], **more: Any) -> dict[str, Any]:
    """The result of `trainwright check`."""
    counts = Counter(entry.split for entry in splits.entries)
    statistics = {split: counts[split] for split in ("train", "val", "test")}
    statistics |= {"duplicates": splits.replaced, "in_two_splits": len(splits.shared), **more}
    return {"accepted": len(intake.accepted), "rejected": intake.rejected, "statistics": statistics}


def write_index(folder: Path, splits: Splits[Placed]) -> None:
    columns = {n: [getattr(e, n) for e in splits.entries] for n in ("row", "digest", "split")}
    pq.write_table(pa.table(columns), folder / _INDEX)


def read_index(folder: Path, *splits: str, without: frozenset[str] = frozenset()) -> dict[int, str]:
    """The digest of each row in these splits."""
    rows = pq.read_table(folder / _INDEX, filters=[("split", "in", splits)]).to_pydict()
    return {n: d for n, d in zip(rows["row"], rows["digest"], strict=True) if d not in without}


def read_rows(
    folder: Path, *splits: str, without: frozenset[str] = frozenset()
) -> Iterator[Record]:
    wanted = read_index(folder, *splits, without=without)
    batches = pq.ParquetFile(folder / _ROWS).iter_batches(4096)
    records = (record for batch in batches for record in batch["record"].to_pylist())
    return (json.loads(record) for row, record in enumerate(records) if row in wanted)


def note_training(context: Context, *folders: Path) -> None:
    """For the gate, which compares two models only on samples that neither was trained on."""
    digests = {d for folder in folders for d in read_index(folder, "train", "val").values()}
    (context.output / "trained_on.txt").write_text("".join(f"{d}\n" for d in sorted(digests)))


def note_testing(context: Context, folder: Path) -> None:
    digests = set(read_index(folder, "test", without=context.excluded).values())
    if context.rank == 0:
        (context.output / "tested_on.txt").write_text("".join(f"{d}\n" for d in sorted(digests)))


def refuse_export(export: Path | None) -> None:
    if export:
        raise InputError("this recipe has nothing to --export")
