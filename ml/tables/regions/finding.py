"""A page's tables, by its words and rules where those can be had, and else by its picture."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ml.tables.boxes import Box, holds_middle, middle
from ml.tables.pages.page import Page, levelled
from ml.tables.pages.pdf import PdfPage
from ml.tables.pages.words import PageWord
from ml.tables.phrases.finder import Region, grid_in, has_pictures, regions_in, regions_on
from ml.tables.phrases.scans import Scan
from ml.tables.regions.detector import Detector, boxes_by_picture

_STRAY_WORDS = 12  # of a caption or a stamp


def as_read(page: Page) -> Page:
    return page if isinstance(page, PdfPage) and page.is_typeset else levelled(page)


class Found(NamedTuple):
    page: Page
    """Levelled, if it is a scan."""
    regions: list[Region]
    """In reading order."""
    words: Sequence[PageWord]
    """The page's own, or else those that were read to find its tables."""


def find_tables(page: Page, detector: Detector, areas: Sequence[Box] | None = None) -> Found:
    """`areas` are in the page as it is displayed, and take the place of finding them."""
    page = as_read(page)
    if areas is None:
        regions, words = _regions_and_words(page, detector)
        regions = _in_reading_order(regions)
    else:
        regions, words = [_region_of(page, page.as_levelled(box), detector) for box in areas], ()
    regions = regions if detector.gives_grids else [Region(region.box) for region in regions]
    return Found(page, regions, page.words or words)


def _regions_and_words(page: Page, detector: Detector) -> tuple[list[Region], Sequence[PageWord]]:
    """By its own words, by those that can be read on it, or else by its picture."""
    layout = detector.layout
    if layout and isinstance(page, PdfPage) and (own := regions_on(page, layout)) is not None:
        is_wanted = partial(_is_a_picture, page=page, others=own)
        boxes = boxes_by_picture(page, detector, is_wanted) if has_pictures(page) else []
        return own + [Region(box) for box in boxes if is_wanted(box)], ()
    if layout and (scan := Scan.of(page)) and (own := regions_in(scan, layout)) is not None:
        return own, scan.words
    return [Region(box) for box in boxes_by_picture(page, detector)], ()


def _region_of(page: Page, box: Box, detector: Detector) -> Region:
    """For a box that a person has called a table."""
    layout = detector.layout
    return Region(box, grid_in(page, box, layout) if layout and isinstance(page, PdfPage) else None)


def _is_a_picture(box: Box, page: Page, others: list[Region]) -> bool:
    shown = sum(holds_middle(box, word.box) for word in page.words if not word.is_hidden)
    return shown <= _STRAY_WORDS and not any(holds_middle(box, other.box) for other in others)


def _in_reading_order(regions: list[Region]) -> list[Region]:
    """From the top, and from the left among those that start side by side."""
    bands: list[list[Region]] = []
    for region in sorted(regions, key=lambda region: region.box[1]):
        if bands and region.box[1] < middle(bands[-1][0].box)[1]:
            bands[-1].append(region)
        else:
            bands.append([region])
    return [region for band in bands for region in sorted(band, key=lambda own: own.box)]
