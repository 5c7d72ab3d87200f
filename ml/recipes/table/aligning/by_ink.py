"""Finds the grid lines of a label that has no boxes.

The label says how many lines there are, and how much ink each cell should hold. Lines are chosen
among the gaps in the ink, where a model sees a separator, so that each cell gets its due. Rows
and columns take turns, each by dynamic programming. The same comparison of ink with text then
tells whether the result can be trusted. It reads no letters, so it works for any script.
"""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from PIL import Image
from scipy import ndimage

from ml.recipes.table.synthetic.fonts import face
from ml.tables.cells import Cell
from ml.tables.pixels.grid_lines import has_grid, with_cell_boxes
from ml.tables.pixels.strips import INK, erase_leaders, table_ink, with_text_boxes
from ml.tables.table import Table
from ml.tables.tokens import style_runs

_CANDIDATES = 24  # for each line
_MOST_DRIFT = 64  # in rows or columns: no line is sought further from where its ink puts it
_SPREAD = 0.2  # the usual error in the logarithm of a cell's ink
_HEAT_WEIGHT = 4.0
_CUT_WEIGHT = 1.0
_SMOOTHING = (0.6, 2.5)  # in pixels, down and across: a gap between words is no gap between columns
_STROKE = 70  # of 255: the least ink that a line is said to cut through
_LEADER = re.compile(r"(\. ?){4,}")
_ROW_MISFIT = 0.33
_MISFIT = 0.7  # a cell whose ink is off by a factor of about two


class Unaligned(ValueError):
    """The label and the image do not agree."""


@dataclass(frozen=True)
class _Side:
    """The table as seen along one axis. Arrays have that axis first."""

    sums: np.ndarray  # the integral image of the ink, in average characters
    strokes: np.ndarray  # what a line would cut through, summed along the other axis
    heat: np.ndarray
    cells: np.ndarray  # (cells, 4): start and stop along this axis, and along the other


@dataclass(frozen=True)
class InkFit:
    ys: np.ndarray
    xs: np.ndarray
    problem: str | None
    """Why the ink between these lines is not what the label's text needs."""


def fit_lines(
    grey: Image.Image, text_height: float, table: Table, heats: tuple[np.ndarray, np.ndarray]
) -> InkFit:
    """`heats` are a model's beliefs in a line, down and across. Every line must be visible."""
    ink, scale = table_ink(grey, text_height)
    erase_leaders(ink)
    due = np.array([_ink_of(cell) for cell in table.cells])
    mass = _covered(ink > INK)
    if not due.any() or not mass.any():
        raise Unaligned(f"its {'image' if due.any() else 'label'} has no text")
    if table.rows > ink.shape[0] or table.columns > ink.shape[1]:
        raise Unaligned("it has more rows or columns than the image has room for")
    sums = np.pad(mass, (1, 0)) * (due.sum() / mass.sum())
    for axis in (0, 1):
        sums.cumsum(axis, out=sums)
    places = np.array(
        [(c.row, c.row + c.rowspan, c.column, c.column + c.colspan) for c in table.cells]
    )
    sides = (
        _side(sums, ink > _STROKE, heats[0], places, _SMOOTHING[0]),
        _side(sums.T, ink.T > _STROKE, heats[1], places[:, [2, 3, 0, 1]], _SMOOTHING[1]),
    )
    _, ys, xs = min((_search(sides, due, first) for first in (0, 1)), key=lambda found: found[0])
    return InkFit(ys / scale, xs / scale, _misfit(table, due, _errors(sides[0], ys, xs, due)))


def with_boxes(
    grey: Image.Image, text_height: float, table: Table, ys: np.ndarray, xs: np.ndarray
) -> Table:
    """The label with the boxes of its text, as it lies between these lines."""
    table = with_text_boxes(with_cell_boxes(table, ys, xs), grey, text_height)
    # A line is best left midway between the texts, if they place every line.
    by_text = replace(table, cells=tuple(replace(cell, box=None) for cell in table.cells))
    if has_grid(by_text, *grey.size):
        return by_text
    if not has_grid(table, *grey.size):
        raise Unaligned("it has an empty row or column that the image shows no room for")
    return table


def _covered(marked: np.ndarray) -> np.ndarray:
    """Ink is measured with every stroke thickened, so that bold text counts little more."""
    return ndimage.maximum_filter(marked, (3, 4))


def _side(
    sums: np.ndarray, marked: np.ndarray, heat: np.ndarray, cells: np.ndarray, smoothing: float
) -> _Side:
    strokes = np.zeros((len(marked), marked.shape[1] + 1), np.float32)
    ndimage.gaussian_filter1d(marked, smoothing, axis=0, output=strokes[:, 1:], truncate=2)
    strokes.cumsum(1, out=strokes)
    places = (np.arange(len(marked)) + 0.5) / len(marked) * len(heat)
    stretched = np.interp(places, np.arange(len(heat)) + 0.5, heat)
    return _Side(sums, strokes, stretched, cells)


def _search(
    sides: tuple[_Side, _Side], due: np.ndarray, first: int
) -> tuple[float, np.ndarray, np.ndarray]:
    side = sides[first]
    costs = [0.0, 0.0]
    # At first the other axis is one band.
    shares = _shares(side.cells, due)
    bands = np.array([(n, n + 1, 0, 1) for n in range(len(shares))])
    whole = np.array([0, side.sums.shape[1] - 1])
    lines = [whole, whole]
    lines[first], _ = _best_lines(replace(side, cells=bands), whole, shares, forgiving=True)
    for turn in range(1, 5):
        axis = (first + turn) % 2
        earlier = lines[axis]
        lines[axis], costs[axis] = _best_lines(sides[axis], lines[1 - axis], due)
        if turn > 1 and np.array_equal(earlier, lines[axis]):
            break
    return sum(costs), lines[0], lines[1]


def _shares(cells: np.ndarray, due: np.ndarray) -> np.ndarray:
    """The ink of each row or column, where a spanning cell shares out its own evenly."""
    shares = np.zeros(cells[:, 1].max())
    for (start, stop, _, _), amount in zip(cells.tolist(), due.tolist(), strict=True):
        shares[start:stop] += amount / (stop - start)
    return shares


def _best_lines(
    side: _Side, other: np.ndarray, due: np.ndarray, forgiving: bool = False
) -> tuple[np.ndarray, float]:
    """`forgiving` is for when spanning cells may lie across any line."""
    starts, stops = side.cells[:, 0], side.cells[:, 1]
    lows, highs = other[side.cells[:, 2]], other[side.cells[:, 3]]
    count = stops.max()
    length = len(side.heat)
    passed = side.sums[:-1, -1]
    places, totals = np.array([0]), np.zeros(1)
    shares = _shares(side.cells, due).cumsum()
    by_stop = np.argsort(stops, kind="stable")
    endings = np.split(by_stop, stops[by_stop].searchsorted(np.arange(2, count + 1)))
    reach = _MOST_DRIFT / count * passed[-1]
    trail = []
    for line, ending in enumerate(endings, 1):
        if line == count:
            ahead, costs = np.array([length]), np.zeros(1)
        else:
            before = shares[line - 1]
            first, last = passed.searchsorted([before - reach, before + reach])
            near = slice(max(0, first - 1), last + 1)
            cut = (side.strokes[near, highs[ending]] - side.strokes[near, lows[ending]]).sum(axis=1)
            drift = np.abs(passed[near] - before) / passed[-1] * count
            ahead, costs = _gaps(cut / (8 if forgiving else 1), side.heat[near], drift)
            ahead += near.start
        own = ending[starts[ending] == line - 1]
        above, below = (
            side.sums[p[:, None], highs[own]] - side.sums[p[:, None], lows[own]]
            for p in (places, ahead)
        )
        errors = _log_ratio((below[None] - above[:, None]).clip(0), due[own])
        steps = totals[:, None] + 2 * np.log1p((errors / _SPREAD) ** 2 / 2).sum(axis=2) + costs
        steps[places[:, None] > ahead] = np.inf
        trail.append((places, steps.argmin(axis=0)))
        places, totals = ahead, steps.min(axis=0)
    lines = [length]
    choice = 0
    for earlier, choices in reversed(trail):
        choice = choices[choice]
        lines.append(earlier[choice])
    return np.sort(lines), float(totals[0])


def _gaps(cut: np.ndarray, heat: np.ndarray, drift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest places for one line, and what each costs."""
    level = np.round((cut - 0.3).clip(0), 1)
    starts = np.flatnonzero(np.diff(level, prepend=-1))
    stops = np.r_[starts[1:], len(level)]
    floors = level[starts]
    lowest = (floors < np.r_[np.inf, floors[:-1]]) & (floors < np.r_[floors[1:], np.inf])
    beliefs = np.maximum.reduceat(ndimage.maximum_filter1d(heat, 5), starts)[lowest]
    starts, stops = starts[lowest], stops[lowest]
    costs = (
        _CUT_WEIGHT * 2 * np.log1p(floors[lowest])
        + _HEAT_WEIGHT * (1 - beliefs)
        - np.log(np.minimum(stops - starts, 20))
    )
    middles = (starts + stops) // 2
    kept = np.argsort(costs + drift[middles], kind="stable")[:_CANDIDATES]
    return middles[kept], costs[kept]


def _errors(side: _Side, ys: np.ndarray, xs: np.ndarray, due: np.ndarray) -> np.ndarray:
    y0, y1 = ys[side.cells[:, :2]].T
    x0, x1 = xs[side.cells[:, 2:]].T
    sums = side.sums
    return _log_ratio((sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]).clip(0), due)


def _log_ratio(found: np.ndarray, due: np.ndarray) -> np.ndarray:
    """One character is added to both, or a speck in an empty cell would be infinitely wrong."""
    return np.log((found + 1) / (due + 1))


def _misfit(table: Table, due: np.ndarray, errors: np.ndarray) -> str | None:
    """Bold or coloured text moves a few cells. A wrong line moves both cells beside it, far."""
    counted = (due > 0) | (errors > 0.3)
    errors = errors - np.median(errors[counted]) * (due > 0)
    rows = np.array([cell.row for cell in table.cells])[counted]
    # A row that the label lacks is spread over every cell of its neighbour.
    by_row = np.bincount(rows, errors[counted]) / (np.bincount(rows) + 0.5)
    misfits = (np.abs(errors) > _MISFIT).sum() > 0.04 * counted.sum() + 0.5
    if misfits or np.abs(by_row).max() > _ROW_MISFIT or np.abs(errors[counted]).mean() > 0.2:
        worst = int(np.abs(errors).argmax())
        cell = table.cells[worst]
        amount = "more" if errors[worst] > 0 else "less"
        return (
            f"its text does not fit the image: row {cell.row + 1}, column {cell.column + 1} "
            f"('{cell.text:.30}') has far {amount} ink than its text needs"
        )
    return None


def _ink_of(cell: Cell) -> float:
    """In average characters."""
    weights = {"b": 1.1, "i": 1.0, "sup": 0.6, "sub": 0.6}
    return sum(
        sum(map(_ink_of_character, _LEADER.sub("", text)))
        * float(np.prod([weights[style] for style in styles]))
        for text, styles in style_runs(cell.text, cell.marks)
    )


@cache
def _ink_of_character(character: str) -> float:
    if character.isspace() or unicodedata.category(character) in ("Cc", "Cf", "Mn"):
        return 0.0
    if unicodedata.east_asian_width(character) in "WF":
        return 2.2
    return _area(character) / _area("a")


def _area(character: str) -> float:
    """The ink that the character adds between two n's, at the size of `table_ink`.

    It is the sum over a font without serifs (Roboto) and one with them (STIX).
    """
    areas = []
    for text in (f"n{character}n", "nn"):
        sheet = np.zeros((80, 120), np.uint8)
        for family, baseline in ((4, 25), (3, 65)):
            face(family, 15, False).write(sheet, text, 35, baseline)
        areas.append(int(_covered(sheet > INK).sum()))
    return max(0, areas[0] - areas[1])
