"""Reads sources into shards. A bad record is set aside with its place and its reason."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ml.engine import Context, SourceFiles
from ml.recipes.table.formats import list_records
from ml.recipes.table.formats.records import BadRecord, Labelled
from ml.recipes.table.images import UnreadableImage, decode_image, text_height
from ml.recipes.table.models.grid_labels import NoGrid, grid_axes, visible_grid
from ml.recipes.table.shards import Entry, Sample, ShardWriter
from ml.recipes.table.splits import Candidate
from ml.recipes.table.table import Box, InvalidTable, Table


@dataclass
class Intake:
    accepted: list[Candidate] = field(default_factory=list)
    rejected: list[dict[str, Any]] = field(default_factory=list)

    @property
    def rejected_share(self) -> float:
        """Among the user's own records: synthetic ones would only water it down."""
        real = sum(not candidate.synthetic for candidate in self.accepted)
        return len(self.rejected) / max(1, real + len(self.rejected))

    def examples(self, count: int = 5) -> str:
        lines = [f"\n  {describe(item)}" for item in self.rejected[:count]]
        more = len(self.rejected) - count
        return "".join(lines) + (f"\n  and {more:,} more" if more > 0 else "")

    def report(self, context: Context) -> None:
        if self.rejected:
            file = context.output / "rejected.json"
            file.write_text(json.dumps(self.rejected, indent=1), "utf-8")
            context.attach(file)
            context.warn(f"{len(self.rejected):,} records were set aside:{self.examples()}")


def describe(reject: dict[str, Any]) -> str:
    line = f", line {reject['line']}" if reject["line"] else ""
    return f"{reject['file']}{line}: {reject['reason']}"


def take_in(entries: Sequence[SourceFiles], folder: Path, context: Context) -> Intake:
    intake, total = Intake(), sum(1 for _ in list_records(entries))
    with ShardWriter(folder) as shards:
        for record in context.progress(list_records(entries), "reading", total):
            try:
                labelled = record.load()
                sample, digest, usable_grid = _examine(labelled)
            except (BadRecord, InvalidTable, UnreadableImage) as error:
                file = str(entries[record.entry].root / record.file)
                intake.rejected.append({"file": file, "line": record.line, "reason": str(error)})
                continue
            entry = Entry(shards.add(sample), digest, labelled.split, usable_grid)
            intake.accepted.append(
                Candidate(entry, sample.id, record.entry, record.arrival, record.synthetic)
            )
    return intake


def _examine(labelled: Labelled) -> tuple[Sample, str, bool]:
    grey = decode_image(labelled.image).convert("L")
    digest = hashlib.sha256(repr(grey.size).encode() + grey.tobytes()).hexdigest()[:32]
    x0, y0, x1, y1 = map(int, labelled.region or (0, 0, *grey.size))
    region = max(x0, 0), max(y0, 0), min(x1, grey.width), min(y1, grey.height)
    if region[0] >= region[2] or region[1] >= region[3]:
        raise BadRecord(f"its table lies outside its {grey.width} × {grey.height} image")
    grey, table = grey.crop(region), labelled.table
    if table and region[:2] != (0, 0):
        table = _moved(table, *region[:2])
    label = table.to_json() if table else None
    sample = Sample(labelled.id, labelled.image, list(region), text_height(grey), label)
    try:
        return sample, digest, bool(table and grid_axes(visible_grid(table), *grey.size))
    except NoGrid:
        return sample, digest, False


def _moved(table: Table, left: int, top: int) -> Table:
    def move(box: Box | None) -> Box | None:
        if box is None:
            return None
        x0, y0, x1, y1 = (round(v - by, 2) for v, by in zip(box, (left, top) * 2, strict=True))
        return x0, y0, x1, y1

    cells = (replace(c, box=move(c.box), text_box=move(c.text_box)) for c in table.cells)
    return replace(table, cells=tuple(cells))
