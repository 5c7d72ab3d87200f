"""From the split-and-merge model's logits to a table. Any logits give a valid one."""

import numpy as np
import torch
from scipy import ndimage
from scipy.signal import find_peaks
from scipy.special import expit

from ml.recipes.table.core.limits import MAX_SLOTS
from ml.recipes.table.core.table import Cell, InvalidTable, Table
from ml.recipes.table.grid.split_merge import LINE_STRIDE, SplitMerge


@torch.no_grad()
def read_grid(
    model: SplitMerge, ink: torch.Tensor, height: float, width: float
) -> tuple[Table, np.ndarray, np.ndarray, list[float]]:
    """The table without text, its row and column lines, and each cell's confidence.

    `height` and `width` are those of the image within the padded `ink`.
    """
    split = model.split(ink)
    ys, sure_of_ys = find_lines(_array(split.row_lines), height)
    xs, sure_of_xs = find_lines(_array(split.column_lines), width)
    if (len(ys) - 1) * (len(xs) - 1) > MAX_SLOTS:
        raise InvalidTable(f"the image seems to hold more than {MAX_SLOTS:,} cells")
    lines = (torch.tensor(v, dtype=torch.float32, device=ink.device) for v in (ys, xs))
    merged = _array(model.merge(ink, split, *lines))
    table = join_slots(merged, count_header_rows(_array(split.header), ys))
    sure_of_slots = expit(np.abs(merged)).min(axis=0)
    confidences = []
    for cell in table.cells:
        bottom, right = cell.row + cell.rowspan, cell.column + cell.colspan
        edges = sure_of_ys[[cell.row, bottom]].min() * sure_of_xs[[cell.column, right]].min()
        slots = sure_of_slots[cell.row : bottom, cell.column : right].min()
        confidences.append(float(edges * slots))
    return table, ys, xs, confidences


def find_lines(logits: np.ndarray, length: float) -> tuple[np.ndarray, np.ndarray]:
    """Both outer edges, a line at the middle of each ridge between them, and their confidences."""
    heat = expit(logits[: int(length / LINE_STRIDE)])
    lines = [0.0]
    confidences = [1.0]
    is_high = heat > 0.3
    is_high[find_peaks(-heat, prominence=0.5)[0]] = False  # a dip between two close lines
    ridges = ndimage.find_objects(ndimage.label(is_high)[0]) if len(heat) else []
    for (ridge,) in ridges:
        weights = heat[ridge]
        if weights.max() > 0.5:
            middle = np.average(np.arange(ridge.start, ridge.stop) + 0.5, weights=weights)
            lines.append(float(middle) * LINE_STRIDE)
            confidences.append(float(weights.max()))
    return np.array([*lines, length]), np.array([*confidences, 1.0])


def count_header_rows(logits: np.ndarray, ys: np.ndarray) -> int:
    """The header is the run of top rows with the most evidence."""
    middles = ((ys[:-1] + ys[1:]) / 2 / LINE_STRIDE).astype(int).clip(0, len(logits) - 1)
    return int(np.argmax([0, *np.cumsum(logits[middles])]))


def join_slots(merged: np.ndarray, header_rows: int) -> Table:
    """Grows each cell right and then down, while the votes along its whole edge favour it."""
    left, up = merged
    rows, columns = left.shape
    free = np.ones((rows, columns), bool)
    cells = []
    for row, column in np.ndindex(rows, columns):
        if not free[row, column]:
            continue
        right, bottom = column + 1, row + 1
        while right < columns and free[row, right] and left[row, right] > 0:
            right += 1
        # HTML cannot span from the header into the body.
        while bottom not in (rows, header_rows) and up[bottom, column:right].mean() > 0:
            bottom += 1
        free[row:bottom, column:right] = False
        cells.append(Cell(row, column, bottom - row, right - column))
    return Table(rows, columns, tuple(cells), header_rows)


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.float().cpu().numpy()
