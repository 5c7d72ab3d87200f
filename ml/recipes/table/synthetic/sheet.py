"""Grey paper that takes lines, fills and text, and knows its words."""

from typing import Self

import numpy as np
from PIL import Image, ImageDraw

from ml.recipes.table.synthetic.fonts import Face
from ml.recipes.table.synthetic.rendering import placed_words
from ml.tables.pages.words import PageWord

_AROUND = 40  # pixels, for letters that reach past the edge


class Sheet:
    def __init__(self, width: int, height: int, is_lettered: bool) -> None:
        """Unless it `is_lettered`, its text is only listed."""
        self.width, self.height, self.is_lettered = width, height, is_lettered
        self.image = Image.new("L", (width, height), 255)
        self.pen = ImageDraw.Draw(self.image)
        self.words: list[PageWord] = []

    def blank(self, width: int, height: int) -> Self:
        return type(self)(width, height, self.is_lettered)

    def write(self, face: Face, line: str, x: float, baseline: float, across: float = 0) -> None:
        """`across` is 0 to start at `x`, and 1 to end there."""
        width = face.width(line)
        x, baseline = round(x - across * width), round(baseline)
        if line.strip(". "):
            self.words += face.words(line, x, baseline)
        if self.is_lettered:
            coverage = np.zeros((3 * _AROUND, width + 2 * _AROUND), np.uint8)
            face.write(coverage, line, _AROUND, 2 * _AROUND)
            self.image.paste(0, (x - _AROUND, baseline - 2 * _AROUND), Image.fromarray(coverage))

    def paste(
        self, image: Image.Image, words: list[PageWord], left: int, top: int, scale: float = 1
    ) -> None:
        size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
        self.image.paste(image.resize(size, Image.Resampling.HAMMING), (left, top))
        self.words += placed_words(words, scale, left, top)
