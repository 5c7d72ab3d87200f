"""Which lines of a loose crop are the label's table, and which are the page around it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from PIL import Image
from rapidfuzz import fuzz, process
from scipy import ndimage

from ml.recipes.table.aligning.read_back import letters_of
from ml.tables.grid.reader import CellReader
from ml.tables.pixels.strips import INK, cut_strips, erase_leaders, table_ink, text_lines
from ml.tables.table import Table
from ml.tables.tokens import UNREADABLE

Window = tuple[int, int, int, int]

_READ_AT_EACH_END = 8  # lines
_STRAY = 1.5  # what a word that the label lacks weighs against one that it has
_CUT_OFF = 0.8  # in text heights: a lower line at the image's edge is part of one of the page
_SHIFTS = (0, 1, -1, 2, -2, 3)  # lines by which an end is moved inwards
_MOST_TRIES = 8
_MARGIN = 0.6  # in text heights; a rule under the last row lies within it
_WIDEST_SIDE = 5  # in text heights
_CELL_GAP = 1.4  # in text heights: the least room between two cells, and more than between words
_SPECK = 0.3  # in text heights
_PROSE = 0.25  # of the table's width: a heading over several columns is mostly shorter


@dataclass(frozen=True)
class Line:
    top: float
    bottom: float
    phrases: list[tuple[float, float]]
    """Where each run of words starts and ends."""
    text: str = ""
    """Only the lines near the image's top and bottom are read."""

    def touches_the_edge(self, image_height: int) -> bool:
        return self.top <= 1 or self.bottom >= image_height - 1


@dataclass(frozen=True)
class Extent:
    window: Window
    beside: list[Line]
    """The nearest line that it leaves out, above and below, unless the image cuts that off."""

    def leaves_out_a_row(self, xs: np.ndarray, height: float) -> bool:
        """`xs` are the lines of the columns in its window."""
        left, top, _, _ = self.window
        just_above = [line for line in self.beside if 0 <= top - line.bottom < height]
        if any(_is_a_heading(line, xs + left) for line in just_above):
            return True
        return any(_is_a_row(line, xs + left, height) for line in self.beside)


def find_extents(
    reader: CellReader, grey: Image.Image, height: float, label: Table
) -> Iterator[Extent]:
    """The likeliest first."""
    lines = _find_lines(grey, height)
    if not lines:
        return
    lines = _with_ends_read(reader, grey, height, lines)
    first, last = _best_run(_weigh(grey, height, lines, label))
    shifts = sorted(product(_SHIFTS, repeat=2), key=lambda pair: sum(map(abs, pair)))
    runs = [(first + down, last - up) for down, up in shifts]
    runs = [(start, stop) for start, stop in runs if 0 <= start <= stop < len(lines)]
    # A label that was made for the whole image may hold what reads as nothing.
    for start, stop in dict.fromkeys([runs[0], (0, len(lines) - 1), *runs[:_MOST_TRIES]]):
        top, bottom = _ends(lines, start, stop, grey.height, height)
        near = [lines[n] for n in (start - 1, stop + 1) if 0 <= n < len(lines)]
        whole = [line for line in near if not line.touches_the_edge(grey.height)]
        for left, right in _sides(lines[start : stop + 1], grey.width, height):
            yield Extent((left, top, right, bottom), whole)


def _is_a_heading(line: Line, xs: np.ndarray) -> bool:
    """One over columns on the right. A title starts further left, and a note is in brackets."""
    starts_on_the_right = all(start > max(xs[1], (xs[0] + xs[-1]) / 2) for start, _ in line.phrases)
    return starts_on_the_right and line.text[:1].isalnum()


def _is_a_row(line: Line, xs: np.ndarray, height: float) -> bool:
    """Whether it has text in several columns. In two, it must not run far across them."""
    phrases = [(start, end) for start, end in line.phrases if end - start > _SPECK * height]
    starts, ends = np.reshape(phrases, (-1, 2)).T
    first_columns = np.searchsorted(xs[1:-1], starts + height)
    last_columns = np.searchsorted(xs[1:-1], ends - height)
    filled = len(set(first_columns))
    is_prose = (last_columns > first_columns) & (ends - starts > _PROSE * (xs[-1] - xs[0]))
    return filled > 2 or (filled == 2 and not is_prose.any())


def _find_lines(grey: Image.Image, height: float) -> list[Line]:
    ink, scale = table_ink(grey, height)
    erase_leaders(ink)
    padding = round(2 * height * scale)
    lines = []
    for top, bottom in text_lines(ink):
        inked = np.pad((ink[top:bottom] > INK).any(axis=0), padding)
        joined = ndimage.binary_closing(inked, np.ones(round(_CELL_GAP * height * scale)))
        edges = np.flatnonzero(np.diff(joined)) + 1 - padding
        phrases = [(start, end) for start, end in (edges.reshape(-1, 2) / scale).tolist()]
        lines.append(Line(top / scale, bottom / scale, phrases))
    return lines


def _is_inner(number: int, lines: Sequence[Line]) -> bool:
    return _READ_AT_EACH_END <= number < len(lines) - _READ_AT_EACH_END


def _with_ends_read(
    reader: CellReader, grey: Image.Image, height: float, lines: Sequence[Line]
) -> list[Line]:
    places = [
        (number, (start - 2, line.top - 2, end + 2, line.bottom + 2))
        for number, line in enumerate(lines)
        if not _is_inner(number, lines)
        for start, end in line.phrases
    ]
    strips = cut_strips(grey, height, [box for _, box in places], reader.is_deep)
    inked = [(n, strip.pixels) for (n, _), strip in zip(places, strips, strict=True) if strip]
    readings = reader.read([pixels for _, pixels in inked])
    texts: list[list[str]] = [[] for _ in lines]
    for (number, _), reading in zip(inked, readings, strict=True):
        texts[number].append(reading.text)
    return [replace(line, text=" ".join(own)) for line, own in zip(lines, texts, strict=True)]


def _weigh(grey: Image.Image, height: float, lines: Sequence[Line], label: Table) -> list[float]:
    """For each line, the letters that speak for its being in the table, less those against."""
    texts = [cell.text for cell in label.cells]
    known = {letters_of(word) for text in texts for word in (text, *text.split())} - {""}
    # Inner lines are not read. They get a weight that keeps them in the table.
    weights = [float(grey.width) if _is_inner(n, lines) else 0.0 for n in range(len(lines))]
    for number, line in enumerate(lines):
        if line.touches_the_edge(grey.height) and line.bottom - line.top < _CUT_OFF * height:
            weights[number] -= _STRAY
        words = [letters_of(word) for word in line.text.split() if UNREADABLE not in word]
        for word in filter(None, words):
            is_known = process.extractOne(word, known, scorer=fuzz.ratio, score_cutoff=75)
            weights[number] += len(word) * (1 if is_known else -_STRAY)
    return weights


def _best_run(weights: Sequence[float]) -> tuple[int, int]:
    """The first and last line of the run with the most weight, and of those the longest."""
    totals = np.cumsum([0, *weights])
    firsts = range(min(len(weights), _READ_AT_EACH_END + 1))
    lasts = range(max(0, len(weights) - _READ_AT_EACH_END - 1), len(weights))
    runs = [(first, last) for first in firsts for last in lasts if first <= last]
    return max(runs, key=lambda run: (totals[run[1] + 1] - totals[run[0]], run[1] - run[0]))


def _ends(
    lines: Sequence[Line], first: int, last: int, length: int, height: float
) -> tuple[int, int]:
    top, bottom = 0.0, float(length)
    if first > 0:
        above, own = lines[first - 1].bottom, lines[first].top
        top = max(own - _MARGIN * height, (above + own) / 2)
    if last < len(lines) - 1:
        own, below = lines[last].bottom, lines[last + 1].top
        bottom = min(own + _MARGIN * height, (own + below) / 2)
    return round(top), max(round(bottom), round(top) + 1)


def _sides(lines: Sequence[Line], width: int, height: float) -> list[tuple[int, int]]:
    """The whole width, and then without the text that runs off the image's left or right edge."""
    inked = np.zeros(width + 2, bool)
    for start, end in (phrase for line in lines for phrase in line.phrases):
        inked[1 + max(0, int(start)) : 1 + min(width, round(end))] = True
    bands = np.flatnonzero(np.diff(inked)).reshape(-1, 2).tolist()
    left, right = 0, width
    if len(bands) > 1 and bands[0][0] <= height / 2 and bands[0][1] < _WIDEST_SIDE * height:
        left = (bands[0][1] + bands[1][0]) // 2
    if (
        len(bands) > 1
        and width - bands[-1][1] <= height / 2
        and width - bands[-1][0] < _WIDEST_SIDE * height
    ):
        right = (bands[-2][1] + bands[-1][0]) // 2
    return list(dict.fromkeys([(0, width), (left, right)])) if left < right else [(0, width)]
