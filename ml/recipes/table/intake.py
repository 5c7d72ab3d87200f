"""Reads sources record by record. A bad record is set aside with its place and its reason."""

from __future__ import annotations

import hashlib
import json
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ml.engine import Context, SourceFiles
from ml.recipes.table.formats import list_records
from ml.recipes.table.formats.records import Labelled
from ml.recipes.table.images import UnreadableImage, decode_image, text_height
from ml.recipes.table.limits import MAX_CELL_CHARACTERS, MAX_SPAN
from ml.recipes.table.models.grid_labels import has_grid
from ml.recipes.table.parsing import BadRecord, Notes
from ml.recipes.table.shards import Entry, Sample, ShardWriter
from ml.recipes.table.splits import Candidate
from ml.recipes.table.table import Box, InvalidTable, Table


@dataclass
class Intake:
    accepted: list[Candidate] = field(default_factory=list)
    rejected: list[dict[str, Any]] = field(default_factory=list)
    _notes: Counter[str] = field(default_factory=Counter)
    _first_noted: dict[str, str] = field(default_factory=dict)

    def read(
        self, entries: Sequence[SourceFiles], context: Context
    ) -> Iterator[tuple[Candidate, Sample, Table | None]]:
        """Yields each record as it is accepted."""
        total = sum(1 for _ in list_records(entries, None))
        records = list_records(entries, self._note_unlabelled)
        for record in context.progress(records, "reading", total):
            file, notes = _printable(str(entries[record.entry].root / record.file)), Notes()
            try:
                labelled = record.load(notes)
                sample, table, digest, has_boxes = examine(labelled)
            except (BadRecord, InvalidTable, UnreadableImage) as error:
                line = record.line or getattr(error, "line", None)
                self.rejected.append({"file": file, "line": line, "reason": _printable(str(error))})
                continue
            for note in notes:
                self._note(note, file)
            entry = Entry(len(self.accepted), digest, labelled.split, has_boxes, record.entry)
            label = zlib.crc32(table.to_html().encode()) if table else 0
            self.accepted.append(
                Candidate(entry, sample.id, record.arrival, record.synthetic, label)
            )
            yield self.accepted[-1], sample, table

    def judge(self, allowed: float, context: Context) -> str | None:
        """Reports the check `rejected_share`, and returns the problem if it fails."""
        # Among the user's own records: synthetic ones would only water it down.
        real = sum(not candidate.synthetic for candidate in self.accepted)
        share = len(self.rejected) / max(1, real + len(self.rejected))
        verdict = (
            f"{share:.1%} of the records were set aside, and {allowed:.1%} may be "
            "(steps.dataset.max_rejected)"
        )
        context.check("rejected_share", share <= allowed, verdict)
        return verdict if share > allowed else None

    def examples(self, count: int = 5) -> str:
        lines = []
        for item in self.rejected[:count]:
            line = f", line {item['line']}" if item["line"] else ""
            lines.append(f"\n  {item['file']}{line}: {item['reason']}")
        more = len(self.rejected) - count
        return "".join(lines) + (f"\n  and {more:,} more" if more > 0 else "")

    def warn_of_notes(self, context: Context) -> None:
        for note, count in self._notes.items():
            others = f" and {count - 1:,} more" if count > 1 else ""
            context.warn(f"{self._first_noted[note]}{others}: {note}")

    def report(self, context: Context) -> None:
        self.warn_of_notes(context)
        if self.rejected:
            file = context.output / "rejected.json"
            file.write_text(json.dumps(self.rejected, indent=1), "utf-8")
            context.attach(file)
            context.warn(f"{len(self.rejected):,} records were set aside:{self.examples()}")

    def _note(self, note: str, file: str) -> None:
        self._notes[note] += 1
        self._first_noted.setdefault(note, file)

    def _note_unlabelled(self, files: SourceFiles, images: list[str]) -> None:
        for name in images:
            self._note("no label names this image", _printable(str(files.root / name)))


def take_in(entries: Sequence[SourceFiles], folder: Path, context: Context) -> Intake:
    intake = Intake()
    with ShardWriter(folder) as shards:
        for _, sample, _ in intake.read(entries, context):
            shards.add(sample)
    return intake


def examine(labelled: Labelled) -> tuple[Sample, Table | None, str, bool]:
    """The sample, its label, the digest of its pixels, and whether its boxes give a grid."""
    table = labelled.table
    if table:
        _require_limits(table)
    grey = decode_image(labelled.image).convert("L")
    digest = hashlib.sha256(repr(grey.size).encode() + grey.tobytes()).hexdigest()[:32]
    x0, y0, x1, y1 = map(int, labelled.region or (0, 0, *grey.size))
    region = max(x0, 0), max(y0, 0), min(x1, grey.width), min(y1, grey.height)
    if region[0] >= region[2] or region[1] >= region[3]:
        raise BadRecord(f"its table lies outside its {grey.width} × {grey.height} image")
    grey = grey.crop(region)
    if table and region[:2] != (0, 0):
        table = _moved(table, *region[:2])
    name, label = _printable(labelled.id), table.to_json() if table else None
    sample = Sample(name, labelled.image, list(region), text_height(grey), label)
    return sample, table, digest, bool(table and has_grid(table, *grey.size))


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


def _printable(text: str) -> str:
    """File names and JSON strings can hold what UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
