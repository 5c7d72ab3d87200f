"""The `page_set` step. A page is stored as a table's sample is, with its boxes for a label."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from ml.datasets.intake import Intake, dataset_metrics
from ml.datasets.settings import DatasetSettings
from ml.datasets.splits import Submission
from ml.engine import Context, SourceFiles
from ml.reading.images import decode_image
from ml.reading.parsing import BadRecord, printable
from ml.recipes.table.data.examining import digest_of_pixels
from ml.recipes.table.data.shards import Sample, Samples, ShardRow, ShardWriter, write_shard_index
from ml.recipes.table.formats.coco import LabelledPage, list_pages
from ml.tables.boxes import Box, area, common
from ml.tables.exports.pictures import GREEN, RED, contact_sheet

_MOSTLY = 0.8  # of a box must lie on its page
_LEAST_AREA = 4  # pixels


def build_page_set(config: DatasetSettings, context: Context) -> dict[str, float]:
    intake = take_in_pages(context.sources["pages"], context.output, context)
    splits = intake.settle(config.max_rejected, context)
    write_shard_index(context.output, splits.index)
    shown = Samples(context.output, [p for p in splits.index if p.split == "train"][:8])
    pictures = [outlined(shown[n].picture(), boxes_of(shown[n])) for n in range(len(shown))]
    contact_sheet(pictures, columns=4, tile=(300, 400)).save(context.output / "samples.png")
    context.attach(context.output / "samples.png")
    return dataset_metrics(splits, intake)


def take_in_pages(
    entries: Sequence[SourceFiles], folder: Path, context: Context
) -> Intake[ShardRow]:
    intake = Intake[ShardRow]("pages")
    folder.mkdir(exist_ok=True)
    with ShardWriter(folder) as shards:
        for record in context.progress(list(list_pages(entries, intake.note)), "reading pages"):
            files = entries[record.entry]
            try:
                page = record.load()
                sample, digest = _examine(page)
            except BadRecord as error:
                intake.reject(str(files.root / record.file), error.line, error)
                continue
            document = printable(page.document).encode()
            group = hashlib.sha256(document).hexdigest()[:32] if document else ""
            row = ShardRow(shards.add(sample), digest, page.split, source=record.entry, group=group)
            label = zlib.crc32(str(sample.table).encode())
            arrival = files.arrival(record.file)
            intake.accepted.append(Submission(row, sample.id, arrival, not record.file, label))
    return intake


def boxes_of(sample: Sample) -> list[Box]:
    """The page of a document has more than its boxes."""
    label = json.loads(sample.table or "[]")
    return [tuple(box) for box in (label["boxes"] if isinstance(label, dict) else label)]


def outlined(page: Image.Image, true: Sequence[Box], found: Sequence[Box] = ()) -> Image.Image:
    """True boxes are green, and found ones red."""
    picture = page.convert("RGB")
    pen = ImageDraw.Draw(picture)
    for boxes, colour in ((true, GREEN), (found, RED)):
        for box in boxes:
            pen.rectangle(box, outline=colour, width=max(1, page.height // 200))
    return picture


def _examine(page: LabelledPage) -> tuple[Sample, str]:
    name = printable(page.id)
    try:
        grey = decode_image(page.image).convert("L")
    except BadRecord as error:
        raise BadRecord(f"{name}: {error}") from None
    size = f"{grey.width} × {grey.height}"
    if page.size not in (None, grey.size):
        raise BadRecord(f"{name} has {size} pixels, but its boxes were drawn on {page.size}")
    boxes = [common(box, (0, 0, *grey.size)) for box in page.boxes]
    for given, box in zip(page.boxes, boxes, strict=True):
        if area(box) < max(_MOSTLY * area(given), _LEAST_AREA):
            raise BadRecord(
                f"a box of {name} is empty, or lies outside its {size} pixels. "
                "A bbox is x, y, width and height, in pixels"
            )
    sample = Sample(name, page.image, [0, 0, *grey.size], 0, json.dumps(sorted(boxes)))
    return sample, digest_of_pixels(grey)
