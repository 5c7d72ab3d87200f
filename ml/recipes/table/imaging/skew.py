"""Scans that lie slightly askew: measuring the angle, and turning the image back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from ml.recipes.table.core.table import Box, Table, Word
from ml.recipes.table.imaging.images import contrast, paper_colour

MAX_DEGREES = 5.0
_BANDS = 24
_PHASES_AT_ONCE = 1_000_000
_SHARP_TEXT = 12.0
"""Pixels. Turning blurs, so smaller text is enlarged to this height on the way."""


def measure_skew(grey: Image.Image, text_height: float) -> float:
    """The slope of the text lines, downwards to the right; 0 unless another is clearly better."""
    small = grey.reduce(max(1, int(text_height / 6)))
    ink = contrast(small)
    bands = min(_BANDS, small.width)
    starts = np.arange(bands) * small.width // bands
    profiles = np.add.reduceat(ink, starts, axis=1, dtype=np.float32).T  # (bands, height)
    middles = starts + small.width / bands / 2 - small.width / 2
    reach = math.ceil(math.tan(math.radians(MAX_DEGREES)) * small.width / 2) + 1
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
    if scores.max() <= 1.15 * scores[reach]:
        return 0.0
    fine = rough[scores.argmax()] + np.linspace(-1.5, 1.5, 13)
    slope = float(fine[sharpness(fine).argmax()] / small.width)
    # No table that fits in the image is that far askew, and turning would multiply the pixels.
    return 0.0 if abs(slope) * max(grey.size) > max(min(grey.size), 30 * text_height) else slope


class Straightened:
    """The image turned about its middle. Boxes move with their middles, and stay upright."""

    def __init__(self, grey: Image.Image, text_height: float, slope: float) -> None:
        self._scale = scale = max(1.0, _SHARP_TEXT / text_height)
        cosine, sine = math.cos(math.atan(slope)), math.sin(math.atan(slope))
        turn = np.array([[cosine, -sine], [sine, cosine]])
        width, height = np.ceil(np.abs(turn) @ grey.size * scale).astype(int).tolist()
        self._back = np.identity(3)
        self._back[:2, :2] = turn / scale
        self._back[:2, 2] = np.array(grey.size) / 2 - turn / scale @ (width, height) / 2
        self._size = grey.size
        self.text_height = text_height * scale
        self.image = grey.transform(
            (width, height),
            Image.Transform.AFFINE,
            self._back[:2].flatten().tolist(),
            Image.Resampling.BICUBIC,
            fillcolor=paper_colour(grey),
        )

    def read(
        self, reader: Callable[[list[Word] | None], Table], words: Sequence[Word] | None
    ) -> Table:
        """`reader` works on the straight image; its table comes back in the first one's pixels."""
        forth = np.linalg.inv(self._back)
        moved = [replace(word, box=_move(word.box, forth, self._scale)) for word in words or ()]
        table = reader(None if words is None else moved)
        given = dict(zip(moved, words or (), strict=True))
        cells = (
            replace(cell, box=self._restore(cell.box), text_box=self._restore(cell.text_box))
            for cell in table.cells
        )
        return replace(table, cells=tuple(cells), unplaced=tuple(given[w] for w in table.unplaced))

    def _restore(self, box: Box | None) -> Box | None:
        if box is None:
            return None
        moved = np.clip(_move(box, self._back, 1 / self._scale), 0, self._size * 2)
        x0, y0, x1, y1 = moved.round(1).tolist()
        return x0, y0, x1, y1


def _move(box: Box, matrix: np.ndarray, scale: float) -> Box:
    x, y, _ = (matrix @ ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2, 1)).tolist()
    across, down = (box[2] - box[0]) * scale / 2, (box[3] - box[1]) * scale / 2
    return x - across, y - down, x + across, y + down
