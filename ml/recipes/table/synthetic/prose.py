"""Running text, which the structure model learns to tell from a table."""

from random import Random

import numpy as np

from ml.recipes.table.synthetic import text
from ml.recipes.table.synthetic.fonts import FAMILIES, face

SIZE = 14
"""Of the font, in pixels."""


class Typesetter:
    """Every block of one typesetter has the same font, leading and alignment."""

    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self._face = face(rng.randrange(len(FAMILIES)), SIZE, False)
        self._leading = round(SIZE * rng.choice([rng.uniform(1.05, 1.35), rng.uniform(1.1, 2)]))
        self._is_justified = rng.random() < 0.6
        self._indent = rng.choice([0, 0, SIZE, 2 * SIZE])
        self._between = rng.choice([0, 1]) * self._leading // rng.choice([1, 2])

    def block(self, width: int, height: int) -> np.ndarray:
        """(height, width) uint8 paragraphs, with ink high."""
        coverage = np.zeros((height + 2 * SIZE, width + 14 * SIZE), np.uint8)
        baseline = SIZE + 1
        lines_left = self._rng.randint(2, 12)
        indent = self._indent
        while baseline < height - SIZE // 4:
            is_last = lines_left == 0
            room = width * self._rng.uniform(0.15, 0.9) if is_last else width
            self._write_line(coverage, SIZE + indent, int(room) - indent, baseline, is_last)
            baseline += self._leading
            if is_last:
                baseline += self._between
                lines_left = self._rng.randint(2, 12)
                indent = self._indent
            else:
                lines_left -= 1
                indent = 0
        return coverage[:height, SIZE : SIZE + width]

    def _write_line(
        self, coverage: np.ndarray, left: int, room: int, baseline: int, is_last: bool
    ) -> None:
        space = self._face.width(" ")
        words = [self._word()]
        used = self._face.width(words[0])
        while used + space * len(words) + self._face.width(word := self._word()) <= room:
            words.append(word)
            used += self._face.width(word)
        is_spread = self._is_justified and not is_last and len(words) > 3
        gap = (room - used) / (len(words) - 1) if is_spread else space
        x = float(left)
        for word in words:
            self._face.write(coverage, word, round(x), baseline)
            x += self._face.width(word) + gap

    def _word(self) -> str:
        rng = self._rng
        if rng.random() < 0.4:
            return rng.choice(text.SMALL_WORDS)
        word = str(rng.randrange(2030)) if rng.random() < 0.04 else rng.choice(text.WORDS)
        word = word.title() if rng.random() < 0.1 else word
        return word + rng.choices(["", ",", "."], [10, 1, 1])[0]
