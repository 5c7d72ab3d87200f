"""Labelled tables as the split-and-merge model trains on them."""

from typing import Any

import numpy as np
import torch
from PIL import Image

from ml.engine import Context, InputError
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.grid.split_merge import LINE_STRIDE, as_input
from ml.recipes.table.imaging.grid_labels import Axis, grid_axes, merges, visible_grid
from ml.recipes.table.imaging.images import TEXT_HEIGHT, as_ink, resize, without_margin

_RIDGE_WIDTH = 1.3  # a deviation, in pixels


def boxed_samples(context: Context, split: str) -> Samples:
    """The tables that came with boxes, and those that `align` has given some."""
    given, aligned = (
        Samples(folder, [p for p in read_shard_index(folder, split) if p.usable_grid])
        for folder in (context.inputs["dataset"], context.inputs["align"])
    )
    if split == "train" and not len(given) + len(aligned):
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

    def __getitem__(self, index: int) -> dict[str, Any]:
        sample = self._samples[index]
        scale = TEXT_HEIGHT / sample.text_height
        ink = as_ink(without_margin(sample.picture().convert("L"))[0], scale, scale)
        return {"ink": as_input(ink), "size": ink.shape, "table": sample.table}


class GridExamples(PlainExamples):
    """For training: each time at another scale, sharpness, margin and contrast."""

    def __getitem__(self, index: int) -> dict[str, Any]:
        sample = self._samples[index]
        whole, table = sample.picture().convert("L"), visible_grid(sample.label())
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
        rows, columns = axes
        padded = as_input(ink)
        header_end = rows.lines[table.header_rows] if table.header_rows < table.rows else np.inf
        arrays = {
            "row_lines": _ridges(rows, padded.shape[0]),
            "column_lines": _ridges(columns, padded.shape[1]),
            "header": _positions(padded.shape[0]) < header_end,
            "merged": merges(table),
            "ys": _shaken(rows),
            "xs": _shaken(columns),
        }
        tensors = {name: torch.from_numpy(a.astype(np.float32)) for name, a in arrays.items()}
        return {"ink": padded, "size": ink.shape, **tensors}


def sometimes_coarse(grey: Image.Image, text_height: float, lowest: float = 3.2) -> Image.Image:
    """One image in five loses detail, as if it had been saved at a lower resolution."""
    share, height = np.random.uniform([0, lowest], [1, 6])
    if share > 0.2 or height >= text_height:
        return grey
    coarse = resize(grey, height / text_height, height / text_height)
    return coarse.resize(grey.size, Image.Resampling.BICUBIC)


def _shaken(axis: Axis) -> np.ndarray:
    """Merging has to work on predicted lines, which are never exactly the label's."""
    shifts = np.random.uniform(-1, 1, len(axis.lines)) * (0.6 + 0.3 * axis.room)
    return np.sort(axis.lines + np.r_[0, shifts[1:-1], 0])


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
