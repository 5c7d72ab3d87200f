"""Labelled tables as the split-and-merge model trains on them."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from scipy.signal import find_peaks

from ml.engine import Context, InputError
from ml.recipes.table.data.shards import Sample, Samples, ShardRow, read_shard_index
from ml.recipes.table.grid.page_examples import page_around
from ml.recipes.table.grid.split_merge import as_input
from ml.tables.grid.split_merge import LINE_STRIDE
from ml.tables.pixels.grid_lines import Axis, cell_numbers, grid_axes, visible_grid
from ml.tables.pixels.images import (
    TEXT_HEIGHT,
    as_ink,
    on_light_paper,
    resize,
    without_margin,
)
from ml.tables.table import Table

_RIDGE_WIDTH = 1.3  # a deviation, in pixels
_KEPT_HEIGHT = (90, 260)  # pixels

# Shares of the examples.
_KEPT_WHOLE = 0.15
_PAGES = 0.04
_WITH_GAPS = 0.4

Example = dict[str, Any]


class GridLabel:
    """It stays on the CPU, since its targets depend on the lines that the model proposes.

    So it is no dataclass, which Lightning would take apart to move it.
    """

    def __init__(
        self,
        axes: tuple[Axis, Axis],
        cells: np.ndarray,
        header_rows: int,
        gaps: tuple[Sequence[float] | np.ndarray, Sequence[float] | np.ndarray],
    ) -> None:
        self.axes, self.cells, self.header_rows, self.gaps = axes, cells, header_rows, gaps
        self.lines = [_shaken(axis) for axis in axes]

    def __repr__(self) -> str:
        return f"GridLabel({vars(self)})"


def _shaken(axis: Axis) -> np.ndarray:
    """Merging has to work on predicted lines, which are never exactly the label's."""
    shifts = np.random.uniform(-1, 1, len(axis.lines)) * (0.6 + 0.3 * axis.room)
    return np.sort(axis.lines + np.r_[0, shifts[1:-1], 0])


def boxed_samples(
    context: Context, split: str, with_synthetic: bool = True, most_tagged: int | None = None
) -> Samples:
    """The tables that came with boxes, and those that `align` has given some."""
    tagged = count(1)

    def counts(placed: ShardRow) -> bool:
        if placed.is_tagged and most_tagged is not None and next(tagged) > most_tagged:
            return False
        return placed.usable_grid and (with_synthetic or not placed.is_synthetic)

    given, aligned = (
        Samples(folder, filter(counts, read_shard_index(folder, split)))
        for folder in (context.inputs["dataset"], context.inputs["align"])
    )
    if split == "train" and with_synthetic and not len(given) + len(aligned):
        raise InputError(
            "no training table has boxes or could be aligned to its image; "
            f"{context.inputs['align'] / 'unaligned.json'} says why"
        )
    return given + aligned


class PlainExamples:
    """For validation, which compares whole tables and so needs no boxes."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> Example:
        sample = self._samples[index]
        scale = TEXT_HEIGHT / sample.text_height
        grey = on_light_paper(sample.picture().convert("L"))
        ink = as_ink(without_margin(grey)[0], scale, scale)
        return {"ink": as_input(ink), "size": ink.shape, "table": sample.table}


class GridExamples(PlainExamples):
    """For training: each time at another scale, sharpness, margin, contrast and length."""

    def __init__(self, samples: Samples, with_prose: bool = False) -> None:
        super().__init__(samples)
        self._with_prose = with_prose

    def sizes(self) -> np.ndarray:
        """Values that are near each other for images of a like width and height."""
        samples = (self._samples[index] for index in range(len(self)))
        sides = np.array([np.subtract(s.region[2:], s.region[:2]) / s.text_height for s in samples])
        widths, heights = np.log2(sides).T
        return 100 * np.round(2 * widths) + heights

    def __getitem__(self, index: int) -> Example:
        sample = self._samples[index]
        table = visible_grid(sample.label())
        ink, rows, columns = _at_another_scale(sample, table)
        cells = cell_numbers(table)
        ink, rows, cells = _with_fewer_rows(ink, rows, cells, table.header_rows)
        if self._with_prose and np.random.random() < _PAGES:
            page, is_prose = page_around(ink)
            padded = as_input(page)
            prose = np.pad(is_prose, (0, len(padded) - len(page)))[::LINE_STRIDE]
            return {"ink": padded, "prose": torch.from_numpy(prose.astype(np.float32))}
        padded = as_input(ink)
        header_end = rows.lines[table.header_rows] if table.header_rows < len(cells) else np.inf
        arrays = {
            "row_lines": _ridges(rows, padded.shape[0]),
            "column_lines": _ridges(columns, padded.shape[1]),
            "header": _positions(padded.shape[0]) < header_end,
            "prose": np.zeros(len(padded) // LINE_STRIDE),
        }
        tensors = {name: torch.from_numpy(a.astype(np.float32)) for name, a in arrays.items()}
        gaps = (_gaps(ink), _gaps(ink.T)) if np.random.random() < _WITH_GAPS else ((), ())
        grid = GridLabel((rows, columns), cells, table.header_rows, gaps)
        return {"ink": padded, "size": ink.shape, "grid": grid, **tensors}


def _at_another_scale(sample: Sample, table: Table) -> tuple[np.ndarray, Axis, Axis]:
    whole = on_light_paper(sample.training_picture().convert("L"))
    grey, (left, top) = without_margin(whole)
    scale_y = TEXT_HEIGHT / sample.text_height * np.exp(np.random.uniform(-0.2, 0.2))
    scale_x = scale_y * np.exp(np.random.uniform(-0.12, 0.12))
    ink = as_ink(sometimes_coarse(grey, sample.text_height), scale_x, scale_y)
    scales = ink.shape[0] / grey.height, ink.shape[1] / grey.width
    margins = np.random.randint(0, np.random.choice([1, 1, 3, 8]), (2, 2))
    ink = np.pad(ink * np.float32(np.random.uniform(0.7, 1.25)), margins).clip(0, 1)
    shifts = margins[:, 0] - np.multiply((top, left), scales)
    axes = []
    for along, axis in enumerate(grid_axes(table, *whole.size)):
        size = ink.shape[along]
        inner = (axis.lines[1:-1] * scales[along] + shifts[along]).clip(0, size)
        axes.append(Axis(np.r_[0, inner, size], axis.room * scales[along]))
    return ink, axes[0], axes[1]


def _with_fewer_rows(
    ink: np.ndarray, rows: Axis, cells: np.ndarray, header_rows: int
) -> tuple[np.ndarray, Axis, np.ndarray]:
    """A run of body rows is often cut out of a long table: it costs much and teaches little."""
    excess = len(ink) - np.random.uniform(*_KEPT_HEIGHT)
    is_clean = (cells[1:] != cells[:-1]).all(axis=1)  # no cell reaches across the line
    cuts = np.flatnonzero(is_clean) + 1
    cuts = cuts[cuts > header_rows + 1]
    if excess < 0 or len(cuts) < 2 or np.random.random() < _KEPT_WHOLE:
        return ink, rows, cells
    places = rows.lines[cuts]
    start = np.random.randint(max(1, int((places + excess <= places[-1]).sum())))
    stop = np.abs(places - places[start] - excess).argmin()
    first, last = cuts[start], cuts[stop]
    top, bottom = round(places[start]), round(places[stop])
    lines = np.r_[rows.lines[:first], rows.lines[last:] - (bottom - top)]
    room = np.r_[rows.room[:first], min(rows.room[[first, last]]), rows.room[last + 1 :]]
    gone = np.s_[first:last]
    return np.delete(ink, np.s_[top:bottom], 0), Axis(lines, room), np.delete(cells, gone, 0)


def _gaps(ink: np.ndarray) -> np.ndarray:
    """Some of the places down the image with little text, which could be taken for grid lines."""
    profile = ndimage.gaussian_filter1d(np.abs(np.diff(ink, axis=1)).sum(axis=1), 1.0)
    dips, shape = find_peaks(-profile, prominence=0, distance=5)
    dips = dips[shape["prominences"] > 1.5 * profile[dips]]
    return np.random.permutation(dips)[: np.random.randint(len(dips) + 1)] + 0.5


def sometimes_coarse(grey: Image.Image, text_height: float, lowest: float = 3.2) -> Image.Image:
    """One image in five loses detail, as if it had been saved at a lower resolution."""
    share, height = np.random.uniform([0, lowest], [1, 6])
    if share > 0.2 or height >= text_height:
        return grey
    coarse = resize(grey, height / text_height, height / text_height)
    return coarse.resize(grey.size, Image.Resampling.BICUBIC)


def _positions(length: int) -> np.ndarray:
    return (np.arange(length // LINE_STRIDE) + 0.5) * LINE_STRIDE


def _ridges(axis: Axis, length: int) -> np.ndarray:
    """A Gaussian at each inner line, with a flat top in a wide gap, where any place would do."""
    positions = _positions(length)
    ridges = np.zeros(len(positions))
    for line, top in zip(axis.lines[1:-1], 0.5 + 0.5 * axis.room[1:-1], strict=True):
        reach = top + 20 * _RIDGE_WIDTH  # beyond it, the value is 0 in single precision
        near = slice(*positions.searchsorted([line - reach, line + reach]))
        beyond = (np.abs(positions[near] - line) - top).clip(0)
        ridges[near] = np.maximum(ridges[near], np.exp(-0.5 * (beyond / _RIDGE_WIDTH) ** 2))
    return ridges
