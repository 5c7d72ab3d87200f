"""All the work on one record, and its result in a form that can be kept for later steps."""

import hashlib
import zlib
from dataclasses import replace
from typing import Any, NamedTuple

from PIL import Image

from ml.reading.images import decode_image
from ml.reading.parsing import BadRecord, Notes, printable
from ml.recipes.table.data.copies import looks_of
from ml.recipes.table.data.shards import Sample
from ml.recipes.table.formats.folder import Labelled, UnreadSample
from ml.tables.boxes import Box
from ml.tables.cells import InvalidTable
from ml.tables.limits import MAX_CELL_CHARACTERS, MAX_SPAN
from ml.tables.pixels.grid_lines import has_grid
from ml.tables.pixels.images import on_light_paper, text_height_within_limits
from ml.tables.pixels.strips import with_text_boxes
from ml.tables.table import Table


class Examined(NamedTuple):
    id: str
    image: bytes | str
    """Or the name of its file in the source."""
    region: list[int]
    text_height: float
    table: str | None
    digest: str
    split: str | None
    group: str
    is_reserved: bool
    has_boxes: bool
    label: int
    """A checksum of its cells."""
    notes: list[str]
    looks: tuple[Any, ...]


def read_record(record: UnreadSample) -> tuple[Any, Any, tuple[Any, ...] | None]:
    """Returns the searches that it made in its source, its fault, and the fields of `Examined`.

    A fault is a line and a reason. Either the fault or the fields are None.
    """
    notes = Notes()
    with record.folder.noting_searches() as searches:
        try:
            labelled = record.load(notes)
            grey = decode_image(labelled.image).convert("L")
            sample, table, digest, has_boxes = examine(labelled, grey)
        except (BadRecord, InvalidTable) as error:
            return searches, (getattr(error, "line", None), str(error)), None
    files = {sha: name for *_, found in searches for name, sha in found}
    files[record.folder.files.hashes.get(record.file, "")] = record.file
    examined = Examined(
        sample.id,
        files.get(hashlib.sha256(sample.image).hexdigest(), sample.image),
        sample.region,
        sample.text_height,
        sample.table,
        digest,
        labelled.split,
        labelled.group,
        labelled.is_reserved,
        has_boxes,
        _checksum(table) if table else 0,
        sorted(notes),
        tuple(looks_of(sample, table, grey)),
    )
    return searches, None, tuple(examined)


def _checksum(table: Table) -> int:
    cells = [(c.row, c.column, c.rowspan, c.colspan, c.text, c.marks) for c in table.cells]
    return zlib.crc32(repr((table.header_rows, cells)).encode())


def examine(
    labelled: Labelled, grey: Image.Image | None = None
) -> tuple[Sample, Table | None, str, bool]:
    """The sample, its label, the digest of its pixels, and whether its boxes give a grid."""
    table = labelled.table
    if table:
        _require_limits(table)
    grey = grey or decode_image(labelled.image).convert("L")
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
    sample = Sample(
        name, labelled.image, list(region), float(height), table.to_json() if table else None
    )
    return sample, table, digest, has_boxes


def digest_of_pixels(grey: Image.Image) -> str:
    return hashlib.sha256(repr(grey.size).encode() + grey.tobytes()).hexdigest()[:32]


def _require_limits(table: Table) -> None:
    for cell in table.cells:
        if len(cell.text) > MAX_CELL_CHARACTERS:
            raise BadRecord(
                f"{cell._place} is above the limit of {MAX_CELL_CHARACTERS:,} characters"
            )
        if max(cell.rowspan, cell.colspan) > MAX_SPAN:
            raise BadRecord(f"{cell._place} has a span above the limit of {MAX_SPAN:,}")


def _moved(table: Table, left: int, top: int) -> Table:
    def move(box: Box | None) -> Box | None:
        if box is None:
            return None
        x0, y0, x1, y1 = box
        return round(x0 - left, 2), round(y0 - top, 2), round(x1 - left, 2), round(y1 - top, 2)

    cells = (replace(c, box=move(c.box), text_box=move(c.text_box)) for c in table.cells)
    return replace(table, cells=tuple(cells))
