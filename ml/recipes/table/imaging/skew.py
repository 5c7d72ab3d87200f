"""Measures how far askew a scan lies."""

import math

import numpy as np
from PIL import Image

from ml.recipes.table.imaging.images import contrast

_NEAR, _FAR = (5.0, 24), (12.0, 72)
"""The most degrees of a search, and into how many upright bands it cuts the image."""
_IN_LINE = 0.45  # how well the bands agree, from 0 to 1, when the slope is right
_PHASES_AT_ONCE = 1_000_000


def measure_skew(grey: Image.Image, text_height: float, far: bool = False) -> float:
    """The slope of the text lines, downwards to the right; 0 unless another is clearly better.

    It is at most 5°. With `far`, a slower search up to 12° follows if that one lines nothing up.
    """
    slope, agreement = _search(grey, text_height, *_NEAR)
    if far and agreement < _IN_LINE:
        return _search(grey, text_height, *_FAR)[0]
    return slope


def _search(
    grey: Image.Image, text_height: float, degrees: float, bands: int
) -> tuple[float, float]:
    small = grey.reduce(max(1, int(text_height / 6)))
    ink = contrast(small)
    bands = min(bands, small.width)
    starts = np.arange(bands) * small.width // bands
    profiles = np.add.reduceat(ink, starts, axis=1, dtype=np.float32).T  # (bands, height)
    middles = starts + small.width / bands / 2 - small.width / 2
    reach = math.ceil(math.tan(math.radians(degrees)) * small.width / 2) + 1
    reach = min(reach, max(small.height, 64))  # a line drops by no more than its image is high
    # Shifts are made on the spectra, which unlike interpolation blurs no slope more than another.
    length = small.height + 2 * reach
    spectra, waves = np.fft.rfft(profiles, length), np.fft.rfftfreq(length)
    turns = (2 * np.pi / small.width * middles[:, None] * waves).astype(np.float32)

    def sharpness(drops: np.ndarray) -> np.ndarray:
        """How abruptly ink starts and stops, along lines that drop so far across the image."""
        phases = drops.astype(np.float32)[:, None, None] * turns
        # A complex exponential has no vectorised kernel.
        shifts = np.stack([np.cos(phases), np.sin(phases)], axis=-1).view(np.complex64)[..., 0]
        return np.abs((spectra * shifts).sum(axis=1)) ** 2 @ waves

    rough = np.arange(-reach, reach + 1) * 2.0
    parts = np.array_split(rough, min(len(rough), len(rough) * turns.size // _PHASES_AT_ONCE + 1))
    scores = np.concatenate([sharpness(part) for part in parts])
    agreement = float(scores.max() / max(np.abs(spectra).sum(axis=0) ** 2 @ waves, 1e-9))
    if scores.max() <= 1.15 * scores[reach]:
        return 0.0, agreement
    fine = rough[scores.argmax()] + np.linspace(-1.5, 1.5, 13)
    slope = float(fine[sharpness(fine).argmax()] / small.width)
    # No table that fits in the image is that far askew, and turning would multiply the pixels.
    is_absurd = abs(slope) * max(grey.size) > max(min(grey.size), 30 * text_height)
    return (0.0 if is_absurd else slope), agreement
