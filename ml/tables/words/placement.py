"""The cells that words belong to, and their order in each."""

from __future__ import annotations

import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from PIL import Image

from ml.errors import InputError
from ml.reading.parsing import BadRecord
from ml.tables.boxes import Box, enclose
from ml.tables.cells import Word
from ml.tables.pixels.images import text_height
from ml.tables.table import Table

_AT_ONCE = 64
_NEAR_LINES = 4
_MOST_MEETINGS = 200_000_000
"""Of a word with a cell. Only boxes that cover much of a huge table come near it."""


def as_listed(words: list[Word]) -> str:
    return " ".join(word.text for word in words)


def as_laid_out(words: list[Word]) -> str:
    """Line by line, whatever order they were listed in."""
    lines: list[list[Word]] = []  # from the top, each led by its tallest word
    for word in sorted(words, key=_height, reverse=True):
        place = bisect_right(lines, word.box[1], key=lambda line: line[0].box[1])
        near = lines[max(0, place - _NEAR_LINES) : place + _NEAR_LINES]
        if fitting := [line for line in near if _on_one_line(line[0], word)]:
            max(fitting, key=lambda line: _height(line[0])).append(word)
        else:
            lines.insert(place, [word])
    listed = {id(word): place for place, word in enumerate(words)}
    texts = []
    for line in lines:
        if any(unicodedata.bidirectional(c) in ("R", "AL") for word in line for c in word.text):
            # Only the listing knows the order of a line that runs both ways.
            texts.append(as_listed(sorted(line, key=lambda word: listed[id(word)])))
            continue
        line.sort(key=lambda word: word.box[0])
        texts.append(line[0].text + "".join(_joint(*p) + p[1].text for p in pairwise(line)))
    return " ".join(texts)


def fill_from_words(table: Table, words: Sequence[Word], image: Image.Image) -> Table:
    """For a predicted table, whose edges hug the ink more tightly than words' boxes do."""
    reach = text_height(image.convert("L")) / 2
    frame = (0, 0, *image.size)
    cells = tuple(replace(cell, text_box=None) for cell in table.cells)
    try:
        return place_words(replace(table, cells=cells), words, as_laid_out, reach, frame)
    except BadRecord as error:
        raise InputError(str(error)) from None


def place_words(
    table: Table,
    words: Sequence[Word],
    join: Callable[[list[Word]], str],
    reach: float = 0.0,
    frame: Box | None = None,
) -> Table:
    """A word goes to the cell that it overlaps most, if half of it is in the table at all.

    The table counts as `reach` pixels larger on each side, but no larger than `frame`. The other
    words become `unplaced`.
    """
    regions = np.array([cell.box for cell in table.cells], float).reshape(-1, 4)
    if len(regions):
        outer = regions == enclose(regions.tolist())
        regions += outer * np.array([-reach, -reach, reach, reach])
        regions = regions.clip(frame[:2] * 2, frame[2:] * 2) if frame else regions
    owned: dict[int, list[Word]] = defaultdict(list)
    unplaced = []
    for word, owner in zip(words, _owners(words, regions), strict=True):
        if owner < 0:
            unplaced.append(word)
        else:
            owned[owner].append(word)
    cells = list(table.cells)
    for index, own in owned.items():
        cells[index] = replace(cells[index], text=join(own), text_box=enclose(w.box for w in own))
    return replace(table, cells=tuple(cells), unplaced=tuple(unplaced))


def _owners(words: Sequence[Word], regions: np.ndarray) -> list[int]:
    """Each word's cell, or -1. Neighbours go together, and meet only the cells around them."""
    boxes = np.array([word.box for word in words], float).reshape(-1, 4)
    # A word without area still has a place.
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 0.01)
    is_wide = len(np.unique(regions[:, 0])) > len(np.unique(regions[:, 1]))
    axis = 0 if is_wide else 1
    order = boxes[:, axis].argsort()
    owners = np.full(len(boxes), -1)
    meetings = 0
    for start in range(0, len(order), _AT_ONCE):
        chosen = order[start : start + _AT_ONCE]
        group = boxes[chosen, None]  # (words, 1, 4)
        low, high = group[..., axis].min(), group[..., axis + 2].max()
        near = np.flatnonzero((regions[:, axis] < high) & (regions[:, axis + 2] > low))
        meetings += len(chosen) * len(near)
        if meetings > _MOST_MEETINGS:
            raise BadRecord("its words' boxes each cover too many cells to be words")
        if len(near):
            starts = np.maximum(regions[near, :2], group[..., :2])
            shared = (np.minimum(regions[near, 2:], group[..., 2:]) - starts).clip(0).prod(axis=2)
            areas = (group[:, 0, 2:] - group[:, 0, :2]).prod(axis=1)
            owners[chosen] = np.where(
                shared.sum(axis=1) > areas / 2, near[shared.argmax(axis=1)], -1
            )
    return list(owners.tolist())


def _height(word: Word) -> float:
    return word.box[3] - word.box[1]


def _on_one_line(tall: Word, word: Word) -> bool:
    shared = min(tall.box[3], word.box[3]) - max(tall.box[1], word.box[1])
    return shared >= 0.4 * _height(word)


def _joint(left: Word, right: Word) -> str:
    """Chinese and Japanese have no spaces, though OCR cuts them into words."""
    touching = right.box[0] - left.box[2] < 0.15 * _height(left)
    wide = all(unicodedata.east_asian_width(c) in "WF" for c in (left.text[-1], right.text[0]))
    return "" if touching and wide and "HANGUL" not in unicodedata.name(right.text[0], "") else " "
