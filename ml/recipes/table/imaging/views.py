"""An image turned upright, with the way for words into it and for a table back out of it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from ml.recipes.table.core.table import Box, Table, Word
from ml.recipes.table.imaging.images import paper_colour

_SHARP_TEXT = 12.0
"""Pixels. Turning blurs, so smaller text is enlarged to this height on the way."""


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
        x, y, _ = (matrix @ ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2, 1)).tolist()
        across, down = (box[2] - box[0]) * scale / 2, (box[3] - box[1]) * scale / 2
        if self._is_sideways:
            across, down = down, across
        return x - across, y - down, x + across, y + down
