"""Opens a table's image, draws its cells over it, and puts several pictures on one sheet."""

from collections.abc import Collection, Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from ml.engine import InputError
from ml.reading.images import UnreadableImage, as_shown, decode_image
from ml.recipes.table.core.table import Cell, Table

ImageLike = str | Path | bytes | Image.Image
_TILE = (440, 280)
_GAP = 8
_CAPTION = 22  # pixels


def open_image(image: ImageLike) -> Image.Image:
    name = name_of(image)
    try:
        if isinstance(image, Image.Image):
            return as_shown(image)
        return decode_image(image if isinstance(image, bytes) else Path(image).read_bytes())
    except UnreadableImage as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None


def name_of(image: ImageLike) -> str:
    return str(image) if isinstance(image, str | Path) else "the image"


def overlay(image: Image.Image, table: Table, wrong: Collection[Cell] = ()) -> Image.Image:
    """Header cells are blue, spanning cells orange, wrong ones red, and the others green."""
    picture = image.convert("RGB")
    pen = ImageDraw.Draw(picture, "RGBA")
    for cell in table.cells:
        colour = (230, 120, 0) if cell.rowspan * cell.colspan > 1 else (0, 150, 70)
        colour = (30, 90, 230) if cell.row < table.header_rows else colour
        colour = (220, 30, 20) if cell in wrong else colour
        if box := cell.box or cell.text_box:
            pen.rectangle(box, fill=(*colour, 50 if cell in wrong else 24), outline=(*colour, 220))
    return picture


def contact_sheet(
    pictures: Sequence[Image.Image], captions: Sequence[str] = (), columns: int = 2
) -> Image.Image:
    above = _CAPTION if captions else 0
    width, height = _TILE[0] + _GAP, _TILE[1] + _GAP + above
    sheet = Image.new("RGB", (columns * width, -(-len(pictures) // columns) * height), "white")
    for index, picture in enumerate(pictures):
        left, top = index % columns * width, index // columns * height
        tile = picture.copy()
        tile.thumbnail(_TILE, Image.Resampling.LANCZOS)
        sheet.paste(tile, (left, top + above))
        if captions:
            ImageDraw.Draw(sheet).text((left, top + 2), captions[index], "black", font_size=14)
    return sheet.quantize(64, Image.Quantize.FASTOCTREE)  # Dagster keeps a copy for every run
