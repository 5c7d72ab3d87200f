"""Opens a table's image, draws its cells over it, and puts several pictures on one sheet."""

import io
import math
from collections.abc import Collection, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from PIL import Image, ImageDraw

from ml.errors import InputError
from ml.reading.images import UnreadableImage, as_shown, decode_image
from ml.tables.boxes import scaled
from ml.tables.cells import Cell, CellGrid

ImageLike = str | Path | bytes | BinaryIO | Image.Image
GREEN = (0, 150, 70)
RED = (220, 30, 20)
_BLUE = (30, 90, 230)
_ORANGE = (230, 120, 0)
_GAP = 8
_CAPTION = 22  # pixels


def open_image(image: ImageLike) -> Image.Image:
    name = name_of(image)
    try:
        if isinstance(image, Image.Image):
            return as_shown(image)
        return decode_image(bytes_of(image))
    except UnreadableImage as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None


def as_png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=3)
    return file.getvalue()


def name_of(given: object, otherwise: str = "the image") -> str:
    return str(given) if isinstance(given, str | PathLike) else otherwise


def bytes_of(given: Any) -> bytes:
    """Of a path, of a buffer, or of a whole open file, wherever it stands."""
    if isinstance(given, str | PathLike):
        return Path(given).read_bytes()
    if hasattr(given, "seekable") and given.seekable():
        given.seek(0)
    data = (
        given.read() if hasattr(given, "read") and not isinstance(given, io.TextIOBase) else given
    )
    if not isinstance(data, bytes | bytearray | memoryview):
        kind = type(given).__name__
        raise InputError(f"give a path, bytes or a file that is open as binary, not a {kind}")
    return bytes(data)


def overlay(image: Image.Image, table: CellGrid, wrong: Collection[Cell] = ()) -> Image.Image:
    """Header cells are blue, spanning cells orange, wrong ones red, and the others green."""
    picture = image.convert("RGB")
    mark_cells(picture, table.cells, table.header_rows, wrong)
    return picture


def mark_cells(
    picture: Image.Image,
    cells: Sequence[Cell],
    header_rows: int,
    wrong: Collection[Cell],
    scale: float = 1,
) -> None:
    pen = ImageDraw.Draw(picture, "RGBA")
    for cell in cells:
        if cell in wrong:
            colour = RED
        elif cell.row < header_rows:
            colour = _BLUE
        elif cell.rowspan * cell.colspan > 1:
            colour = _ORANGE
        else:
            colour = GREEN
        if box := cell.box or cell.text_box:
            opacity = 50 if cell in wrong else 24
            pen.rectangle(scaled(box, scale), fill=(*colour, opacity), outline=(*colour, 220))


def contact_sheet(
    pictures: Sequence[Image.Image],
    captions: Sequence[str] = (),
    columns: int = 2,
    tile: tuple[int, int] = (440, 280),
) -> Image.Image:
    above = _CAPTION if captions else 0
    width, height = tile[0] + _GAP, tile[1] + _GAP + above
    rows = math.ceil(len(pictures) / columns)
    sheet = Image.new("RGB", (columns * width, rows * height), "white")
    for index, picture in enumerate(pictures):
        left, top = index % columns * width, index // columns * height
        small = picture.copy()
        small.thumbnail(tile, Image.Resampling.LANCZOS)
        sheet.paste(small, (left, top + above))
        if captions:
            ImageDraw.Draw(sheet).text((left, top + 2), captions[index], "black", font_size=14)
    return sheet.quantize(64, Image.Quantize.FASTOCTREE)  # Dagster keeps a copy for every run
