"""The characters that a PDF says a page has, whether or not they show."""

import ctypes
import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pypdfium2
from pypdfium2 import raw

from ml.reading.parsing import BadRecord
from ml.tables.boxes import Box
from ml.tables.limits import MAX_PAGE_CHARACTERS
from ml.tables.tokens import UNREADABLE

_SMALL_LETTER = 0.5  # of the font's size
_STRAIGHT = 10  # degrees
_BOLD = re.compile(rb"bold|black|heavy|demi|medi(?!um)|[-.,]bd?(it?)?$|bx(ti)?\d", re.IGNORECASE)
"""In a font's name. The weight that a PDF states is too often made up."""
_DRAWN_AS = {
    0x02: "-",  # PDFium's marks for a hyphen at the end of a line
    0xFFFE: "-",
    0xAD: "-",
    0xF0B7: "•",  # the bullets of Symbol and Wingdings
    0xF0A7: "▪",
    0xF0FB: "✗",  # and the marks of Wingdings
    0xF0FC: "✓",
}
_VARIANT_FORMS = ((0x2F00, 0x2FDF), (0xFB00, 0xFDFF), (0xFE70, 0xFEFC))
"""Radicals, ligatures and Arabic shapes, which stand for plain characters."""


class Run(NamedTuple):
    """What one instruction draws."""

    address: int
    """Of PDFium's object."""
    font: int
    size: float
    along: tuple[float, float]
    """The direction of writing on the displayed page."""
    quarters: int | None
    is_bold: bool = False


class Character(NamedTuple):
    text: str
    box: Box
    ink: Box
    """The part of its box that its outline takes."""
    start: float
    end: float
    """Both along its line."""
    baseline: float
    run: Run
    follows_space: bool
    shape: int
    """The same for all that have one text and one outline in a font."""


def address_of(pointer: object) -> int:
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


def read_characters(page: pypdfium2.PdfPage, to_display: np.ndarray) -> list[Character]:
    with closing(page.get_textpage()) as text:
        if text.count_chars() > MAX_PAGE_CHARACTERS:
            raise BadRecord(f"it has more characters than the limit of {MAX_PAGE_CHARACTERS:,}")
        return list(_characters(text.raw, to_display))


def _characters(text: raw.FPDF_TEXTPAGE, to_display: np.ndarray) -> Iterator[Character]:
    (a, b, c), (d, e, f) = to_display.tolist()
    left, right, bottom, top, x, y = (ctypes.c_double() for _ in range(6))
    runs: dict[int, Run] = {}
    bold_fonts: dict[int, bool] = {}
    shapes: dict[object, int] = {}
    follows_space = False
    for index in range(raw.FPDFText_CountChars(text)):
        letter = _letter(text, index)
        if letter.isspace():
            follows_space = True
        if not letter.strip():
            continue
        owner = address_of(raw.FPDFText_GetTextObject(text, index))
        if owner not in runs:
            runs[owner] = _run(text, index, to_display, bold_fonts)
        run = runs[owner]
        raw.FPDFText_GetCharBox(text, index, left, right, bottom, top)
        raw.FPDFText_GetCharOrigin(text, index, x, y)
        corners = (left.value, bottom.value), (right.value, top.value), (x.value, y.value)
        (x0, y0), (x1, y1), (foot_x, foot_y) = (
            (a * u + b * v + c, d * u + e * v + f) for u, v in corners
        )
        across, down = run.along
        # A dash or a comma gets the height of a small letter, so that it stays on its line.
        rise = _SMALL_LETTER * run.size
        xs = x0, x1, foot_x + down * rise, foot_x
        ys = y0, y1, foot_y - across * rise, foot_y
        box = min(xs), min(ys), max(xs), max(ys)
        start, end = sorted((x0 * across + y0 * down, x1 * across + y1 * down))
        if math.isfinite(sum(box)):
            baseline = foot_y * across - foot_x * down
            # The font of an OCR layer may have no outlines.
            ink = (
                (min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))
                if abs((x1 - x0) * (y1 - y0)) > 0.01
                else box
            )
            outline = round(x0 - foot_x, 2), round(y0 - foot_y, 2), round(end - start, 2)
            shape = shapes.setdefault((run.font, letter, outline), len(shapes) + 1)
            yield Character(letter, box, ink, start, end, baseline, run, follows_space, shape)
        follows_space = False


def _letter(text: raw.FPDF_TEXTPAGE, index: int) -> str:
    code = raw.FPDFText_GetUnicode(text, index)
    if code > 0x10FFFF or raw.FPDFText_HasUnicodeMapError(text, index) == 1:
        return " " if code == 0x20 else UNREADABLE
    letter = _DRAWN_AS.get(code) or chr(code)
    if " " <= letter <= "~" or letter.isspace():
        return letter
    if any(first <= code <= last for first, last in _VARIANT_FORMS):
        return unicodedata.normalize("NFKC", letter)
    if letter in "\u200b\ufeff":
        return ""
    return UNREADABLE if unicodedata.category(letter) in ("Cc", "Co") else letter


def _run(
    text: raw.FPDF_TEXTPAGE, index: int, to_display: np.ndarray, bold_fonts: dict[int, bool]
) -> Run:
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text, index, matrix)
    font_size = raw.FPDFText_GetFontSize(text, index)
    across, down = (to_display[:, :2] @ (matrix.a, matrix.b) * math.copysign(1, font_size)).tolist()
    angle = math.atan2(down, across)
    quarters = round(angle / (math.pi / 2))
    is_straight = abs(math.degrees(angle) - 90 * quarters) < _STRAIGHT
    owner = raw.FPDFText_GetTextObject(text, index)
    font = raw.FPDFTextObj_GetFont(owner)
    address = address_of(font)
    if address not in bold_fonts:
        name = ctypes.create_string_buffer(256)
        raw.FPDFFont_GetBaseFontName(font, name, len(name))
        bold_fonts[address] = _BOLD.search(name.value) is not None
    return Run(
        address_of(owner),
        address,
        abs(font_size) * math.hypot(matrix.c, matrix.d),
        (math.cos(angle), math.sin(angle)),
        quarters % 4 if is_straight else None,
        bold_fonts[address],
    )
