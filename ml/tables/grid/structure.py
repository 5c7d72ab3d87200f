"""Where an upright image has its cells: by the structure model, or else by its rules."""

from dataclasses import replace

import numpy as np
from PIL import Image

from ml.tables.grid.split_merge import Grid, Splitter, padded, read_grid
from ml.tables.pixels.grid_lines import cell_boxes
from ml.tables.pixels.images import TEXT_HEIGHT, as_ink, inked_area
from ml.tables.pixels.rules import RuledGrid, ruled_grid
from ml.tables.table import Table

_SURE_OF_RULES = 0.99  # the confidence of a cell that rules enclose
_SURE_OF_A_LINE = 0.8  # the chance above which a line of the model may overrule the rules
_MOST_TRIED = 30  # lines on one axis


def find_cells(model: Splitter, grey: Image.Image, height: float) -> tuple[Table, float]:
    """The table without text, and the share of the image's height that has prose."""
    left, top, right, bottom = area = inked_area(grey)
    if left == right:
        return Table(0, 0, ()), 0.0
    inner = grey.crop(area)
    ink = as_ink(inner, TEXT_HEIGHT / height, TEXT_HEIGHT / height)
    # Training always leaves a little paper around the ink.
    edges = np.array([[top == 0, bottom == grey.height], [left == 0, right == grey.width]], int)
    framed = np.pad(ink, edges)
    grid = read_grid(model, padded(framed), *framed.shape)
    grid = replace(
        grid,
        ys=top + ((grid.ys - edges[0, 0]) / ink.shape[0]).clip(0, 1) * inner.height,
        xs=left + ((grid.xs - edges[1, 0]) / ink.shape[1]).clip(0, 1) * inner.width,
    )
    if model.reviews and (ruled := ruled_grid(grey, height)):
        grid = _by_its_rules(grid, ruled, height) or grid
    boxes = cell_boxes(grid.table, grid.ys.round(1), grid.xs.round(1))
    places = zip(grid.table.cells, boxes, grid.confidences, strict=True)
    cells = (replace(cell, box=box, confidence=sure) for cell, box, sure in places)
    return replace(grid.table, cells=tuple(cells)), grid.prose / len(framed)


def _by_its_rules(grid: Grid, ruled: RuledGrid, height: float) -> Grid | None:
    """None if the model is sure of a line that no rule draws, or sees none near a lone rule."""
    if _has_unruled_line(grid, ruled, height) or _has_stray_rule(grid, ruled, height):
        return None
    header_rows = int(np.abs(ruled.ys - grid.ys[grid.table.header_rows]).argmin())
    while any(cell.row < header_rows < cell.row + cell.rowspan for cell in ruled.table.cells):
        header_rows += 1
    table = replace(ruled.table, header_rows=header_rows)
    confidences = [_SURE_OF_RULES] * len(table.cells)
    return replace(grid, table=table, ys=ruled.ys, xs=ruled.xs, confidences=confidences)


def _has_unruled_line(grid: Grid, ruled: RuledGrid, height: float) -> bool:
    for along, (lines, rules) in enumerate([(grid.ys, ruled.ys), (grid.xs, ruled.xs)]):
        is_apart = np.abs(lines[:, None] - rules).min(axis=1) > height / 2
        sure = lines[is_apart & (grid.chances[along] > _SURE_OF_A_LINE)]
        if any(ruled.parts_text(along, place) for place in sure[:_MOST_TRIED]):
            return True
    return False


def _has_stray_rule(grid: Grid, ruled: RuledGrid, height: float) -> bool:
    return any(
        np.abs(lines - place).min() > height
        for along, lines in enumerate((grid.ys, grid.xs))
        for place in ruled.lone_rules(along)
    )
