"""Puts a label's grid on its image: proposes places for the table and its lines, and reads back."""

import filecmp
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.special import expit

from ml.engine.base.file_names import WEIGHTS
from ml.recipes.table.aligning.by_ink import InkFit, Unaligned, fit_lines, with_boxes
from ml.recipes.table.aligning.extent import Extent, find_extents
from ml.recipes.table.aligning.read_back import ReadBack, read_back
from ml.recipes.table.data.shards import Sample
from ml.recipes.table.saved.parts import load_grid
from ml.recipes.table.start import ARCHITECTURE_FILE, architecture_of
from ml.tables.cells import Cell, InvalidTable
from ml.tables.exports.pictures import as_png, overlay
from ml.tables.grid.recogniser import GridRecogniser
from ml.tables.grid.split_merge import LINE_STRIDE, padded
from ml.tables.grid.structure import find_cells
from ml.tables.networks import READY
from ml.tables.pixels.grid_lines import NoGrid, cell_boxes, grid_axes, visible_grid
from ml.tables.pixels.images import TEXT_HEIGHT, OutsizeImage, as_ink, without_margin
from ml.tables.pixels.strips import cut_strips
from ml.tables.table import Table

_HOPELESS = 0.25  # if a smaller share of the cells agree, a line more or less will not help


@dataclass(frozen=True)
class Refusal:
    reason: str
    picture: Image.Image
    """The best attempt, with the cells that do not fit in red."""


@dataclass(frozen=True)
class _Attempt:
    extent: Extent
    image: Image.Image
    ys: np.ndarray
    xs: np.ndarray
    read: ReadBack
    problem: str | None


class Aligner:
    """Tries the starting model first, if that is a `grid` model, and then `ready`."""

    def __init__(self, start: Path | None, device: object) -> None:
        folders = [start] if start and _is_a_grid_model(start) else []
        if not any(_has_the_weights_of_ready(folder) for folder in folders):
            folders.append(READY)
        self._models = [load_grid(folder, str(device)) for folder in folders]

    def align(self, sample: Sample) -> Sample | Refusal:
        """The sample cut to its table, upright, and with boxes."""
        refusal = Refusal("", sample.picture())
        for model in self._models:
            try:
                result = _align(model, sample)
            except (Unaligned, OutsizeImage, InvalidTable) as error:
                result = Refusal(str(error), sample.picture())
            if isinstance(result, Sample):
                return result
            refusal = result
        return refusal


def _is_a_grid_model(folder: Path) -> bool:
    is_model = (folder / ARCHITECTURE_FILE).exists() and (folder / "cell").is_dir()
    return is_model and architecture_of(folder) == "grid"


def _has_the_weights_of_ready(folder: Path) -> bool:
    files = [Path(part, WEIGHTS) for part in ("structure", "cell")]
    return all(filecmp.cmp(folder / file, READY / file, shallow=False) for file in files)


def _align(model: GridRecogniser, sample: Sample) -> Sample | Refusal:
    label = visible_grid(sample.label())
    draft = model.upright(sample.picture(), sample.text_height)
    grey, height = draft.view.image, draft.height
    failed: list[_Attempt] = []
    passed: list[tuple[_Attempt, Table]] = []
    for extent in find_extents(model.reader, grey, height, label):
        attempts = sorted(_attempts(model, grey, height, label, extent), key=_rank)
        if attempts and attempts[0].problem is None:
            best = attempts[0]
            try:
                passed.append((best, with_boxes(best.image, height, label, best.ys, best.xs)))
            except Unaligned as error:  # another extent may have room
                failed.append(replace(best, problem=str(error)))
                continue
            # A line of the page may pass as part of an outer row, and a later extent leave it out.
            if not (best.read.confirms and best.read.crowded):
                break
        else:
            failed += attempts
            if len(failed) > 3 and all(_is_hopeless(attempt.read) for attempt in failed):
                break
    if not passed and not failed:
        raise Unaligned("its image has no text")
    if not passed:
        return _refusal(min(failed, key=_rank), label)
    best, table = min(passed, key=lambda pair: (pair[0].read.crowded, pair[0].read.slips))
    if draft.view.is_as_given:
        region = np.add(best.extent.window, sample.region[:2] * 2).tolist()
        return replace(sample, region=region, table=table.to_json())
    return Sample(sample.id, as_png(best.image), [0, 0, *best.image.size], height, table.to_json())


def _rank(attempt: _Attempt) -> tuple[bool, int]:
    return attempt.problem is not None, attempt.read.slips


def _is_hopeless(read: ReadBack) -> bool:
    return read.problem is not None and read.agreement < _HOPELESS and len(read.wrong) > 5


def _attempts(
    model: GridRecogniser, grey: Image.Image, height: float, label: Table, extent: Extent
) -> Iterator[_Attempt]:
    image = grey.crop(extent.window)

    def attempt(ys: np.ndarray, xs: np.ndarray, fit: InkFit | None) -> _Attempt:
        strips = cut_strips(image, height, cell_boxes(label, ys, xs), model.reader.is_deep)
        readings = iter(model.reader.read([strip.pixels for strip in strips if strip]))
        read = read_back(label, [next(readings) if strip else None for strip in strips])
        problem = read.problem
        if problem is None and not read.confirms:
            problem = fit.problem if fit else "the reader cannot confirm its text"
        if problem is None and extent.leaves_out_a_row(xs, height):
            problem = "the image has a row just above or below it that the label lacks"
        return _Attempt(extent, image, ys, xs, read, problem)

    own = visible_grid(find_cells(model.structure, image, height)[0])
    if (own.rows, own.columns) == (label.rows, label.columns):
        with suppress(NoGrid):
            rows, columns = grid_axes(own, *image.size)
            first = attempt(rows.lines, columns.lines, None)
            yield first
            if first.problem is None and not first.read.wrong:
                return
    with suppress(Unaligned):
        fit = fit_lines(image, height, label, _beliefs_in_lines(model, image, height))
        yield attempt(fit.ys, fit.xs, fit)


def _beliefs_in_lines(
    model: GridRecogniser, grey: Image.Image, height: float
) -> tuple[np.ndarray, np.ndarray]:
    """The model's chance of a grid line at each place down the image, and at each across it."""
    scale = TEXT_HEIGHT / height
    inner, (left, top) = without_margin(grey)
    ink = as_ink(inner, scale, scale)
    split = model.structure.split(padded(ink))
    down, across = (
        expit(logits[: math.ceil(length / LINE_STRIDE)])
        for logits, length in zip((split["rows"], split["columns"]), ink.shape, strict=True)
    )
    margins = [[top, grey.height - top - inner.height], [left, grey.width - left - inner.width]]
    above, beside = (np.array(margins) * scale / LINE_STRIDE).round().astype(int)
    return np.pad(down, above), np.pad(across, beside)


def _refusal(attempt: _Attempt, label: Table) -> Refusal:
    boxes = cell_boxes(label, attempt.ys, attempt.xs)
    placed = {cell: replace(cell, box=box) for cell, box in zip(label.cells, boxes, strict=True)}
    wrong: Sequence[Cell] = [placed[cell] for cell in attempt.read.wrong]
    table = replace(label, cells=tuple(placed.values()))
    return Refusal(attempt.problem or "", overlay(attempt.image, table, wrong))
