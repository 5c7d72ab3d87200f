"""Measures a table's text and margins, and scales its image to what the networks take."""

import io
import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageChops, ImageOps

from ml.reading.parsing import BadRecord
from ml.tables.limits import MAX_SCALED_PIXELS, MAX_SCALED_SIDE
from ml.tables.pixels.letters import find_specks, letter_height

TEXT_HEIGHT = 4.6
"""Images are scaled until their capitals are this many pixels high."""
USUAL_TEXT_HEIGHT = 9.0
_USUAL_PIXELS = 4_000_000
_DARK_PAPER = 100  # a median grey below this is a dark theme


class OutsizeImage(BadRecord):
    """Scaled by the height of its text, the image would be past a limit."""


def text_height_within_limits(grey: Image.Image) -> float:
    """All later work grows with the scaled image, so this comes before any of it."""
    height = text_height(grey)
    width, length = (max(1, round(side * TEXT_HEIGHT / height)) for side in grey.size)
    if width * length > MAX_SCALED_PIXELS:
        limit = f"{MAX_SCALED_PIXELS:,} pixels"
    elif max(width, length) > MAX_SCALED_SIDE:
        limit = f"{MAX_SCALED_SIDE:,} pixels on a side"
    else:
        return height
    raise OutsizeImage(
        f"it is too large for its text, which seems {height:.1f} pixels high: scaled for reading "
        f"it would be {width:,} × {length:,}, above the limit of {limit}. Crop it to the table, "
        "or split the table"
    )


def text_height(grey: Image.Image) -> float:
    """About the height of a capital, in pixels. The models scale every image by it."""
    if grey.width * grey.height > _USUAL_PIXELS:
        return _measure(grey)
    return _remembered(grey.mode, grey.size, grey.tobytes())


@lru_cache(1)
def _remembered(mode: str, size: tuple[int, int], pixels: bytes) -> float:
    """Several stages ask about one table's image."""
    return _measure(Image.frombytes(mode, size, pixels))


def _measure(grey: Image.Image) -> float:
    height = letter_height(_strong_ink(grey))
    if height is None:  # any scale will do, so a large blank page gets one that costs little
        return USUAL_TEXT_HEIGHT * math.sqrt(max(1, grey.width * grey.height / _USUAL_PIXELS))
    if height > 14:  # letters part from their words as an image grows, which would lower the mean
        scale = 8 / height
        return (letter_height(_strong_ink(resize(grey, scale, scale))) or 8) / scale
    return height - float(np.clip(5.8 - height, 0, 1)) / 2  # blur adds to the tiniest text


def without_specks(grey: Image.Image, height: float) -> Image.Image:
    """A dusty scan, wiped. In smaller text, a speck could be a decimal point."""
    if height < 24 or (specks := find_specks(_strong_ink(grey), height)) is None:
        return grey
    return Image.fromarray(np.where(specks, np.uint8(paper_colour(grey)), np.asarray(grey)))


def _strong_ink(grey: Image.Image) -> np.ndarray:
    ink = contrast(grey)
    return ink > max(24, int(0.3 * float(ink.max())))


def inked_area(grey: Image.Image) -> tuple[int, int, int, int]:
    """The image less its margin. It has no area if the image is blank."""
    inked = contrast(grey) > 40
    ys, xs = (np.flatnonzero(inked.sum(axis) >= 2).tolist() for axis in (1, 0))
    if not ys or not xs:
        return 0, 0, 0, 0
    return (
        max(xs[0] - 2, 0),
        max(ys[0] - 2, 0),
        min(xs[-1] + 3, grey.width),
        min(ys[-1] + 3, grey.height),
    )


def without_margin(grey: Image.Image) -> tuple[Image.Image, tuple[int, int]]:
    """Also the corner that it was cut from. A blank image stays whole."""
    area = inked_area(grey)
    return (grey if area[0] == area[2] else grey.crop(area)), area[:2]


def window_of(box: Sequence[float], image: Image.Image) -> tuple[int, int, int, int]:
    """The box in whole pixels: inside the image, and at least one pixel wide and high."""
    left = min(max(0, round(box[0])), image.width - 1)
    top = min(max(0, round(box[1])), image.height - 1)
    right = min(round(box[2]), image.width)
    bottom = min(round(box[3]), image.height)
    return left, top, max(right, left + 1), max(bottom, top + 1)


def as_jpeg(image: Image.Image, quality: int) -> io.BytesIO:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=quality)
    return encoded


def resize(image: Image.Image, scale_x: float, scale_y: float) -> Image.Image:
    size = max(1, round(image.width * scale_x)), max(1, round(image.height * scale_y))
    return image.resize(size, Image.Resampling.BICUBIC)


def paper_colour(grey: Image.Image) -> int:
    """The median grey."""
    counts = np.cumsum(grey.histogram())
    return int(np.searchsorted(counts, counts[-1] / 2))


def on_light_paper(grey: Image.Image) -> Image.Image:
    """A dark theme becomes its negative."""
    return ImageOps.invert(grey) if paper_colour(grey) < _DARK_PAPER else grey


def contrast(grey: Image.Image) -> np.ndarray:
    """How far each pixel is from the colour of the paper."""
    paper = Image.new("L", grey.size, paper_colour(grey))
    return np.asarray(ImageChops.difference(grey, paper))


def as_ink(grey: Image.Image, scale_x: float, scale_y: float) -> np.ndarray:
    """(height, width) in [0, 1], with white at 0."""
    return 1 - np.asarray(resize(grey, scale_x, scale_y), np.float32) / 255
