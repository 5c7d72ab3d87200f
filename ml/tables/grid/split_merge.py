"""The structure model, and the way from its logits to a table. Any logits give a valid one."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from ml.tables.cells import Cell, InvalidTable
from ml.tables.grid.peaks import find_peaks
from ml.tables.limits import MAX_SLOTS
from ml.tables.networks import Arrays, Network
from ml.tables.pixels.grid_lines import visible_grid
from ml.tables.table import Table

LINE_STRIDE = 2
"""Pixels from one line logit to the next, on both axes."""
_FOR_MERGING = ("ink", "row_states", "column_states", "fine", "coarse")


_FAINTEST = 0.03  # the least heat of a line that is worth a review
_FIRST_WEIGHT = 0.3  # of the split's opinion of a line, beside the review's


def padded(ink: np.ndarray) -> np.ndarray:
    """With paper, to a round size, since torch compiles its CPU kernels for every new one."""
    height, width = ink.shape
    below = -height % (16 if height < 128 else 32)
    beside = -width % (32 if width < 256 else 64)
    return np.pad(ink, [(0, below), (0, beside)])


@dataclass(frozen=True)
class Splitter:
    splitting: Network
    merging: Network
    reviews: bool = True
    """Whether merging also gives a second opinion on each line."""

    def split(self, ink: np.ndarray) -> Arrays:
        """Logits of lines between `rows` and `columns`, and of `header` and `prose` in each row."""
        return {"ink": ink, **self.splitting(ink=ink)}

    def merge(self, split: Arrays, ys: np.ndarray, xs: np.ndarray) -> Arrays:
        """Logits: `merged` is (2, rows, columns), of merged left and merged up.

        A review adds `rows` and `columns`: that a band's first line is a true one and, in second
        place, that a row is in the header.
        """
        seen = {name: split[name] for name in _FOR_MERGING if name in split}
        logits = self.merging(ys=ys.astype(np.float32), xs=xs.astype(np.float32), **seen)
        return logits | {"merged": logits["merged"].T.reshape(2, len(ys) - 1, len(xs) - 1)}


@dataclass(frozen=True)
class Lines:
    """Along one axis, with both outer edges."""

    places: np.ndarray
    chances: np.ndarray
    """That each is a true line."""


@dataclass(frozen=True)
class Grid:
    table: Table
    """Without text."""
    ys: np.ndarray
    xs: np.ndarray
    confidences: list[float]
    """For each cell."""
    chances: tuple[np.ndarray, np.ndarray]
    """For each of the model's row lines and column lines."""
    prose: int
    """How many pixel rows have running text."""


def read_grid(model: Splitter, ink: np.ndarray, height: float, width: float) -> Grid:
    """`height` and `width` are those of the image within the padded `ink`."""
    split = model.split(ink)
    find = possible_lines if model.reviews else find_lines
    rows, columns = find(split["rows"], height), find(split["columns"], width)
    merge = _merge(model, split, rows, columns)
    sure_of_rows, sure_of_columns = np.ones(len(rows.places)), np.ones(len(columns.places))
    if model.reviews:
        proposed = len(rows.places) + len(columns.places)
        rows, sure_of_rows = _reviewed(rows, merge["rows"][:, 0])
        columns, sure_of_columns = _reviewed(columns, merge["columns"][:, 0])
        if len(rows.places) + len(columns.places) < proposed:
            merge = _merge(model, split, rows, columns)
    header = header_logits(split["header"], rows.places)
    if model.reviews:
        header = header + 2 * merge["rows"][:, 1]
    merged = merge["merged"]
    table = join_slots(merged, count_header_rows(header))
    sure_of_slots = expit(np.abs(merged)).min(axis=0)
    confidences = []
    down, across = rows.chances.tolist(), columns.chances.tolist()
    whole_rows, whole_columns = sure_of_rows.tolist(), sure_of_columns.tolist()
    for cell in table.cells:
        top, bottom = cell.row, cell.row + cell.rowspan
        left, right = cell.column, cell.column + cell.colspan
        edges = min(down[top], down[bottom]) * min(across[left], across[right])
        inside = min(whole_rows[top:bottom]) * min(whole_columns[left:right])
        confidences.append(edges * inside * float(sure_of_slots[top:bottom, left:right].min()))
    if model.reviews:  # no label has a line that every cell reaches across
        rows = _only(rows, {cell.row for cell in table.cells})
        columns = _only(columns, {cell.column for cell in table.cells})
        table = visible_grid(table)
    prose = int((split["prose"] > 0).sum()) * LINE_STRIDE if model.reviews else 0
    return Grid(
        table, rows.places, columns.places, confidences, (rows.chances, columns.chances), prose
    )


def _only(lines: Lines, numbers: set[int]) -> Lines:
    kept = [*sorted(numbers), -1]
    return Lines(lines.places[kept], lines.chances[kept])


def _merge(model: Splitter, split: Arrays, rows: Lines, columns: Lines) -> Arrays:
    if (len(rows.places) - 1) * (len(columns.places) - 1) > MAX_SLOTS:
        raise InvalidTable(f"the image seems to hold more than {MAX_SLOTS:,} cells")
    return model.merge(split, rows.places, columns.places)


def _reviewed(lines: Lines, logits: np.ndarray) -> tuple[Lines, np.ndarray]:
    """The lines that stand, and for each band the chance that no other line belongs in it."""
    first_opinion = logit(lines.chances[1:-1].clip(0.01, 0.99))
    chances = np.r_[1, expit(logits[1:] + _FIRST_WEIGHT * first_opinion), 1]
    stands = chances > 0.5
    is_whole = np.minimum.reduceat(np.where(stands, 1, 1 - chances), np.flatnonzero(stands))
    return Lines(lines.places[stands], chances[stands]), is_whole


def possible_lines(logits: np.ndarray, length: float) -> Lines:
    """The clear lines, and the faint peaks between them."""
    clear = find_lines(logits, length)
    heat = expit(logits[: int(length / LINE_STRIDE)])
    peaks, prominences = find_peaks(heat)
    is_faint = (heat[peaks] >= _FAINTEST) & (heat[peaks] <= 0.5)
    peaks = peaks[is_faint & (prominences > 0.6 * heat[peaks])]
    near = np.clip(peaks[:, None] + [-1, 0, 1], 0, len(heat) - 1)
    middles = ((near + 0.5) * heat[near]).sum(axis=1) / heat[near].sum(axis=1) * LINE_STRIDE
    places = np.r_[clear.places, middles]
    order = places.argsort(kind="stable")
    return Lines(places[order], np.r_[clear.chances, heat[peaks]][order])


def find_lines(logits: np.ndarray, length: float) -> Lines:
    """Both outer edges, and a line at the middle of each ridge between them."""
    heat = expit(logits[: int(length / LINE_STRIDE)])
    lines = [0.0]
    confidences = [1.0]
    is_high = heat > 0.3
    dips, depths = find_peaks(-heat)
    is_high[dips[depths >= 0.5]] = False  # a dip between two close lines
    ridges = ndimage.find_objects(ndimage.label(is_high)[0]) if len(heat) else []
    for (ridge,) in ridges:
        weights = heat[ridge]
        if weights.max() > 0.5:
            middle = np.average(np.arange(ridge.start, ridge.stop) + 0.5, weights=weights)
            lines.append(float(middle) * LINE_STRIDE)
            confidences.append(float(weights.max()))
    return Lines(np.array([*lines, length]), np.array([*confidences, 1.0]))


def header_logits(logits: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """At the middle of each row."""
    return logits[((ys[:-1] + ys[1:]) / 2 / LINE_STRIDE).astype(int).clip(0, len(logits) - 1)]


def count_header_rows(logits: np.ndarray) -> int:
    """The header is the run of top rows with the most evidence."""
    return int(np.argmax([0, *np.cumsum(logits)]))


def join_slots(merged: np.ndarray, header_rows: int) -> Table:
    """Grows each cell right and then down, while the votes along its whole edge favour it."""
    left, up = merged.tolist()
    _, rows, columns = merged.shape
    free = np.ones((rows, columns), bool)
    cells = []
    for row, column in np.ndindex(rows, columns):
        if not free[row, column]:
            continue
        right, bottom = column + 1, row + 1
        while right < columns and free[row, right] and left[row][right] > 0:
            right += 1
        # HTML cannot span from the header into the body.
        while bottom not in (rows, header_rows) and sum(up[bottom][column:right]) > 0:
            bottom += 1
        free[row:bottom, column:right] = False
        cells.append(Cell(row, column, bottom - row, right - column))
    return Table(rows, columns, tuple(cells), header_rows)
