"""Opens a PDF, a TIFF of many pages or an image, and chooses its pages."""

import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

from ml.reading.images import NotAnImage, Pictures
from ml.reading.parsing import BadRecord
from ml.tables.limits import MAX_DOCUMENT_BYTES, MAX_PAGES
from ml.tables.pages.page import ImagePage, Page
from ml.tables.pages.pdf import Pdf
from ml.tables.warnings import TableWarning

Pages = str | int | Iterable[int] | None
"""Numbers from 1, or a text such as `1-3,7,10-`. None is all."""

_RANGE = re.compile(r"\s*([0-9]{1,9})\s*(?:([-–])\s*([0-9]{1,9})?\s*)?")
_HEAD = 1024  # bytes, in which a PDF must say that it is one
_PDFIUM = threading.RLock()
"""It may be used by only one thread at a time."""


class Images:
    def __init__(self, source: Path | bytes) -> None:
        self._pictures = Pictures(source)

    def __len__(self) -> int:
        return len(self._pictures)

    def page(self, number: int) -> Page:
        return ImagePage(self._pictures.decode(number - 1), number)

    def close(self) -> None:
        self._pictures.close()


@contextmanager
def open_document(source: Path | bytes, password: str | None = None) -> Iterator[Pdf | Images]:
    """Raises `BadRecord`, or `OSError` for a file that cannot be opened."""
    if isinstance(source, bytes):
        size, head = len(source), source[:_HEAD]
    elif source.exists() and not source.is_file():
        raise BadRecord("it is not a file")
    else:
        with source.open("rb") as file:
            size, head = source.stat().st_size, file.read(_HEAD)
    if size == 0:
        raise BadRecord("the file is empty")
    if size > MAX_DOCUMENT_BYTES:
        raise BadRecord(f"it is larger than the limit of {MAX_DOCUMENT_BYTES:,} bytes")
    # Images come first, since one that was made from a PDF may quote that file's first line.
    if (images := _as_images(source)) is not None:
        with closing(images):
            yield images
    elif b"%PDF-" in head:
        with _PDFIUM, closing(Pdf(source, password)) as pdf:
            yield pdf
    else:
        raise BadRecord("it is not a PDF, nor a PNG, JPEG, TIFF, WebP or BMP image")


def _as_images(source: Path | bytes) -> Images | None:
    try:
        return Images(source)
    except NotAnImage:
        return None


def page_ranges(pages: Pages) -> list[tuple[int, int | None]]:
    """Each with its first and last page, or None for the document's last. Raises `ValueError`."""
    if pages is None:
        return [(1, None)]
    ranges: list[tuple[int, int | None]] = []
    if isinstance(pages, str):
        for part in map(_RANGE.fullmatch, pages.split(",")):
            if not part:
                raise ValueError(f"pages are named like 1-3,7 or 10-, not {pages!r}")
            first, dash, last = part.groups()
            if dash:
                ranges.append((int(first), int(last) if last else None))
            else:
                ranges.append((int(first), int(first)))
    else:
        numbers = [pages] if isinstance(pages, int) else islice(pages, MAX_PAGES + 1)
        ranges = [(number, number) for number in numbers]
    if any(first < 1 or (last is not None and last < first) for first, last in ranges):
        raise ValueError(f"pages count from 1 and upwards, unlike {pages!r}")
    return ranges


def choose_pages(pages: Pages, count: int) -> tuple[list[int], TableWarning | None]:
    """Those that the document has, in its order, and a warning if others were asked for."""
    ranges = page_ranges(pages)
    chosen = {n for first, last in ranges for n in range(first, min(last or count, count) + 1)}
    has = "1 page" if count == 1 else f"{count:,} pages"
    if not chosen:
        raise BadRecord(f"it has only {has}, and none of those that were asked for")
    if len(chosen) > MAX_PAGES:
        raise BadRecord(
            f"its {len(chosen):,} pages are above the limit of {MAX_PAGES:,} at a time. "
            f"Choose some, as with --pages 1-{MAX_PAGES}"
        )
    is_short = any((last or first) > count for first, last in ranges)
    return sorted(chosen), TableWarning.of("fewer_pages", pages=has) if is_short else None
