"""Where a page has tables."""

from functools import cache
from pathlib import Path
from typing import Any

from ml.engine import load_model
from ml.nn.network import Network, graph_in
from ml.nn.saved import load_network, load_settings
from ml.recipes.table.core.boxes import common, scaled, turned
from ml.recipes.table.core.table import Box
from ml.recipes.table.documents.layout import Layout, is_sideways
from ml.recipes.table.documents.levelling import levelled
from ml.recipes.table.documents.marking import Marker
from ml.recipes.table.documents.page import Page
from ml.recipes.table.documents.pdf import PdfPage
from ml.recipes.table.documents.settings import DETECTOR, DetectorSettings
from ml.recipes.table.documents.snapping import snap
from ml.recipes.table.documents.uniting import united

READY = Path(__file__).parents[1] / "ready"


@cache
def ready_model() -> Any:
    return load_model(READY)


def load_detector(model: Path) -> Marker:
    """A model without one borrows that of `ready`."""
    owner = model if (model / DETECTOR).is_dir() else READY
    settings = load_settings(owner / DETECTOR, DetectorSettings)

    def in_torch() -> Any:
        from ml.recipes.table.documents.detector import Detector, DetectStage

        return DetectStage(load_network(owner / DETECTOR, Detector(settings)))

    return Marker(Network(in_torch, graph_in(owner, DETECTOR, "detect")), settings.side)


def as_read(page: Page) -> Page:
    return page if isinstance(page, PdfPage) and page.is_typeset else levelled(page)


def find_tables(page: Page, detector: Marker) -> tuple[Page, list[Box]]:
    """The page, levelled if it is a scan, and its tables' boxes in reading order."""
    page = as_read(page)
    overview = page.overview

    @cache
    def layout(quarters: int) -> Layout:
        return Layout.of(overview.rotate(90 * quarters, expand=True))

    boxes = []
    for rough in detector.find(overview):
        quarters = int(is_sideways(overview.crop(rough)))
        if box := snap(turned(rough, overview.size, quarters), layout(quarters)):
            size = overview.size[::-1] if quarters else overview.size
            boxes.append(turned(box, size, -quarters))
    if len(boxes) > 1:
        boxes = united(boxes, layout(0))
    boxes = [common(scaled(box, 1 / page.overview_scale), (0, 0, *page.size)) for box in boxes]
    return page, _in_reading_order(boxes)


def _in_reading_order(boxes: list[Box]) -> list[Box]:
    """From the top, and from the left among those that start side by side."""
    bands: list[list[Box]] = []
    for box in sorted(boxes, key=lambda box: box[1]):
        if bands and box[1] < (bands[-1][0][1] + bands[-1][0][3]) / 2:
            bands[-1].append(box)
        else:
            bands.append([box])
    return [box for band in bands for box in sorted(band)]
