"""Unites the boxes that the detector gives for parts of one table."""

from itertools import permutations

import numpy as np

from ml.recipes.table.core.boxes import area, common
from ml.recipes.table.core.table import Box, enclose
from ml.recipes.table.documents.layout import Layout

_SAME_TABLE = 0.2  # the share of the smaller box that two have in common
_SAME_EDGE = 0.02  # of a table's width
# Both in pixels of an overview.
_ONE_ROW = 56
_ONE_LINE = 6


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
