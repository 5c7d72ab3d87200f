"""Decoding users' images."""

from __future__ import annotations

import io
import warnings

import numpy as np
from PIL import Image, ImageOps

from ml.reading.parsing import BadRecord

MAX_PIXELS = 80_000_000
MAX_SIDE = 500_000
"""Pillow needs memory for each row and each column, however few pixels they have."""


class UnreadableImage(BadRecord):
    """The bytes are not one whole picture."""


def decode_image(data: bytes) -> Image.Image:
    """The picture as a viewer shows it: upright, on white, in mode L or RGB."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "TIFF", "WEBP", "BMP"))
        _require_limits(image)
        if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
            raise ValueError("it has several pages; save each page as a file of its own")
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _on_white(image)
    except Image.UnidentifiedImageError:
        raise UnreadableImage("it is not a PNG, JPEG, TIFF, WebP or BMP image") from None
    except Image.DecompressionBombError:
        raise UnreadableImage(f"it has more pixels than the limit of {MAX_PIXELS:,}") from None
    except (MemoryError, UnreadableImage):
        raise
    except Exception as error:  # Pillow meets a damaged file with any kind of error
        raise UnreadableImage(f"the image cannot be read: {error}") from None


def as_shown(image: Image.Image) -> Image.Image:
    """The same for a picture that the caller has opened, which stays as it is."""
    _require_limits(image)
    return _on_white(ImageOps.exif_transpose(image))


def _require_limits(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableImage(f"it has more pixels than the limit of {MAX_PIXELS:,}")
    if max(image.size) > MAX_SIDE:
        raise UnreadableImage(f"it has a side above the limit of {MAX_SIDE:,} pixels")


def _on_white(image: Image.Image) -> Image.Image:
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
