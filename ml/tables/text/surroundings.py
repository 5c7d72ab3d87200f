"""What a page says outside its tables."""

from ml.tables.boxes import Box, grown, holds_middle, scaled
from ml.tables.pages.page import Page
from ml.tables.pages.words import Glyph, PageWord
from ml.tables.regions.layout import Layout
from ml.tables.text.proofreading import read_boxes

_FINER = 2  # times an overview
_MOST_READ = 200  # phrases
_ABOVE, _BELOW = 3, 2  # lines


def words_around(page: Page, tables: list[Box], only_near: bool = False) -> list[PageWord]:
    """A scan's are whole phrases. Reading those takes time, which `only_near` saves."""

    def is_outside(box: Box) -> bool:
        return not any(holds_middle(table, box) for table in tables)

    if page.words:
        return [word for word in page.words if word.quarters is not None and is_outside(word.box)]
    phrases = (Layout.of(page.overview).phrases / page.overview_scale).tolist()
    boxes = [tuple(box) for box in phrases if is_outside(box)]
    if only_near:
        near = {box for table in tables for box in _nearest(boxes, table)}
        boxes = [box for box in boxes if box in near]
    boxes = boxes[:_MOST_READ]
    scale = min(page.sharp_scale, _FINER * page.overview_scale)
    windows = [grown(scaled(box, scale), 2 * _FINER) for box in boxes]
    readings = read_boxes(page.render(scale, page.window(scale)), windows) if boxes else []
    return [
        PageWord((Glyph(s.text, scaled(s.text_box, 1 / scale)),), certainty=s.confidence or 0)
        for s in readings
        if s and s.text_box and s.text
    ]


def _nearest(boxes: list[Box], table: Box) -> list[Box]:
    """Those in the few lines above the table, and below it."""
    chosen = []
    for side, sign, lines in ((1, -1, _ABOVE), (3, 1, _BELOW)):
        reach = 0.0
        for gap, box in sorted((sign * (box[4 - side] - table[side]), box) for box in boxes):
            height = box[3] - box[1]
            if gap > -height / 2:
                lines -= gap + height / 2 > reach
                if lines < 0 or gap - reach > 5 * height:
                    break
                chosen.append(box)
                reach = max(reach, gap + height)
    return chosen
