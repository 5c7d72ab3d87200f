"""Gives each predicted box its cell by where it lies, so that one missed box shifts no other.

The boxes and the filled cells are first paired in order, skipping any that would break the table's
geometry. Those pairs say where the rows and columns are, and each box then goes to the cell there.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ml.tables.boxes import Box
from ml.tables.cells import Cell
from ml.tables.pixels.grid_lines import cell_boxes
from ml.tables.table import Table

_CLASH = 2.5  # against 1 for each cell or box that is skipped
_MOST_SKIPPED_BOXES = 3


def match_boxes(
    table: Table, filled: Sequence[bool], boxes: Sequence[Box], size: tuple[int, int]
) -> tuple[Table, int]:
    """The table with each cell's region and text box, and how many boxes are left over."""
    if not table.cells:
        return table, len(boxes)
    wanted = [cell for cell, has_text in zip(table.cells, filled, strict=True) if has_text]
    array = np.array(boxes, float).reshape(-1, 4)
    pairs = _pair_in_order(wanted, array, table.columns)
    # The median is not misled by a wrong pair; once those are gone, the lines can clear all text.
    regions = _regions(table, pairs, size, 0.5)
    regions = _regions(table, _assign(table, regions, array), size, 1.0)
    found = dict(_assign(table, regions, array))
    cells = (
        replace(cell, box=region, text_box=found.get(cell))
        for cell, region in zip(table.cells, regions, strict=True)
    )
    return replace(table, cells=tuple(cells)), len(boxes) - len(found)


def _pair_in_order(cells: list[Cell], boxes: np.ndarray, columns: int) -> list[tuple[Cell, Box]]:
    count = len(boxes)
    if not cells or not count:
        return []
    costs = np.add.outer(np.arange(len(cells)), np.arange(count)).astype(float)  # as the first pair
    earlier = np.full((len(cells), count, 2), -1)
    steps = range(1, min(_MOST_SKIPPED_BOXES + 2, count))
    moves = {step: _moves(boxes[:-step], boxes[step:]) for step in steps}
    for index, cell in enumerate(cells):
        for before in range(max(0, index - min(columns, 8) - 1), index):
            for step, move in moves.items():
                skipped = index - before + step - 2
                clashes = _clashes(cells[before], cell, move)
                total = costs[before, :-step] + skipped + _CLASH * clashes
                better = np.flatnonzero(total < costs[index, step:])
                costs[index, better + step] = total[better]
                earlier[index, better + step] = np.c_[np.full(len(better), before), better]
    left = np.add.outer(np.arange(len(cells))[::-1], np.arange(count)[::-1])
    index, box = map(int, np.unravel_index((costs + left).argmin(), costs.shape))
    pairs = []
    while index >= 0:
        pairs.append((cells[index], tuple(boxes[box].tolist())))
        index, box = earlier[index, box].tolist()
    return pairs


def _moves(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(boxes, 2), across and down: 1 if the second lies wholly after the first, -1 if before."""
    return (second[:, :2] >= first[:, 2:] - 1).astype(int) - (second[:, 2:] <= first[:, :2] + 1)


def _clashes(first: Cell, second: Cell, moves: np.ndarray) -> np.ndarray:
    clashes = np.zeros(len(moves))
    for axis in (0, 1):
        a, a_stop = _extents(first)[axis]
        b, b_stop = _extents(second)[axis]
        due = (b >= a_stop) - (b_stop <= a)
        if due or a_stop - a == b_stop - b == 1:  # within a span, text may lie anywhere
            clashes += moves[:, axis] != due
    return clashes


def _extents(cell: Cell) -> tuple[tuple[int, int], tuple[int, int]]:
    return (cell.column, cell.column + cell.colspan), (cell.row, cell.row + cell.rowspan)


def _regions(
    table: Table, pairs: list[tuple[Cell, Box]], size: tuple[int, int], quantile: float
) -> list[Box]:
    axes = []
    for axis, count in enumerate((table.columns, table.rows)):
        bands: list[list[tuple[float, float]]] = [[] for _ in range(count)]
        for cell, box in pairs:
            start, stop = _extents(cell)[axis]
            if stop - start == 1:
                bands[start].append((box[axis], box[axis + 2]))
        # The known text edges, on a scale that has line n at n.
        places, edges = [0.0], [0.0]
        for band, extents in enumerate(bands):
            if extents:
                lows, highs = np.array(extents).T
                places += [band + 0.01, band + 0.99]
                edges += [np.quantile(lows, 1 - quantile), np.quantile(highs, quantile)]
        lines = np.interp(range(count + 1), [*places, count], [*edges, size[axis]])
        axes.append(np.sort(lines).round(1))
    return cell_boxes(table, axes[1], axes[0])


def _assign(table: Table, regions: list[Box], boxes: np.ndarray) -> list[tuple[Cell, Box]]:
    """Each box to the region that holds most of it. Of two in one region, the more inside stays."""
    frames = np.array(regions)
    grown = boxes + np.array([-0.5, -0.5, 0.5, 0.5])
    starts = np.maximum(frames[:, :2], grown[:, None, :2])
    sides = np.minimum(frames[:, 2:], grown[:, None, 2:]) - starts
    shares = sides.clip(0).prod(axis=2) / (grown[:, 2:] - grown[:, :2]).prod(axis=1)[:, None]
    found: dict[Cell, Box] = {}
    for box in np.argsort(-shares.max(axis=1), kind="stable"):
        found.setdefault(table.cells[shares[box].argmax()], tuple(boxes[box].tolist()))
    return list(found.items())
