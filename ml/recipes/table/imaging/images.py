"""Measures a table's text and margins, and scales its image to what the networks take."""

import numpy as np
from PIL import Image
from scipy import ndimage

TEXT_HEIGHT = 4.6
"""Images are scaled until their capitals are this many pixels high."""
USUAL_TEXT_HEIGHT = 9.0


def text_height(grey: Image.Image) -> float:
    """About the height of a capital, in pixels. The models scale every image by it."""
    height = _letter_height(grey)
    if height > 14:  # letters part from their words as an image grows, which would lower the mean
        scale = 8 / height
        return _letter_height(resize(grey, scale, scale), height * scale) / scale
    return height - float(np.clip(5.8 - height, 0, 1)) / 2  # blur adds to the tiniest text


def _letter_height(grey: Image.Image, usual: float = USUAL_TEXT_HEIGHT) -> float:
    ink = contrast(grey)
    threshold = max(24.0, 0.3 * float(ink.max()))
    blobs, _ = ndimage.label(ink > threshold, structure=np.ones((3, 3)))
    sizes = [(y.stop - y.start, x.stop - x.start) for y, x in ndimage.find_objects(blobs)]
    # Letters and words only: no specks, rules or frames.
    heights = sorted(h for h, w in sizes if h >= 3 and h / 10 < w < 15 * h)
    if len(heights) < 4:
        return usual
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


def as_ink(grey: Image.Image, scale_x: float, scale_y: float) -> np.ndarray:
    """(height, width) in [0, 1], with white at 0."""
    return 1 - np.asarray(resize(grey, scale_x, scale_y), np.float32) / 255
