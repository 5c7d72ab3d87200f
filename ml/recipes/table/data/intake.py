"""Reads sources record by record. A bad record is set aside with its place and its reason."""

import hashlib
import json
import os
import re
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

from ml.datasets.intake import Intake
from ml.datasets.splits import PRIORITY, Splits, Submission
from ml.engine import Context, Source, SourceFiles
from ml.reading.parsing import BadRecord, Notes, printable
from ml.recipes.table.data.copies import HeldOut, Looks
from ml.recipes.table.data.document_set import ANY_SPLIT, GROUPS, TABLES
from ml.recipes.table.data.examining import Examined, read_record
from ml.recipes.table.data.fingerprints import FINGERPRINT_BYTES
from ml.recipes.table.data.shards import Sample, Samples, ShardRow, ShardWriter, read_shard_index
from ml.recipes.table.data.sharing import memo_name
from ml.recipes.table.formats.folder import Folder, Labelled, UnreadSample
from ml.recipes.table.formats.listing import counted_records

_MOST_DETAILED = 20
_LONGEST_STEM = 60


class TableIntake(Intake[ShardRow]):
    def __init__(self) -> None:
        super().__init__("tables")
        self._detailed: Counter[str] = Counter()
        self._stems: list[str] = []
        self._own_entries = 0
        """The entries of `documents` are numbered after these."""
        self._groups: dict[str, str] = {}
        self._looks: list[Looks] = []
        """Without their fingerprints, which would be most of a large set's memory."""
        self._fingerprints = TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._fingerprints.close)

    @property
    def text_ids(self) -> list[str]:
        """Of each accepted table's label."""
        return [looks.text for looks in self._looks]

    def read(
        self, entries: Sequence[SourceFiles], context: Context, documents: Path | None = None
    ) -> Iterator[tuple[Submission[ShardRow], Sample]]:
        """Yields each record as it is accepted. `documents` is the output of `document_set`."""
        folders = [Folder(files) for files in entries]
        records, total = counted_records(folders)
        self._own_entries = len(entries)
        if documents:
            self._groups = json.loads((documents / GROUPS).read_bytes())
            tagged = _tagged_tables(documents / TABLES, len(entries))
            records, total = chain(records, tagged), None if total is None else total + len(tagged)
        results = context._spreader(memo_name()).map(
            read_record,
            records,
            key=lambda record: record.key,
            still_holds=lambda record, result: record.folder.finds_the_same(result[0]),
        )
        for record, (searches, fault, fields) in context.progress(results, "reading", total):
            record.folder.claim(searches)
            file = printable(str(record.folder.files.root / record.file))
            if fault:
                self.reject(file, record.line or fault[0], BadRecord(fault[1]))
            else:
                yield self._accept(record, Examined(*fields), file)
        for folder in folders:
            for name in folder.unlabelled():
                self.note("no label names this image", printable(str(folder.files.root / name)))

    def looks_at(self, placed: ShardRow) -> Looks:
        # Not `seek`, since forked workers share the file's position.
        place = placed.row * FINGERPRINT_BYTES
        fingerprint = os.pread(self._fingerprints.fileno(), FINGERPRINT_BYTES, place)
        return self._looks[placed.row]._replace(fingerprint=fingerprint)

    def _accept(
        self, record: UnreadSample, own: Examined, file: str
    ) -> tuple[Submission[ShardRow], Sample]:
        for note in own.notes:
            self._note_with_details(note, file)
        placed = ShardRow(
            len(self.accepted),
            own.digest,
            own.split,
            own.has_boxes,
            source=record.entry,
            group=self._groups.get(own.group, own.group),
            aliases=(own.group,) if own.group in self._groups else _aliases(record, own),
            is_synthetic=record.synthetic,
            is_tagged=record.entry >= self._own_entries,
        )
        line = f", line {record.line}" if record.line else ""
        name = own.id if record.synthetic or placed.is_tagged else f"{own.id} ({file}{line})"
        submission = Submission(
            placed, name, record.arrival, record.synthetic, own.label, own.is_reserved
        )
        self.accepted.append(submission)
        self._stems.append(own.id)
        looks = Looks(*own.looks)
        self._fingerprints.write(looks.fingerprint)
        self._looks.append(looks._replace(fingerprint=b""))
        image = record.folder.files.read(own.image) if isinstance(own.image, str) else own.image
        sample = Sample(own.id, image, own.region, own.text_height, own.table, placed.is_tagged)
        return submission, sample

    def _note_with_details(self, note: str, file: str) -> None:
        """The first files with one kind of note are each named. The rest are counted."""
        kind = note.partition(": ")[0]
        self._detailed[kind] += 1
        self.note(printable(note) if self._detailed[kind] <= _MOST_DETAILED else kind, file)

    def seek_copies_in(self, folder: Path, context: Context) -> None:
        """The folder has a shard row for each accepted table."""

        def find(
            index: Sequence[ShardRow], held_out: Sequence[ShardRow]
        ) -> Iterator[tuple[ShardRow, ShardRow]]:
            search = HeldOut(folder, held_out, context, self.looks_at)
            return search.copies_among(folder, index, self.looks_at)

        self.find_copies = find

    def split(self, fill: bool) -> Splits[ShardRow]:
        splits = super().split(fill)
        splits.copies = self.exact_copies(self, splits) + (splits.copies or [])
        return splits

    def exact_copies(
        self, tables: "TableIntake", splits: Splits[ShardRow]
    ) -> list[tuple[str, str]]:
        """Records with a held-out table's very pixels, unless they only give that table again."""
        held_out = {placed.digest for placed in splits.index if placed.split != "train"}
        originals: dict[str, Submission[ShardRow]] = {}
        for table in sorted(tables.accepted, key=lambda s: (-PRIORITY[s.placed.split], s.arrival)):
            if table.placed.digest in held_out:
                originals.setdefault(table.placed.digest, table)
        copies = []
        for submission in self.accepted:
            if original := originals.get(submission.placed.digest):
                placed, its = submission.placed, original.placed
                is_renamed = self._stems[placed.row] != tables._stems[its.row]
                is_copy = (placed.split != its.split) if placed.split else is_renamed
                if is_copy:
                    copies.append((submission.id, original.id))
        return copies


def _tagged_tables(folder: Path, first_entry: int) -> list[UnreadSample]:
    index = sorted(read_shard_index(folder, *ANY_SPLIT), key=lambda placed: placed.row)
    samples = Samples(folder, index)
    nowhere = Folder(SourceFiles("documents", Source(), folder, {}))

    def load(number: int, _: Notes) -> Labelled:
        sample, placed = samples[number], index[number]
        return Labelled(sample.id, sample.image, sample.label(), placed.split, group=placed.group)

    return [
        UnreadSample(
            nowhere,
            f"{placed.group} {placed.digest} {placed.split}",
            placed.digest,
            partial(load, number),
            entry=first_entry + placed.source,
        )
        for number, placed in enumerate(index)
    ]


def _aliases(record: UnreadSample, own: Examined) -> tuple[str, ...]:
    """What ties a file without labels to the test tables that `review` took from it."""
    if own.table is None:
        return file_aliases(record.folder.files, record.file)
    # Up to release 0.2.0, only a label's name told its document.
    if own.is_reserved and own.split == "test" and not own.group:
        return (_name_id(own.id.rpartition("-")[0]),)
    return ()


def file_aliases(files: SourceFiles, name: str) -> tuple[str, str]:
    return files.hashes[name][:32], _name_id(label_stem(Path(name)))


def label_stem(document: Path) -> str:
    """How the names of the labels begin that `review` takes from it."""
    return re.sub(r"[^\w-]+", "-", document.stem[:_LONGEST_STEM]).strip("-") or "table"


def _name_id(stem: str) -> str:
    return "name-" + hashlib.sha256(printable(stem).encode()).hexdigest()[:24]


def take_in(
    entries: Sequence[SourceFiles], folder: Path, context: Context, documents: Path | None = None
) -> TableIntake:
    intake = TableIntake()
    folder.mkdir(exist_ok=True)
    with ShardWriter(folder) as shards:
        for _, sample in intake.read(entries, context, documents):
            shards.add(sample)
    intake.seek_copies_in(folder, context)
    return intake
