"""A PDF and its pages, through PDFium."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pypdfium2
from PIL import Image
from pypdfium2 import raw

from ml.reading.parsing import BadRecord
from ml.tables.pages.annotations import flatten_entries
from ml.tables.pages.characters import address_of, read_characters
from ml.tables.pages.drawn_signs import with_drawn_signs
from ml.tables.pages.page import Page, Window
from ml.tables.pages.pdf_words import hidden_words, shown_words
from ml.tables.pages.visibility import look
from ml.tables.pages.words import PageWord

_PAGES_AT_A_TIME = 25
"""PDFium keeps all that it has parsed until a document is closed."""
_SHARP = 3.0  # pixels to a point
_SHARPEST_SIDE = 5000  # pixels; a finer scan costs time and reads no better
_GLYPH = 6  # pixels: the least for the usual glyph, when it is asked whether it shows
_MOST_PIXELS = 30_000_000

# It advises another build for each form that also has XFA, whose fields read well without that.
logging.getLogger("pypdfium2._helpers.document").setLevel(logging.ERROR)


class WrongPassword(BadRecord):
    """The PDF needs a password, and none was given or another one."""


class Seen(NamedTuple):
    words: list[PageWord]
    background: np.ndarray
    """The grey picture without its text."""
    scale: float


class Pdf:
    def __init__(self, source: Path | bytes, password: str | None) -> None:
        self._source, self._password = source, password
        self._document = self._open()
        self._page: pypdfium2.PdfPage | None = None
        self._pages_read = 0
        self._agreed: Counter[object] = Counter()

    def __len__(self) -> int:
        return len(self._document)

    def page(self, number: int) -> Page:
        """It can be used until the next one is asked for."""
        if self._page is not None:
            self._page.close()
        self._pages_read += 1
        if self._pages_read % _PAGES_AT_A_TIME == 0:
            self.close()
            self._document = self._open()
        try:
            page = self._document[number - 1]
            if flatten_entries(page):  # it shows on the next load
                page.close()
                page = self._document[number - 1]
        except pypdfium2.PdfiumError:
            raise BadRecord("it is damaged") from None
        self._page = page
        return PdfPage(page, number, self._agreed)

    def close(self) -> None:
        self._document.close()

    def _open(self) -> pypdfium2.PdfDocument:
        try:
            document = pypdfium2.PdfDocument(self._source, self._password)
        except pypdfium2.PdfiumError as error:
            if error.err_code == raw.FPDF_ERR_PASSWORD:
                cause = "the password is wrong" if self._password else "it needs a password"
                raise WrongPassword(cause) from None
            if error.err_code == raw.FPDF_ERR_SECURITY:
                raise BadRecord("the PDF is encrypted with a certificate or a plug-in") from None
            raise BadRecord("the PDF is damaged or cut short, or has no pages") from None
        document.init_forms()
        return document


class PdfPage(Page):
    def __init__(self, page: pypdfium2.PdfPage, number: int, agreed: Counter[object]) -> None:
        self.number, self.agreed = number, agreed
        self.size = page.get_size()
        self.pdfium = page
        if min(self.size) < 1:
            raise BadRecord("it has no area")

    @property
    def words(self) -> Sequence[PageWord]:
        """Those that it shows, and hidden ones that may say what a picture on it shows."""
        return self.seen.words

    @cached_property
    def seen(self) -> Seen:
        if not (characters := read_characters(self.pdfium, self.to_display)):
            return Seen([], np.zeros((1, 1), np.uint8), 1)
        boxes = np.array([each.ink for each in characters])
        usual = max(float(np.median((boxes[:, 2:] - boxes[:, :2]).max(axis=1))), 0.5)
        finest = math.sqrt(_MOST_PIXELS / self.size[0] / self.size[1])
        scale = max(self.overview_scale, min(_GLYPH / usual, finest))
        stretch = [round(side * scale) / side for side in self.size]  # as `render` has it
        sight = look(characters, boxes * (stretch * 2), partial(self._with_only, scale))
        if shown := shown_words(characters, sight):
            shown = with_drawn_signs(shown, sight.background, scale)
        return Seen(shown + hidden_words(characters, sight), sight.background, scale)

    def _with_only(self, scale: float, runs: Collection[int] | None) -> np.ndarray:
        if scale == self.overview_scale and (runs is None or not self.is_typeset):
            return np.asarray(self.overview)
        others = [own for at, own in self._runs.items() if runs is not None and at not in runs]
        for run in others:
            raw.FPDFPageObj_SetIsActive(run, False)
        try:
            return np.asarray(self.render(scale, self.window(scale)))
        finally:
            for run in others:
                raw.FPDFPageObj_SetIsActive(run, True)

    @cached_property
    def _runs(self) -> dict[int, Any]:
        """Its text objects, by their addresses."""
        runs = {}
        objects = [
            raw.FPDFPage_GetObject(self.pdfium, n)
            for n in range(raw.FPDFPage_CountObjects(self.pdfium))
        ]
        for own in objects:
            kind = raw.FPDFPageObj_GetType(own)
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                runs[address_of(own)] = own
            elif kind == raw.FPDF_PAGEOBJ_FORM:
                objects += (
                    raw.FPDFFormObj_GetObject(own, n)
                    for n in range(raw.FPDFFormObj_CountObjects(own))
                )
        return runs

    @cached_property
    def sharp_scale(self) -> float:  # type: ignore[override]
        """That of a scan's own pixels, if the page is one."""
        page_area = self.size[0] * self.size[1]
        scales = []
        for image in self.pdfium.get_objects([raw.FPDF_PAGEOBJ_IMAGE], max_depth=1):
            left, bottom, right, top = image.get_bounds()
            if (covered := (right - left) * (top - bottom)) > page_area / 2:
                scales.append(float(np.sqrt(np.prod(image.get_px_size(), dtype=float) / covered)))
        if not scales or self.words:  # behind words, it may be only a background
            return max(_SHARP, self.overview_scale)
        return min(max(*scales, self.overview_scale), _SHARPEST_SIDE / max(self.size))

    @cached_property
    def is_typeset(self) -> bool:
        """Whether it draws any text, as a scan does not."""
        hidden = raw.FPDF_TEXTRENDERMODE_INVISIBLE
        return any(
            raw.FPDFTextObj_GetTextRenderMode(text) != hidden for text in self._runs.values()
        )

    def render(self, scale: float, window: Window, in_colour: bool = False) -> Image.Image:
        left, top, right, bottom = window
        kind = raw.FPDFBitmap_BGRx if in_colour else raw.FPDFBitmap_Gray
        bitmap = pypdfium2.PdfBitmap.new_native(right - left, bottom - top, kind)
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, bitmap.width, bitmap.height)
        width, height = (max(1, round(side * scale)) for side in self.size)
        # Without annotations: a highlight or a stamp is not part of a table.
        raw.FPDF_RenderPageBitmap(bitmap, self.pdfium, -left, -top, width, height, 0, 0)
        return bitmap.to_pil().convert("RGB" if in_colour else "L")

    @cached_property
    def to_display(self) -> np.ndarray:
        """The 2 × 3 matrix from the PDF's own space, for its crop box and its rotation."""
        left, bottom, right, top = self.pdfium.get_bbox()
        by_rotation = {
            0: [[1, 0, -left], [0, -1, top]],
            90: [[0, 1, -bottom], [1, 0, -left]],
            180: [[-1, 0, right], [0, 1, -bottom]],
            270: [[0, -1, top], [-1, 0, right]],
        }
        return np.array(by_rotation[self.pdfium.get_rotation()], float)
