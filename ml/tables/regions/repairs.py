"""Fits the detector's boxes to whole phrases and rules, and unites those of one table."""

from dataclasses import dataclass
from itertools import permutations, takewhile

import numpy as np

from ml.tables.boxes import Box, area, common, enclose
from ml.tables.regions.layout import Layout

_COLUMN_GAP = 2.0  # heights of the text
_FULL = 0.85  # of the table's width
_WIDE = 0.6
_MOST_TRIMMED = 6  # lines

_SAME_TABLE = 0.2  # the share of the smaller box that two have in common
_SAME_EDGE = 0.02  # of a table's width
# Both in pixels of an overview.
_ONE_ROW = 56
_ONE_LINE = 6


@dataclass(frozen=True)
class _Line:
    box: Box
    has_columns: bool

    @property
    def middle(self) -> float:
        return (self.box[1] + self.box[3]) / 2


def snap(box: Box, layout: Layout) -> Box | None:
    """None if there is no text in it."""
    phrases = _mostly_in(layout.phrases, box)
    if not len(phrases):
        return None
    height = float(np.median(phrases[:, 3] - phrases[:, 1]))
    uprights = _uprights(layout, box, height)
    box = _as_far_as_ruled(box, uprights, layout, height)
    lines = _lines(_mostly_in(layout.phrases, box), height)
    text = enclose(line.box for line in lines)
    rules = _rules(layout, enclose([box, text]), height)
    body = [line.box for line in lines if line.has_columns] or [text]
    left, _, right, _ = enclose(body)
    lengths = np.minimum(rules[:, 2], right) - np.maximum(rules[:, 0], left)
    is_full = lengths > _FULL * (right - left)
    borders = (rules[is_full, 1] + rules[is_full, 3]) / 2
    lines = lines[_count_outside(lines, borders, uprights, left, right) :]
    lines = lines[: len(lines) - _count_outside(lines[::-1], borders, uprights, left, right)]
    text = enclose(line.box for line in lines)
    is_near = (rules[:, 3] > text[1] - 1.5 * height) & (rules[:, 1] < text[3] + 1.5 * height)
    is_beside = (uprights[:, 1] < text[3]) & (uprights[:, 3] > text[1])
    x0, y0, x1, y1 = enclose([text, *rules[is_near].tolist()])
    for upright in uprights[is_beside].tolist():  # empty ruled rows belong to it too
        top, bottom = max(upright[1], box[1] - height), min(upright[3], box[3] + height)
        x0, y0, x1, y1 = enclose([(x0, y0, x1, y1), (upright[0], top, upright[2], bottom)])
    return x0, y0, x1, y1


def _shares_in(boxes: np.ndarray, box: Box) -> np.ndarray:
    """Of each one's width, and of its height."""
    shared = np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])
    return shared / np.maximum(boxes[:, 2:] - boxes[:, :2], 1)


def _mostly_in(phrases: np.ndarray, box: Box) -> np.ndarray:
    return phrases[(_shares_in(phrases, box) > (0.35, 0.45)).all(axis=1)]


def _rules(layout: Layout, box: Box, height: float) -> np.ndarray:
    near = box[0] - height, box[1] - 1.5 * height, box[2] + height, box[3] + 1.5 * height
    return layout.across[(_shares_in(layout.across, near) > (0.7, 0.5)).all(axis=1)]


def _uprights(layout: Layout, box: Box, height: float) -> np.ndarray:
    near = box[0] - 1.5 * height, box[1], box[2] + 1.5 * height, box[3]
    return layout.down[(_shares_in(layout.down, near) > (0.5, 0.5)).all(axis=1)]


def _as_far_as_ruled(box: Box, uprights: np.ndarray, layout: Layout, height: float) -> Box:
    """A rule between two columns is as long as its table, and one between two rows as wide."""
    is_inner = (uprights[:, 0] > box[0] + 2 * height) & (uprights[:, 2] < box[2] - 2 * height)
    rules = layout.across[(_shares_in(layout.across, box) > (0.6, 0.9)).all(axis=1)]
    rules = rules[(rules[:, 1] > box[1] + height) & (rules[:, 3] < box[3] - height)]
    return enclose([box, *uprights[is_inner].tolist(), *rules.tolist()])


def _lines(phrases: np.ndarray, height: float) -> list[_Line]:
    middles = (phrases[:, 1] + phrases[:, 3]) / 2
    order = middles.argsort()
    breaks = np.flatnonzero(np.diff(middles[order]) > 0.6 * height) + 1
    lines = []
    for own in np.split(phrases[order], breaks):
        own = own[own[:, 0].argsort()]
        gaps = own[1:, 0] - np.maximum.accumulate(own[:-1, 2])
        lines.append(_Line(enclose(own.tolist()), bool((gaps > _COLUMN_GAP * height).any())))
    return lines


def _count_outside(
    lines: list[_Line], borders: np.ndarray, uprights: np.ndarray, left: float, right: float
) -> int:
    """How many of the first lines are a caption or a note: beyond a border, or wide."""

    def is_loose(line: _Line) -> bool:
        is_framed = ((uprights[:, 1] < line.middle) & (line.middle < uprights[:, 3])).any()
        return not line.has_columns and not is_framed

    loose = list(takewhile(is_loose, lines))
    if not loose or len(loose) == len(lines) or len(loose) > _MOST_TRIMMED:
        return 0
    for count in range(1, len(loose) + 1):
        low, high = sorted((lines[count - 1].middle, lines[count].middle))
        if ((low < borders) & (borders < high)).any():
            return count
    width = right - left
    is_wide = [
        line.box[2] - line.box[0] > _WIDE * width and line.box[0] < left + 0.1 * width
        for line in loose
    ]
    return max((count for count, wide in enumerate(is_wide, 1) if wide), default=0)


def united(boxes: list[Box], layout: Layout) -> list[Box]:
    for one, other in permutations(boxes, 2):
        if _overlap(one, other) or _goes_on(one, other) or _names_its_rows(one, other, layout):
            rest = [box for box in boxes if box not in (one, other)]
            return united([*rest, enclose([one, other])], layout)
    return [_clear_of(box, boxes) for box in boxes]


def _clear_of(box: Box, others: list[Box]) -> Box:
    """A row that two tables' boxes share is the narrower one's: the other only reached for it."""
    left, top, right, bottom = box
    for other in others:
        if other[2] - other[0] < right - left and area(common(box, other)) > 0:
            if other[1] < top < other[3] < top + _ONE_ROW:
                top = other[3]
            elif bottom - _ONE_ROW < other[1] < bottom < other[3]:
                bottom = other[1]
    return left, top, right, bottom


def _overlap(one: Box, other: Box) -> bool:
    return area(common(one, other)) > _SAME_TABLE * min(area(one), area(other))


def _goes_on(table: Box, below: Box) -> bool:
    """Two boxes of one width that share a row, or a row of totals in a frame of its own."""
    slack = _SAME_EDGE * (table[2] - table[0])
    if below[1] <= table[1] or abs(table[2] - below[2]) > slack:
        return False
    gap, indent = below[1] - table[3], below[0] - table[0]
    if below[3] - below[1] < _ONE_ROW:
        return gap < _ONE_ROW / 2 and -slack < indent
    return gap < -2 * _ONE_LINE and abs(indent) < slack


def _names_its_rows(table: Box, beside: Box, layout: Layout) -> bool:
    """A single column just left of it, as where the names stand outside the frame."""
    width = beside[2] - beside[0]
    is_level = table[1] - _ONE_ROW < beside[1] and beside[3] < table[3] + _ONE_ROW
    if not (is_level and -_ONE_ROW < table[0] - beside[2] < width < (table[2] - table[0]) / 2):
        return False
    middles = (layout.phrases[:, :2] + layout.phrases[:, 2:]) / 2
    levels = np.sort(middles[((beside[:2] < middles) & (middles < beside[2:])).all(axis=1), 1])
    return len(levels) > 2 and bool((np.diff(levels) > _ONE_LINE).mean() > 0.8)
