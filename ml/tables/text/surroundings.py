"""What a page says outside its tables."""

from ml.tables.boxes import Box, grown, holds_middle, scaled
from ml.tables.cells import Word
from ml.tables.pages.page import Page
from ml.tables.regions.layout import Layout
from ml.tables.text.proofreading import is_sure, read_boxes
from ml.tables.tokens import UNREADABLE

_FINER = 2  # times an overview
_MOST_READ = 200  # phrases


def words_around(page: Page, tables: list[Box]) -> list[Word]:
    """In the page as it is displayed. Of a scan, the phrases that can be read with certainty."""

    def is_outside(box: Box) -> bool:
        return not any(holds_middle(table, box) for table in tables)

    words = [
        word.plain for word in page.words if word.quarters is not None and is_outside(word.box)
    ]
    if not page.words:
        phrases = (Layout.of(page.overview).phrases / page.overview_scale).tolist()
        boxes = list(filter(is_outside, phrases))[:_MOST_READ]
        scale = min(page.sharp_scale, _FINER * page.overview_scale)
        windows = [grown(scaled(box, scale), 2 * _FINER) for box in boxes]
        readings = read_boxes(page.render(scale, page.window(scale)), windows) if boxes else []
        words = [
            Word(seen.text, scaled(seen.text_box, 1 / scale))
            for seen in readings
            if seen and seen.text_box and is_sure(seen) and UNREADABLE not in seen.text
        ]
    return [Word(word.text, page.displayed(word.box)) for word in words]
