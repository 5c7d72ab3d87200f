"""Fits a `grid` model's calibration, by reading the validation tables with it."""

import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np

from ml.engine import Context
from ml.recipes.table.data.shards import Sample
from ml.recipes.table.grid.structure_examples import boxed_samples
from ml.recipes.table.saved.parts import load_grid
from ml.tables.cells import InvalidTable
from ml.tables.grid.calibration import CALIBRATION, Calibration, Outcome
from ml.tables.networks import checksum
from ml.tables.pixels.grid_lines import cell_boxes, grid_axes, visible_grid
from ml.tables.pixels.images import OutsizeImage
from ml.tables.table import Table

_MOST_TABLES = 400


def calibrate(folder: Path, context: Context) -> None:
    """Networks that are still those of the starting model keep its calibration."""
    start = context.inputs.get("start")
    if (
        start
        and (start / CALIBRATION).exists()
        and all(checksum(start, n) == checksum(folder, n) for n in ("split", "read"))
    ):
        shutil.copyfile(start / CALIBRATION, folder / CALIBRATION)
        return
    model = load_grid(folder, "cpu")
    samples = boxed_samples(context, "val")
    places: list[Outcome] = []
    texts: list[Outcome] = []
    for number in context.progress(range(min(len(samples), _MOST_TABLES)), "calibrating"):
        sample = samples[number]
        with suppress(InvalidTable, OutsizeImage):
            table, certainties = model.uncalibrated(sample.picture(), sample.text_height)
            trues = _true_texts(table, sample)
            for index, (cell, true) in enumerate(zip(table.cells, trues, strict=True)):
                places.append((cell.confidence or 0, cell.text, true is not None))
                if true is not None and index in certainties:
                    texts.append((certainties[index], cell.text, true.split() == cell.text.split()))
    Calibration.fit(places, texts).save(folder)


def _true_texts(predicted: Table, sample: Sample) -> list[str | None]:
    """For each predicted cell, the text of the true cell that it matches, or None.

    It matches a true cell if it has the same spans, and holds that cell's middle and no other's.
    """
    true = visible_grid(sample.label())
    left, top, right, bottom = sample.region
    rows, columns = grid_axes(true, right - left, bottom - top)
    regions = np.array(cell_boxes(true, rows.lines, columns.lines))
    boxes = np.array([c.text_box or region for c, region in zip(true.cells, regions, strict=True)])
    middles = (boxes[:, :2] + boxes[:, 2:]) / 2
    texts: list[str | None] = []
    for cell in predicted.cells:
        box = np.array(cell.box)
        inside = np.flatnonzero(((box[:2] <= middles) & (middles < box[2:])).all(axis=1))
        match = true.cells[inside[0]] if len(inside) == 1 else None
        is_alike = match and (match.rowspan, match.colspan) == (cell.rowspan, cell.colspan)
        texts.append(match.text if match and is_alike else None)
    return texts
