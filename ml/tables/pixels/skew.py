"""How far askew a scan lies, and the image turned upright, with the way into it and back out."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from ml.tables.boxes import Box, middle
from ml.tables.cells import Word
from ml.tables.pixels.images import contrast, paper_colour
from ml.tables.table import Table

_NEAR, _FAR = (5.0, 24), (12.0, 72)
"""The most degrees of a search, and into how many upright bands it cuts the image."""
_IN_LINE = 0.45  # how well the bands agree, from 0 to 1, when the slope is right
_PHASES_AT_ONCE = 1_000_000

_SHARP_TEXT = 12.0
"""Pixels. Turning blurs, so smaller text is enlarged to this height on the way."""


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


class View:
    """The image turned by quarters against the clock. Boxes move with their middles."""

    def __init__(self, grey: Image.Image, quarters: int = 0) -> None:
        self.image = grey
        self.scale = 1.0
        self._size = grey.size
        self._is_sideways = quarters % 2 == 1
        self._back = np.identity(3)
        for _ in range(quarters):
            self._back = self._back @ [[0, -1, self.image.width], [1, 0, 0], [0, 0, 1]]
            self.image = self.image.transpose(Image.Transpose.ROTATE_90)

    def straighten(self, slope: float, text_height: float) -> None:
        """Also turns it a little, so that lines of that slope lie level."""
        self.scale = scale = max(1.0, _SHARP_TEXT / text_height)
        cosine, sine = math.cos(math.atan(slope)), math.sin(math.atan(slope))
        turn = np.array([[cosine, -sine], [sine, cosine]])
        size = self.image.size
        width, height = np.ceil(np.abs(turn) @ size * scale).astype(int).tolist()
        back = np.identity(3)
        back[:2, :2] = turn / scale
        back[:2, 2] = np.array(size) / 2 - turn / scale @ (width, height) / 2
        self._back = self._back @ back
        self.image = self.image.transform(
            (width, height),
            Image.Transform.AFFINE,
            back[:2].flatten().tolist(),
            Image.Resampling.BICUBIC,
            fillcolor=paper_colour(self.image),
        )

    def move_in(self, words: Sequence[Word]) -> list[Word]:
        if self.is_as_given:
            return list(words)
        forth = np.linalg.inv(self._back)
        return [replace(word, box=self._move(word.box, forth, self.scale)) for word in words]

    def move_out(self, table: Table, words: Sequence[Word]) -> Table:
        """`words` are those that were moved in for it."""
        if self.is_as_given:
            return table
        given = dict(zip(self.move_in(words), words, strict=True))
        cells = (
            replace(cell, box=self._restore(cell.box), text_box=self._restore(cell.text_box))
            for cell in table.cells
        )
        return replace(table, cells=tuple(cells), unplaced=tuple(given[w] for w in table.unplaced))

    @property
    def is_as_given(self) -> bool:
        return np.array_equal(self._back, np.identity(3))

    def _restore(self, box: Box | None) -> Box | None:
        if box is None:
            return None
        moved = np.clip(self._move(box, self._back, 1 / self.scale), 0, self._size * 2)
        x0, y0, x1, y1 = moved.round(1).tolist()
        return x0, y0, x1, y1

    def _move(self, box: Box, matrix: np.ndarray, scale: float) -> Box:
        x, y, _ = (matrix @ (*middle(box), 1)).tolist()
        across, down = (box[2] - box[0]) * scale / 2, (box[3] - box[1]) * scale / 2
        if self._is_sideways:
            across, down = down, across
        return x - across, y - down, x + across, y + down
