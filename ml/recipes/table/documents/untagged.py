"""Signs of a table that a page shows, and its tags do not have."""

import re
from collections.abc import Iterator, Sequence

from ml.tables.boxes import Box, area, common, enclose, holds_middle, scaled
from ml.tables.pages.page import Page
from ml.tables.pages.words import PageWord
from ml.tables.regions.detector import Detector

MARKER = re.compile(r"\(?(\w|[\divx]{1,4}|\d+(\.\d+)+)[.):]\)?|\d+(\.\d+)+|[^\w\s]|o")
"""The bullet or the number of an item in a list."""
_COLUMN_GAP, _FARTHEST_ROWS = 1.5, 14  # heights of the text
_LINES_AHEAD = 5
_LARGE_PICTURE = 0.02  # of the page


def in_columns(words: Sequence[PageWord]) -> Box | None:
    """Around three near lines with phrases in line: in three columns, or after short names."""
    lines = [phrases for phrases in _phrases_by_line(words) if len(phrases) > 1]
    for number, first in enumerate(lines[:-2]):
        height = first[0][3] - first[0][1]
        following = lines[number + 1 : number + 1 + _LINES_AHEAD]
        shared = [
            {phrase for phrase in first if any(_are_in_line(phrase, own, height) for own in line)}
            for line in following
        ]
        best = sorted(range(len(shared)), key=lambda place: -len(shared[place]))[:2]
        later, columns = [following[place] for place in best], shared[best[0]] & shared[best[1]]
        box = enclose([*first, *later[0], *later[1]])
        if box[3] - box[1] > _FARTHEST_ROWS * height * (len(columns) - 1) ** 2 or len(columns) < 2:
            continue
        widths = [min(p[2] - p[0] for p in line) for line in (first, *later)]
        if len(columns) > 2 or max(widths) < (box[2] - box[0]) / 3:  # unlike two columns of prose
            return box
    return None


def _are_in_line(one: Box, other: Box, height: float) -> bool:
    left, right = one[0] - other[0], one[2] - other[2]
    is_alike = 0.6 < (other[3] - other[1]) / height < 1.6
    return is_alike and min(abs(left), abs(right), abs(left + right) / 2) < height / 3


def _phrases_by_line(words: Sequence[PageWord]) -> Iterator[list[Box]]:
    """Without the bullets and numbers of lists."""
    lines: list[list[PageWord]] = []
    for word in sorted((w for w in words if w.quarters == 0 and w.height), key=lambda w: w.box[3]):
        if lines and word.box[1] + word.height / 2 < lines[-1][0].box[3]:
            lines[-1].append(word)
        else:
            lines.append([word])
    for line in lines:
        line.sort(key=lambda word: word.box[0])
        gap = _COLUMN_GAP * max(word.height for word in line)
        phrases: list[list[PageWord]] = []
        for word in line:
            if phrases and word.box[0] - phrases[-1][-1].box[2] < gap:
                phrases[-1].append(word)
            else:
                phrases.append([word])
        if len(phrases[0]) == 1 and MARKER.fullmatch(line[0].text):
            del phrases[0]
        yield [enclose(word.box for word in phrase) for phrase in phrases]


def is_large(picture: Box, page: Page) -> bool:
    return area(picture) > _LARGE_PICTURE * area((0, 0, *page.size))


def pictured(
    page: Page, pictures: Sequence[Box], tables: Sequence[Box], detector: Detector
) -> Box | None:
    """The detector is asked about pictures alone, or it would never learn from its mistakes."""
    large = [box for box in pictures if is_large(box, page)]
    for found in detector.find(page.overview) if large else ():
        box = scaled(found, 1 / page.overview_scale)
        is_tagged = any(area(common(box, table)) for table in tables)
        if not is_tagged and any(holds_middle(picture, box) for picture in large):
            return box
    return None
