"""Pages for the layout network: those of documents, synthetic ones, and labelled tables in such."""

import json
from collections.abc import Iterable
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image

from ml.engine import Context
from ml.recipes.table.data.shards import (
    Sample,
    Samples,
    ShardRow,
    ShardWriter,
    read_shard_index,
    write_shard_index,
)
from ml.recipes.table.metrics.layouts import LayoutLabel
from ml.recipes.table.synthetic.fonts import face
from ml.recipes.table.synthetic.page_tables import Room, Tables
from ml.recipes.table.synthetic.pages import compose_page
from ml.recipes.table.synthetic.rendering import Setting
from ml.tables.cells import Cell
from ml.tables.pages.words import Glyph, PageWord
from ml.tables.phrases.geometry import geometry_of
from ml.tables.pixels.grid_lines import NoGrid, grid_axes, visible_grid, with_cell_boxes
from ml.tables.pixels.images import on_light_paper

_SERIF, _MEASURED = 3, 40  # the font whose widths stand for those of any, and its size
_LINE = 1.2  # of the text's size
_GRAIN = 22  # grey levels that are taken for paper
_SMALLEST = 7  # pixels, for the text


def stored(name: str, labels: Iterable[LayoutLabel | None], context: Context) -> Samples:
    def write(folder: Path) -> None:
        with ShardWriter(folder) as shards:
            texts = (json.dumps({"layout": label.to_dict()}) for label in labels if label)
            rows = [shards.add(Sample("", b"", [], 0, text)) for text in texts]
        write_shard_index(folder, [ShardRow(row, f"{row:08}", "train") for row in rows])

    folder = context.scratch(name, write)
    return Samples(folder, read_shard_index(folder, "train"))


def label_in(page: Sample) -> LayoutLabel | None:
    """A page on its side has none, nor has one without words."""
    layout = json.loads(page.table or "{}").get("layout")
    return layout and LayoutLabel.from_dict(layout)


def drawn_page(seed: str, given: Tables | None = None) -> LayoutLabel | None:
    sheet, tables = compose_page(Random(f"layout {seed}"), False, given)
    if not sheet.words or (given and not tables):
        return None
    return LayoutLabel.of(geometry_of(sheet.words, np.asarray(sheet.image), 1), tables)


def page_around(sample: Sample, turn: int = 0) -> LayoutLabel | None:
    """None if it does not fit on one."""
    grey = on_light_paper(sample.picture().convert("L"))
    try:
        table = visible_grid(sample.label())
        table = with_cell_boxes(table, *(axis.lines for axis in grid_axes(table, *grey.size)))
    except NoGrid:
        return None
    filled = [cell for cell in table.cells if cell.text.strip()]
    if not filled or not all(cell.text_box for cell in filled):
        return None
    boxes = np.array([cell.text_box for cell in filled])
    size = max(1.0, float(np.quantile(boxes[:, 3] - boxes[:, 1], 0.4)))
    is_bold = Random(sample.id).random() < 0.5  # as half of all headers are
    words = [w for c in filled for w in _words(c, size, is_bold and c.row < table.header_rows)]
    setting = Setting(_without_text(grey, boxes), table, words)

    def given(rng: Random, room: Room) -> tuple[Setting, float] | None:
        scale = min(room.text_size / size, room.width / grey.width, room.height / grey.height)
        return (setting, scale) if scale * size >= _SMALLEST else None

    return drawn_page(f"{sample.id} {turn}", given)


def _words(cell: Cell, size: float, is_bold: bool) -> list[PageWord]:
    """A label has only the box of a cell's whole text, so that is set again to fill it."""
    assert cell.text_box and cell.box
    x0, y0, x1, y1 = cell.text_box
    font, text = face(_SERIF, _MEASURED, False), " ".join(cell.text.split())
    count = max(1, round((y1 - y0) / size / _LINE + 0.1))
    limit = font.width(text) / count
    while len(lines := font.wrap(text, limit)) > count:
        limit = 1.08 * limit + 1
    stretch = (x1 - x0) / max(1, *map(font.width, lines))
    left, right = x0 - cell.box[0], cell.box[2] - x1
    across = 0.5 if abs(left - right) < size < left else float(left > 3 * size > right)
    first = y0 + size if len(lines) > 1 else (y0 + y1 + size) / 2
    words = []
    for line, foot in zip(lines, np.linspace(first, y1, len(lines)).tolist(), strict=True):
        start, baseline = x0 + across * (x1 - x0 - stretch * font.width(line)), foot - 0.2 * size
        for word in font.words(line, 0, 0):
            begin, end = (start + stretch * edge for edge in word.box[::2])
            glyph = Glyph(word.text, (begin, baseline - 0.7 * size, end, baseline))
            words.append(PageWord((glyph,), size=size, is_bold=is_bold))
    return words


def _without_text(grey: Image.Image, boxes: np.ndarray) -> Image.Image:
    pixels = np.array(grey)
    for x0, y0, x1, y1 in (boxes + np.array([-1, -1, 2, 2])).clip(0).astype(int).tolist():
        if (own := pixels[y0:y1, x0:x1]).size:  # a rule runs right through, and so stays
            own[:] = (np.max if np.median(own) > 128 else np.min)(own, axis=1, keepdims=True)
    return Image.fromarray(np.where(pixels > np.median(pixels) - _GRAIN, 255, pixels))
