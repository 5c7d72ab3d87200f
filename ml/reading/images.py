"""Decoding users' images."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ml.reading.parsing import BadRecord

MAX_PIXELS = 80_000_000
MAX_SIDE = 500_000
"""Pillow needs memory for each row and each column, however few pixels they have."""


class UnreadableImage(BadRecord):
    """The bytes are not one whole picture."""


class NotAnImage(UnreadableImage):
    """They are in no format that is read."""


class Pictures:
    """The pages of an image file. Only a TIFF has more than one."""

    def __init__(self, source: Path | bytes) -> None:
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        with _explained():
            self._image = Image.open(file, formats=("PNG", "JPEG", "TIFF", "WEBP", "BMP"))
            self.size = self._image.size
            is_tiff = self._image.format == "TIFF"
            self._count: int = getattr(self._image, "n_frames", 1) if is_tiff else 1

    def __len__(self) -> int:
        return self._count

    def decode(self, index: int) -> Image.Image:
        """Upright, on white, in mode L or RGB. It can be used until the next is decoded."""
        with _explained():
            self._image.seek(index)
            _require_limits(self._image)
            self._image.load()
            ImageOps.exif_transpose(self._image, in_place=True)
            return _on_white(self._image)

    def close(self) -> None:
        self._image.close()


def decode_image(data: bytes) -> Image.Image:
    pictures = Pictures(data)
    if len(pictures) > 1:
        raise UnreadableImage(
            "the image cannot be read: it has several pages; save each page as a file of its own"
        )
    return pictures.decode(0)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            yield
    except Image.UnidentifiedImageError:
        raise NotAnImage("it is not a PNG, JPEG, TIFF, WebP or BMP image") from None
    except Image.DecompressionBombError:
        raise UnreadableImage(f"it has more pixels than the limit of {MAX_PIXELS:,}") from None
    except (MemoryError, UnreadableImage):
        raise
    except Exception as error:  # Pillow meets a damaged file with any kind of error
        raise UnreadableImage(f"the image cannot be read: {error}") from None


def as_shown(image: Image.Image) -> Image.Image:
    """An upright copy on white, in mode L or RGB, of a picture that the caller has opened."""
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
        surplus_bits = max(0, int(values.max()).bit_length() - 8)  # a scanner may use only 12
        return Image.fromarray((values >> surplus_bits).astype(np.uint8))
    if image.mode == "F":
        values = np.nan_to_num(np.asarray(image))
        return Image.fromarray((values * (255 / max(1, values.max()))).clip(0).astype(np.uint8))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")
