"""The files under review, each known by its content, and the pictures of their pages."""

import io
import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import pypdfium2

from ml.engine.base.files import sha256_of
from ml.reading.parsing import BadRecord, printable
from ml.tables.exports.pictures import as_png
from ml.tables.pages.document import Images, choose_pages, open_document
from ml.tables.pages.page import Page
from ml.tables.pages.pdf import Pdf
from ml.tables.regions.finding import as_read
from pipelines.review.drafts import Size

_MOST_PIXELS = 24_000_000

AT_WORK = threading.RLock()
"""Held while a page is open. A process that is forked meanwhile would find PDFium locked."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=AT_WORK.acquire, after_in_parent=AT_WORK.release, after_in_child=AT_WORK.release
    )


@dataclass(frozen=True)
class Document:
    sha: str
    file: Path
    pages: int
    stamp: tuple[int, int]
    password: str | None = field(repr=False)

    @classmethod
    def at(cls, file: Path, password: str | None) -> "Document":
        """Raises `BadRecord` or `OSError`."""
        with AT_WORK, open_document(file, password) as opened:
            pages = len(choose_pages(None, len(opened))[0])
        stamp = _stamp(file)
        return cls(sha256_of(file), file, pages, stamp, password)

    @property
    def id(self) -> str:
        """By its content, so that work on it outlasts a renaming."""
        return self.sha[:32]

    @property
    def name(self) -> str:
        return printable(self.file.name)

    def page_id(self, number: int) -> str:
        return f"{self.id}-{number}"

    def require_unchanged(self) -> None:
        """Raises `Gone`."""
        if not self.file.is_file():
            raise Gone(f"{self.file}: it has been moved or deleted")
        if _stamp(self.file) != self.stamp and sha256_of(self.file) != self.sha:
            raise Gone(f"{self.file}: it has changed since `review` started")

    @contextmanager
    def open_whole(self) -> Iterator[Pdf | Images]:
        self.require_unchanged()
        with AT_WORK, open_document(self.file, self.password) as opened:
            yield opened

    @contextmanager
    def open(self, number: int) -> Iterator[Page]:
        with self.open_whole() as opened:
            yield opened.page(number)

    def as_one_page(self, number: int) -> bytes | None:
        """A PDF without its other pages. A new one would lack its layers and its form."""
        with self.open_whole() as opened:
            if not isinstance(opened, Pdf):
                return None
            with pypdfium2.PdfDocument(self.file, self.password) as pdf:
                for index in reversed(range(self.pages)):
                    if index != number - 1:
                        pdf.del_page(index)
                pdf.save(file := io.BytesIO(), flags=pypdfium2.raw.FPDF_REMOVE_SECURITY)
        return file.getvalue()


class Gone(BadRecord):
    """A file is no longer what and where it was. The message names it."""


def place_of(page_id: str) -> tuple[str, int]:
    """Its document's id and its number, which is 0 for a table that was saved without its page."""
    document, _, number = page_id.partition("-")
    return document, int(number or 0)


def frame_of(page: Page) -> tuple[Size, float]:
    """The size and the scale of its picture."""
    scale = min(page.sharp_scale, math.sqrt(_MOST_PIXELS / math.prod(page.size)))
    return page.window(scale)[2:], scale


@lru_cache(16)
def picture_of(document: Document, number: int, scale: float) -> bytes:
    """A PNG file. A scan is levelled, as it is read."""
    with document.open(number) as given:
        page = as_read(given)
        scale = min(scale, math.sqrt(2 * _MOST_PIXELS / math.prod(page.size)))
        image = page.render(scale, page.window(scale), in_colour=True)
    return as_png(image)


def _stamp(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns
