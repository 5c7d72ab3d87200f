"""Reads sources record by record. A bad record is set aside with its place and its reason."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from ml.datasets.intake import Intake
from ml.datasets.splits import PRIORITY, Splits, Submission
from ml.engine import Context, SourceFiles
from ml.reading.images import decode_image
from ml.reading.parsing import BadRecord, Notes, printable
from ml.recipes.table.core.limits import MAX_CELL_CHARACTERS, MAX_SPAN
from ml.recipes.table.core.table import Box, InvalidTable, Table
from ml.recipes.table.data.copies import HeldOut, text_id
from ml.recipes.table.data.shards import Sample, ShardRow, ShardWriter
from ml.recipes.table.formats.folder import Labelled
from ml.recipes.table.formats.listing import has_documents, list_records
from ml.recipes.table.imaging.grid_labels import has_grid
from ml.recipes.table.imaging.images import on_light_paper, text_height_within_limits
from ml.recipes.table.imaging.strips import with_text_boxes

_MOST_DETAILED = 20


class TableIntake(Intake[ShardRow]):
    def __init__(self) -> None:
        super().__init__("tables")
        self._detailed: Counter[str] = Counter()
        self._stems: list[str] = []
        self.text_ids: list[str] = []
        """Of each accepted table's label."""

    def read(
        self, entries: Sequence[SourceFiles], context: Context
    ) -> Iterator[tuple[Submission[ShardRow], Sample, Table | None]]:
        """Yields each record as it is accepted."""
        is_countable = not any(map(has_documents, entries))
        total = sum(1 for _ in list_records(entries, None)) if is_countable else None
        records = list_records(entries, self._note_unlabelled)
        for record in context.progress(records, "reading", total):
            file = printable(str(entries[record.entry].root / record.file))
            notes = Notes()
            try:
                labelled = record.load(notes)
                sample, table, digest, has_boxes = examine(labelled)
            except (BadRecord, InvalidTable) as error:
                self.reject(file, record.line or getattr(error, "line", None), error)
                continue
            for note in sorted(notes):
                self._note_with_details(note, file)
            row = len(self.accepted)
            placed = ShardRow(
                row,
                digest,
                labelled.split,
                has_boxes,
                source=record.entry,
                group=labelled.group,
                is_synthetic=record.synthetic,
            )
            label = zlib.crc32(table.to_html().encode()) if table else 0
            line = f", line {record.line}" if record.line else ""
            name = sample.id if record.synthetic else f"{sample.id} ({file}{line})"
            submission = Submission(
                placed, name, record.arrival, record.synthetic, label, labelled.is_reserved
            )
            self.accepted.append(submission)
            self._stems.append(sample.id)
            self.text_ids.append(text_id(table) if table else "")
            yield submission, sample, table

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
            return HeldOut(folder, held_out, context).copies_among(folder, index)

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
                if placed.split != its.split if placed.split else is_renamed:
                    copies.append((submission.id, original.id))
        return copies

    def _note_unlabelled(self, files: SourceFiles, images: list[str]) -> None:
        for name in images:
            self.note("no label names this image", printable(str(files.root / name)))


def take_in(entries: Sequence[SourceFiles], folder: Path, context: Context) -> TableIntake:
    intake = TableIntake()
    folder.mkdir(exist_ok=True)
    with ShardWriter(folder) as shards:
        for _, sample, _ in intake.read(entries, context):
            shards.add(sample)
    intake.seek_copies_in(folder, context)
    return intake


def examine(labelled: Labelled) -> tuple[Sample, Table | None, str, bool]:
    """The sample, its label, the digest of its pixels, and whether its boxes give a grid."""
    table = labelled.table
    if table:
        _require_limits(table)
    grey = decode_image(labelled.image).convert("L")
    digest = digest_of_pixels(grey)
    x0, y0, x1, y1 = map(int, labelled.region or (0, 0, *grey.size))
    region = max(x0, 0), max(y0, 0), min(x1, grey.width), min(y1, grey.height)
    if region[0] >= region[2] or region[1] >= region[3]:
        raise BadRecord(f"its table lies outside its {grey.width} × {grey.height} image")
    grey = grey.crop(region)
    if table and region[:2] != (0, 0):
        table = _moved(table, *region[:2])
    name = printable(labelled.id)
    height = text_height_within_limits(grey)
    has_boxes = bool(table and has_grid(table, *grey.size))
    if table and has_boxes and not any(cell.text_box for cell in table.cells):
        # Without them, a line in a wide gap would be taught as if only its one place were right.
        table = with_text_boxes(table, on_light_paper(grey), height)
    sample = Sample(name, labelled.image, list(region), height, table.to_json() if table else None)
    return sample, table, digest, has_boxes


def digest_of_pixels(grey: Image.Image) -> str:
    return hashlib.sha256(repr(grey.size).encode() + grey.tobytes()).hexdigest()[:32]


def _require_limits(table: Table) -> None:
    for cell in table.cells:
        where = f"the cell at row {cell.row + 1}, column {cell.column + 1}"
        if len(cell.text) > MAX_CELL_CHARACTERS:
            raise BadRecord(f"{where} is above the limit of {MAX_CELL_CHARACTERS:,} characters")
        if max(cell.rowspan, cell.colspan) > MAX_SPAN:
            raise BadRecord(f"{where} has a span above the limit of {MAX_SPAN:,}")


def _moved(table: Table, left: int, top: int) -> Table:
    def move(box: Box | None) -> Box | None:
        if box is None:
            return None
        x0, y0, x1, y1 = (round(v - by, 2) for v, by in zip(box, (left, top) * 2, strict=True))
        return x0, y0, x1, y1

    cells = (replace(c, box=move(c.box), text_box=move(c.text_box)) for c in table.cells)
    return replace(table, cells=tuple(cells))
