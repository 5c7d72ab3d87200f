"""What a page says outside its tables."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from ml.tables.boxes import Box, enclose, grown, holds_middle, moved, scaled
from ml.tables.pages.page import Page
from ml.tables.pages.words import Glyph, PageWord
from ml.tables.pixels.printing import Print
from ml.tables.text.proofreading import read_boxes

_FINER = 2  # times an overview
_MOST_READ = 200  # phrases
_BANDS = 95, 60  # pixels of an overview, above a table and below it
_LINES = 3, 2  # that are read there


def words_around(
    page: Page, known: Sequence[PageWord], tables: list[Box], only_near: bool
) -> list[PageWord]:
    """Unless some are `known`, whole phrases are read. That takes time, which `only_near` saves."""

    def is_outside(box: Box) -> bool:
        return not any(holds_middle(table, box) for table in tables)

    if known:
        return [word for word in known if word.quarters is not None and is_outside(word.box)]
    if not only_near:
        boxes = list(filter(is_outside, _phrases(page, 0, page.overview.height)))
        return _read(page, boxes[:_MOST_READ], None)
    words: list[PageWord] = []
    for table, is_above in product(tables, (True, False)):
        edge = round(table[1 if is_above else 3] * page.overview_scale)
        band = (edge - _BANDS[0], edge) if is_above else (edge, edge + _BANDS[1])
        near = _nearest(list(filter(is_outside, _phrases(page, *band))), is_above)
        if new := [box for box in near if not any(holds_middle(box, w.box) for w in words)]:
            words += _read(page, new, enclose(new))
    return words


def _phrases(page: Page, top: int, bottom: int) -> list[Box]:
    """Between these rows of its overview."""
    top, bottom = max(0, top), min(page.overview.height, bottom)
    if bottom - top < 2:
        return []
    boxes = Print.of(np.asarray(page.overview)[top:bottom]).phrases[:, :4].tolist()
    return [scaled(moved(box, 0, top), 1 / page.overview_scale) for box in boxes]


def _nearest(boxes: list[Box], is_above: bool) -> list[Box]:
    """Those of the first few lines, from the table outwards."""
    spans = {box: (-box[3], -box[1]) if is_above else (box[1], box[3]) for box in boxes}
    chosen, lines, reach = [], _LINES[not is_above], -math.inf
    for box in sorted(boxes, key=spans.__getitem__):
        start, end = spans[box]
        lines -= (start + end) / 2 > reach
        if lines < 0:
            break
        chosen.append(box)
        reach = max(reach, end)
    return chosen


def _read(page: Page, boxes: list[Box], part: Box | None) -> list[PageWord]:
    """Only that `part` of the page is drawn."""
    if not boxes:
        return []
    scale = min(page.sharp_scale, _FINER * page.overview_scale)
    window = left, top, _, _ = page.window(scale, part and grown(part, 4 * _FINER / scale))
    windows = [grown(moved(scaled(box, scale), -left, -top), 2 * _FINER) for box in boxes]
    return [
        PageWord(
            (Glyph(seen.text, scaled(moved(seen.text_box, left, top), 1 / scale)),),
            certainty=seen.confidence or 0,
        )
        for seen in read_boxes(page.render(scale, window), windows)
        if seen and seen.text_box and seen.text
    ]
