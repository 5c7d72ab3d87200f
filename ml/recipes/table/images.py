"""Decoding users' images, and measuring the size of their text."""

from __future__ import annotations

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

from ml.engine import InputError
from ml.recipes.table.limits import MAX_PIXELS

ImageLike = str | Path | bytes | Image.Image
USUAL_TEXT_HEIGHT = 9.0


class UnreadableImage(ValueError):
    """The bytes are not one whole picture."""


def decode_image(data: bytes) -> Image.Image:
    """The picture as a viewer shows it: upright, on white, in mode L or RGB."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "TIFF", "WEBP", "BMP"))
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"it has more pixels than the limit of {MAX_PIXELS:,}")
        if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
            raise ValueError("it has several pages; save each page as a file of its own")
        image.load()
        return as_shown(image)
    except Image.UnidentifiedImageError:
        raise UnreadableImage("it is not a PNG, JPEG, TIFF, WebP or BMP image") from None
    except Image.DecompressionBombError:
        raise UnreadableImage(f"it has more pixels than the limit of {MAX_PIXELS:,}") from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow meets a damaged file with any kind of error
        raise UnreadableImage(f"the image cannot be read: {error}") from None


def open_image(image: ImageLike) -> Image.Image:
    if isinstance(image, Image.Image):
        return as_shown(image)
    name = "the image" if isinstance(image, bytes) else image
    try:
        return decode_image(image if isinstance(image, bytes) else Path(image).read_bytes())
    except UnreadableImage as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None


def as_shown(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit values instead of scaling them.
        values = np.asarray(image)
        return Image.fromarray((values >> 8 if values.max() > 255 else values).astype(np.uint8))
    if image.mode == "F":
        values = np.nan_to_num(np.asarray(image))
        return Image.fromarray((values * (255 / max(1, values.max()))).clip(0).astype(np.uint8))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def text_height(grey: Image.Image) -> float:
    """About the height of a capital, in pixels. The models scale every image by it."""
    ink = contrast(grey)
    threshold = max(24.0, 0.3 * float(ink.max()))
    blobs, _ = ndimage.label(ink > threshold, structure=np.ones((3, 3)))
    sizes = [(y.stop - y.start, x.stop - x.start) for y, x in ndimage.find_objects(blobs)]
    # Letters and words only: no specks, rules or frames.
    heights = sorted(h for h, w in sizes if h >= 3 and h / 10 < w < 15 * h)
    if len(heights) < 4:
        return USUAL_TEXT_HEIGHT
    # The taller half, since small letters only come apart from their word in a sharp image.
    return max(4.0, float(np.mean(heights[len(heights) // 2 : int(len(heights) * 0.9)])))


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


def resize(image: Image.Image, scale_x: float, scale_y: float) -> Image.Image:
    size = max(1, round(image.width * scale_x)), max(1, round(image.height * scale_y))
    return image.resize(size, Image.Resampling.BICUBIC)


def paper_colour(grey: Image.Image) -> int:
    """The median grey."""
    counts = np.cumsum(grey.histogram())
    return int(np.searchsorted(counts, counts[-1] / 2))


def contrast(grey: Image.Image) -> np.ndarray:
    """How far each pixel is from the colour of the paper."""
    paper = paper_colour(grey)
    return np.asarray(grey.point([abs(value - paper) for value in range(256)]))
