"""A table's grid lines: from its cells' boxes, as the structure model learns them, and back."""

from dataclasses import dataclass, replace

import numpy as np

from ml.tables.boxes import Box
from ml.tables.table import Table


class NoGrid(ValueError):
    """The label's boxes do not say where its rows and columns are."""


@dataclass(frozen=True)
class Axis:
    """Grid lines in pixels, with both outer edges, and the text-free room on either side."""

    lines: np.ndarray
    room: np.ndarray


def visible_grid(table: Table) -> Table:
    """The table without the grid lines that no cell has an edge on, which no image can show."""
    ys = {y: n for n, y in enumerate(sorted({table.rows, *(cell.row for cell in table.cells)}))}
    xs = {x: n for n, x in enumerate(sorted({table.columns, *(c.column for c in table.cells)}))}
    if len(ys) > table.rows and len(xs) > table.columns:
        return table
    cells = tuple(
        replace(
            cell,
            row=ys[cell.row],
            column=xs[cell.column],
            rowspan=ys[cell.row + cell.rowspan] - ys[cell.row],
            colspan=xs[cell.column + cell.colspan] - xs[cell.column],
        )
        for cell in table.cells
    )
    return Table(len(ys) - 1, len(xs) - 1, cells, sum(y < table.header_rows for y in ys))


def grid_axes(table: Table, width: int, height: int) -> tuple[Axis, Axis]:
    """Rows and columns. A line follows cell boxes, or else lies midway between neighbours' text."""
    return _axis(table, 1, table.rows, height), _axis(table, 0, table.columns, width)


def has_grid(table: Table, width: int, height: int) -> bool:
    """Whether the label's boxes say where its rows and columns are."""
    if not any(cell.box or cell.text_box for cell in table.cells):
        return False
    try:
        grid_axes(visible_grid(table), width, height)
    except NoGrid:
        return False
    return True


def cell_boxes(table: Table, ys: np.ndarray, xs: np.ndarray) -> list[Box]:
    y, x = ys.tolist(), xs.tolist()
    return [
        (x[cell.column], y[cell.row], x[cell.column + cell.colspan], y[cell.row + cell.rowspan])
        for cell in table.cells
    ]


def with_cell_boxes(table: Table, ys: np.ndarray, xs: np.ndarray) -> Table:
    """Each cell's `box` becomes its region between these lines."""
    boxes = cell_boxes(table, ys, xs)
    cells = (replace(cell, box=box) for cell, box in zip(table.cells, boxes, strict=True))
    return replace(table, cells=tuple(cells))


def cell_numbers(table: Table) -> np.ndarray:
    """(rows, columns): which cell each slot belongs to."""
    numbers = np.zeros((table.rows, table.columns), int)
    for number, cell in enumerate(table.cells):
        bottom, right = cell.row + cell.rowspan, cell.column + cell.colspan
        numbers[cell.row : bottom, cell.column : right] = number
    return numbers


def merges(cells: np.ndarray) -> np.ndarray:
    """(2, rows, columns): whether each slot is merged left, and whether it is merged up."""
    merged = np.zeros((2, *cells.shape), np.float32)
    merged[0, :, 1:] = cells[:, 1:] == cells[:, :-1]
    merged[1, 1:] = cells[1:] == cells[:-1]
    return merged


def _axis(table: Table, along: int, count: int, length: int) -> Axis:
    if count == 0:
        raise NoGrid("it has no cells")
    drawn, text_ends, text_starts = np.full((3, count + 1), np.nan)
    for cell in table.cells:
        start, span = (cell.row, cell.rowspan) if along else (cell.column, cell.colspan)
        if cell.box:
            drawn[start], drawn[start + span] = cell.box[along], cell.box[along + 2]
        if cell.text_box:
            text_starts[start] = np.fmin(text_starts[start], cell.text_box[along])
            text_ends[start + span] = np.fmax(text_ends[start + span], cell.text_box[along + 2])
    lines = np.where(np.isnan(drawn), (text_ends + text_starts) / 2, drawn)
    lines[0], lines[-1] = 0, length
    _place_empty_bands(lines, text_ends, text_starts)
    if (np.diff(lines) <= 0).any():
        raise NoGrid(f"its boxes put the {'rows' if along else 'columns'} out of order")
    room = np.nan_to_num(np.minimum(lines - text_ends, text_starts - lines)).clip(0)
    return Axis(lines, room)


def _place_empty_bands(lines: np.ndarray, text_ends: np.ndarray, text_starts: np.ndarray) -> None:
    """Rows or columns with no box of their own share the gap between their neighbours."""
    edges = np.flatnonzero(np.diff(np.isnan(lines), prepend=False, append=False))
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        if np.isnan(text_ends[start]) and np.isnan(text_starts[stop - 1]):
            raise NoGrid("it has too few boxes to place every row and column")
        low = np.fmax(lines[start - 1], text_ends[start])
        high = np.fmin(lines[stop], text_starts[stop - 1])
        bands = stop - start
        lines[start:stop] = low + (high - low) * (np.arange(bands) + 0.5) / bands
