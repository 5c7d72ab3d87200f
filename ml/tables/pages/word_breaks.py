"""Prepares words for a table's cells: none stays outside, and none lies across two columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from PIL import Image

from ml.tables.amounts import is_amount
from ml.tables.boxes import Box, middle, moved
from ml.tables.pages.words import Glyph, PageWord
from ml.tables.table import Table

_NEAR = 1.5  # word heights, from a cut to the line between two cells
_SPACE = 0.4  # word heights
_RULE = 20  # a change of grey
_DOTS = set(".·…_")
_LEADER = 4  # dots
_TYPED_RULE = re.compile(r"[-=+|\u2500-\u257f]{8,}")
_BARS = ("|", "│", "║")


def without_leaders(words: Sequence[PageWord]) -> list[PageWord]:
    """Less the rows of dots that are set with spaces between them. `..` for no value stays.

    A report in plain text also loses the rules that it types.
    """
    if any(_TYPED_RULE.fullmatch(word.text) for word in words):
        words = [w for w in words if w.text not in _BARS and not _TYPED_RULE.fullmatch(w.text)]
    kept: list[PageWord] = []
    dots: list[PageWord] = []
    for word in words:
        is_dot = len(word.text) == 1 and word.text in _DOTS
        if dots and not (is_dot and _follows(dots[-1], word)):
            if len(dots) < _LEADER:
                kept += dots
            dots = []
        if is_dot:
            dots.append(word)
        else:
            kept.append(word)
    if len(dots) < _LEADER:
        kept += dots
    return kept


def with_turned_lines_joined(words: Sequence[PageWord]) -> list[PageWord]:
    """A heading on its side becomes one word, since cells order their words as upright lines."""
    joined: list[PageWord] = []
    for word in words:
        last = joined[-1] if joined else None
        if last and word.quarters != 0 and last.quarters == word.quarters and _follows(last, word):
            space = Glyph(" ", word.glyphs[0].box)
            joined[-1] = replace(last, glyphs=(*last.glyphs, space, *word.glyphs))
        else:
            joined.append(word)
    return joined


def settle(words: Sequence[PageWord], table: Table, grey: Image.Image) -> list[PageWord]:
    cells = np.array([cell.box for cell in table.cells], float).reshape(-1, 4)
    if not len(cells):
        return list(words)
    pixels = np.asarray(grey)
    unplaced = set(table.unplaced)
    settled = []
    for word in words:
        if word.plain in unplaced:
            settled.append(_into_nearest(word, cells))
        elif word.quarters == 0:
            settled += _split(word, cells, pixels)
        else:
            settled.append(word)
    return settled


def _follows(last: PageWord, word: PageWord) -> bool:
    """Whether it starts within about a wide space of where the last one ends."""
    end, start = last.glyphs[-1].box, word.glyphs[0].box
    size = max(max(box[2] - box[0], box[3] - box[1]) for box in (end, start))
    return bool(np.hypot(*np.subtract(middle(end), middle(start))) < 2.2 * size)


def _into_nearest(word: PageWord, cells: np.ndarray) -> PageWord:
    half = np.subtract(word.box[2:], word.box[:2]) / 2
    centres = (cells[:, :2] + cells[:, 2:]) / 2
    lowest = np.minimum(cells[:, :2] + half, centres)
    highest = np.maximum(cells[:, 2:] - half, centres)
    shifts = np.clip(middle(word.box), lowest, highest) - middle(word.box)
    x, y = shifts[np.hypot(*shifts.T).argmin()].tolist()
    return word.moved(lambda box: moved(box, x, y))


def _split(word: PageWord, cells: np.ndarray, pixels: np.ndarray) -> list[PageWord]:
    _, y = middle(word.box)
    first, last = middle(word.glyphs[0].box)[0], middle(word.glyphs[-1].box)[0]
    in_row = (cells[:, 1] <= y) & (y < cells[:, 3])
    for line in cells[in_row & (first < cells[:, 0]) & (cells[:, 0] < last), 0].tolist():
        if cut := _cut_at(word, line, pixels):
            left, right = (replace(word, glyphs=g) for g in (word.glyphs[:cut], word.glyphs[cut:]))
            return [left, *_split(right, cells, pixels)]
    return [word]


def _cut_at(word: PageWord, line: float, pixels: np.ndarray) -> int | None:
    """How many glyphs belong left of the line. None if nothing shows that it is two words."""
    places = [(left.box[2] + right.box[0]) / 2 for left, right in pairwise(word.glyphs)]
    distances = {cut: abs(place - line) for cut, place in enumerate(places, 1)}
    cuts = sorted(distances, key=distances.__getitem__)
    near = [cut for cut in cuts if distances[cut] < _NEAR * word.height]
    runs = len({glyph.run for glyph in word.glyphs})
    for cut in near:
        left, right = word.glyphs[cut - 1], word.glyphs[cut]
        is_drawn_apart = left.run != right.run and 2 * runs <= len(word.glyphs)
        if is_drawn_apart or right.box[0] - left.box[2] > _SPACE * word.height:
            return cut
    if _is_ruled(line, word.box, pixels):
        return cuts[0]
    return next((cut for cut in near if _reads_as_two(word.glyphs, cut)), None)


def _reads_as_two(glyphs: Sequence[Glyph], cut: int) -> bool:
    left, right = ("".join(glyph.text for glyph in part) for part in (glyphs[:cut], glyphs[cut:]))
    if is_amount(left + right) or min(len(left), len(right)) < 2:
        return False
    if is_amount(right):
        return is_amount(left) or left[-1].isalpha()
    return (left[-1].islower() or is_amount(left)) and right[0].isupper()


def _is_ruled(line: float, word: Box, pixels: np.ndarray) -> bool:
    """Whether a stroke near the line is dark from above the word to below it."""
    reach = round((word[3] - word[1]) / 3)
    rows = slice(max(0, round(word[1]) - reach), round(word[3]) + reach)
    lightest = pixels[rows, max(0, round(line) - 4) : round(line) + 5].max(axis=0, initial=0)
    return bool(lightest.size) and int(np.ptp(lightest)) > _RULE
