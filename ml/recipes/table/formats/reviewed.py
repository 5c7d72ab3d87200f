"""The label of a whole page, as `review` saves it: `NAME.page.json` beside `NAME.page.png`.

It has every table of its page, so one without any says that the page has none. A page of a PDF
also has `NAME.page.pdf`, so that it can be read again as `extract` reads it.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from PIL import Image
from pydantic import BaseModel, Field, PositiveInt

from ml.reading.images import decode_image
from ml.reading.parsing import BadRecord, Notes, decode_text, parse_json
from ml.recipes.table.formats.folder import (
    Folder,
    Labelled,
    UnreadSample,
    missing,
    split_by_folders,
)
from ml.recipes.table.formats.own_json import TableFields, with_sound_boxes
from ml.tables.boxes import grown, moved
from ml.tables.cells import box_of, with_boxes_moved
from ml.tables.exports.pictures import as_png
from ml.tables.pixels.images import window_of
from ml.tables.table import Table
from ml.tables.words.fields import validated

ENDING = ".page.json"
Use = Literal["train", "test"]
_MARGIN = 3  # pixels


class PlacedTable(TableFields):
    quarters: Annotated[int, Field(ge=0, le=3)] = 0
    """How far to turn the picture against the clock for it to be upright. Its boxes are in that."""

    def with_boxes(self) -> Table:
        table = self.as_table()
        if not all(cell.box for cell in table.cells):
            raise BadRecord("each cell of a page's table needs its box")
        return table

    def cut_from(self, picture: Image.Image) -> tuple[Image.Image, Table]:
        table = self.with_boxes()
        upright = picture.rotate(90 * self.quarters, expand=True)
        window = window_of(grown(box_of(table), _MARGIN), upright)
        inside = with_boxes_moved(table, lambda own: moved(own, -window[0], -window[1]))
        return upright.crop(window), with_sound_boxes(inside)


class PageLabel(BaseModel):
    use: Use
    document: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
    """The start of its file's SHA-256."""
    name: str
    page: PositiveInt
    size: tuple[PositiveInt, PositiveInt]
    scale: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    """The picture's pixels to a point of a PDF, or to a pixel of a scan."""
    tables: list[PlacedTable]

    @classmethod
    def parse(cls, data: bytes) -> "PageLabel":
        """Raises `BadRecord`."""
        return validated(cls, parse_json(decode_text(data, set())))


def is_page_label(name: str) -> bool:
    return name.lower().endswith(ENDING)


def beside(folder: Folder, name: str, suffix: str) -> str | None:
    return next(iter(folder.find(name, [folder.place(name).with_suffix(suffix)])), None)


def picture_of(folder: Folder, name: str, label: PageLabel) -> Image.Image:
    if not (file := beside(folder, name, ".png")):
        raise missing("picture", folder.place(name).with_suffix(".png"))
    picture = decode_image(folder.files.read(file))
    if picture.size != label.size:
        raise BadRecord(
            f"{file} has {picture.size} pixels, but its boxes were drawn on {label.size}"
        )
    return picture


def split_of(folder: Folder, name: str, label: PageLabel) -> str:
    return split_by_folders(folder.place(name)) or label.use


def records(folder: Folder, name: str) -> Iterator[UnreadSample]:
    """One for each of its tables."""
    beside(folder, name, ".png")  # or that of a page without tables would seem to lack a label
    try:
        label = PageLabel.parse(folder.read_label(name))
    except BadRecord as error:
        yield folder.bad_record(name, str(error))
        return

    def load(number: int, table: PlacedTable, _: Notes) -> Labelled:
        image, own = table.cut_from(picture_of(folder, name, label))
        stem = folder.place(name).name[: -len(ENDING)]
        split = split_of(folder, name, label)
        return Labelled(
            f"{stem}-table-{number}", as_png(image), own, split, None, label.document, True
        )

    for number, table in enumerate(label.tables, 1):
        record = folder.record(name, partial(load, number, table))
        yield replace(record, name=f"{record.name}:{number}")
