"""The characters that a PDF says a page has, whether or not they show."""

import ctypes
import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import closing
from functools import cache, partial
from itertools import compress, repeat
from typing import Any, NamedTuple, TypeVar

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

Row = TypeVar("Row", bound=tuple)


class Run(NamedTuple):
    """What one instruction draws."""

    address: int
    """Of PDFium's object."""
    font: bytes
    """Its name."""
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
    """The same for all that have one text and one outline in a font, on any page."""
    is_apart: bool
    """Another instruction draws it than the one before, and no space is typed between them."""


def address_of(pointer: object) -> int:
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


def rows_of(kind: type[Row], *columns: Iterable[Any]) -> list[Row]:
    """Named tuples, without a call in Python for each."""
    return list(map(partial(tuple.__new__, kind), zip(*columns, strict=True)))


def read_characters(page: pypdfium2.PdfPage, to_display: np.ndarray) -> list[Character]:
    with closing(page.get_textpage()) as text, np.errstate(all="ignore"):
        if text.count_chars() > MAX_PAGE_CHARACTERS:
            raise BadRecord(f"it has more characters than the limit of {MAX_PAGE_CHARACTERS:,}")
        return _characters(address_of(text.raw), max(0, text.count_chars()), to_display)


def _characters(text: int, count: int, to_display: np.ndarray) -> list[Character]:
    codes = _ask(raw.FPDFText_GetUnicode, ctypes.c_uint, text, range(count))
    errors = _ask(raw.FPDFText_HasUnicodeMapError, ctypes.c_int, text, range(count))
    letters = list(map(_letter, codes, errors))
    kept = np.flatnonzero(list(map(bool, map(str.strip, letters))))
    if not len(kept):
        return []
    indices = kept.tolist()
    is_space = np.array(list(map(str.isspace, letters)))
    is_typed = is_space.copy()
    blanks = np.flatnonzero(is_space).tolist()
    is_typed[blanks] = np.equal(_ask(raw.FPDFText_IsGenerated, ctypes.c_int, text, blanks), 0)
    spaces, typed = (np.diff(np.cumsum(own)[kept], prepend=0) > 0 for own in (is_space, is_typed))
    letters = [letters[index] for index in indices]
    owners = np.array(_ask(raw.FPDFText_GetTextObject, ctypes.c_size_t, text, indices))
    addresses, firsts, numbers = np.unique(owners, return_index=True, return_inverse=True)
    runs = _runs(text, kept[firsts].tolist(), addresses.tolist(), to_display)

    edges = _measure(raw.FPDFText_GetCharBox, text, indices, 4)  # left, right, bottom, top
    origins = _measure(raw.FPDFText_GetCharOrigin, text, indices, 2)
    one, other, foot = (
        points @ to_display[:, :2].T + to_display[:, 2]
        for points in (edges[:, ::2], edges[:, 1::2], origins)
    )
    along = np.array([run.along for run in runs])[numbers]
    up = along[:, ::-1] * (1, -1)
    # A dash or a comma gets the height of a small letter, so that it stays on its line.
    sizes = np.array([[run.size] for run in runs])[numbers]
    top = foot + up * _SMALL_LETTER * sizes
    boxes, inks = (
        np.hstack([np.minimum.reduce(own), np.maximum.reduce(own)])
        for own in ([one, other, foot, top], [one, other])
    )
    # The font of an OCR layer may have no outlines.
    inks = np.where(np.abs((other - one).prod(axis=1, keepdims=True)) > 0.01, inks, boxes)
    starts, ends = np.sort([(one * along).sum(axis=1), (other * along).sum(axis=1)], axis=0)
    outlines = (np.c_[one - foot, other - foot] / sizes).round(3).T.tolist()
    fonts = np.array([run.font for run in runs], object)[numbers].tolist()
    characters = rows_of(
        Character,
        letters,
        *(zip(*own.T.tolist(), strict=True) for own in (boxes, inks)),
        *(own.tolist() for own in (starts, ends, -(foot * up).sum(axis=1))),
        map(runs.__getitem__, numbers.tolist()),
        spaces.tolist(),
        map(hash, zip(fonts, letters, *outlines, strict=True)),
        (~typed & (np.diff(numbers, prepend=-1) != 0)).tolist(),
    )
    return list(compress(characters, np.isfinite(boxes.sum(axis=1)).tolist()))


def _ask(function: Any, result: type, text: int, indices: Iterable[int], *outs: range) -> list[Any]:
    """For each index. `outs` are addresses to write to. Plain numbers make a call far quicker."""
    kind = ctypes.CFUNCTYPE(result, ctypes.c_void_p, ctypes.c_int, *[ctypes.c_void_p] * len(outs))
    return list(map(kind(address_of(function)), repeat(text), indices, *outs))


def _measure(function: Any, text: int, indices: list[int], count: int) -> np.ndarray:
    """For a function that writes that many doubles."""
    values = np.zeros((len(indices), count))
    first = values.ctypes.data
    outs = (range(first + 8 * n, first + values.nbytes, 8 * count) for n in range(count))
    _ask(function, ctypes.c_int, text, indices, *outs)
    return values


@cache
def _letter(code: int, map_error: int) -> str:
    if code > 0x10FFFF or map_error == 1:
        return " " if code == 0x20 else UNREADABLE
    letter = _DRAWN_AS.get(code) or chr(code)
    if " " <= letter <= "~" or letter.isspace():
        return letter
    if any(first <= code <= last for first, last in _VARIANT_FORMS):
        return unicodedata.normalize("NFKC", letter)
    if letter in "\u200b\ufeff":
        return ""
    return UNREADABLE if unicodedata.category(letter) in ("Cc", "Co") else letter


def _runs(text: int, firsts: list[int], addresses: list[int], to_display: np.ndarray) -> list[Run]:
    matrices = np.zeros((len(firsts), 6), np.float32)
    places = range(matrices.ctypes.data, matrices.ctypes.data + matrices.nbytes, 24)
    _ask(raw.FPDFText_GetMatrix, ctypes.c_int, text, firsts, places)
    sizes = np.array(_ask(raw.FPDFText_GetFontSize, ctypes.c_double, text, firsts))
    across, down = to_display[:, :2] @ matrices[:, :2].T * np.copysign(1, sizes)
    angles = np.nan_to_num(np.arctan2(down, across))
    quarters = (angles / (math.pi / 2)).round()
    is_straight = np.abs(np.degrees(angles) - 90 * quarters) < _STRAIGHT
    font_of = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p)
    fonts = list(map(font_of(address_of(raw.FPDFTextObj_GetFont)), addresses))
    names = {font: _name_of(font) for font in set(fonts)}
    is_bold = {font: _BOLD.search(name) is not None for font, name in names.items()}
    return rows_of(
        Run,
        addresses,
        map(names.__getitem__, fonts),
        (np.abs(sizes) * np.hypot(*matrices[:, 2:4].T.astype(float))).tolist(),
        zip(np.cos(angles).tolist(), np.sin(angles).tolist(), strict=True),
        np.where(is_straight, quarters.astype(int) % 4, np.array(None)).tolist(),
        map(is_bold.__getitem__, fonts),
    )


def _name_of(font: int) -> bytes:
    name = ctypes.create_string_buffer(256)
    raw.FPDFFont_GetBaseFontName(ctypes.cast(font, raw.FPDF_FONT), name, len(name))
    return name.value
