"""Puts the characters of a PDF's page together into words."""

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
from ml.tables.pages.words import LOWER, RAISE, Glyph, PageWord
from ml.tables.tokens import UNREADABLE

# All are shares of the font's size.
_GAP = 0.5
_SAME_LINE = 0.6
_RAISED, _SMALLER = 0.2, 0.85
_SMALL_LETTER = 0.5
_STRAIGHT = 10  # degrees
_LEADER = re.compile(r"[.·…_]{4,}|…{2,}")
_DRAWN_AS = {
    0x02: "-",  # PDFium's marks for a hyphen at the end of a line
    0xFFFE: "-",
    0xAD: "-",
    0xF0B7: "•",  # the bullets of Symbol and Wingdings
    0xF0A7: "▪",
}
_VARIANT_FORMS = ((0x2F00, 0x2FDF), (0xFB00, 0xFDFF), (0xFE70, 0xFEFC))
"""Radicals, ligatures and Arabic shapes, which stand for plain characters."""


class _Run(NamedTuple):
    number: int
    size: float
    along: tuple[float, float]
    """The direction of writing on the displayed page."""
    quarters: int | None
    is_hidden: bool


class _Character(NamedTuple):
    text: str
    box: Box
    start: float
    end: float
    """Both along its line."""
    baseline: float
    run: _Run
    follows_space: bool


def read_words(page: pypdfium2.PdfPage, to_display: np.ndarray) -> list[PageWord]:
    with closing(page.get_textpage()) as text:
        if text.count_chars() > MAX_PAGE_CHARACTERS:
            raise BadRecord(f"it has more characters than the limit of {MAX_PAGE_CHARACTERS:,}")
        groups = list(_grouped(_characters(text.raw, to_display)))
    return [word for group in groups for word in _without_leaders(_as_word(group))]


def _characters(text: raw.FPDF_TEXTPAGE, to_display: np.ndarray) -> Iterator[_Character]:
    (a, b, c), (d, e, f) = to_display.tolist()
    left, right, bottom, top, x, y = (ctypes.c_double() for _ in range(6))
    runs: dict[int | None, _Run] = {}
    follows_space = False
    for index in range(raw.FPDFText_CountChars(text)):
        letter = _letter(text, index)
        if letter.isspace():
            follows_space = True
        if not letter.strip():
            continue
        owner = ctypes.cast(raw.FPDFText_GetTextObject(text, index), ctypes.c_void_p).value
        if owner not in runs:
            runs[owner] = _run(text, index, len(runs), to_display)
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
            yield _Character(letter, box, start, end, baseline, run, follows_space)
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


def _run(text: raw.FPDF_TEXTPAGE, index: int, number: int, to_display: np.ndarray) -> _Run:
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text, index, matrix)
    font_size = raw.FPDFText_GetFontSize(text, index)
    across, down = (to_display[:, :2] @ (matrix.a, matrix.b) * math.copysign(1, font_size)).tolist()
    angle = math.atan2(down, across)
    quarters = round(angle / (math.pi / 2))
    is_straight = abs(math.degrees(angle) - 90 * quarters) < _STRAIGHT
    mode = raw.FPDFTextObj_GetTextRenderMode(raw.FPDFText_GetTextObject(text, index))
    return _Run(
        number,
        abs(font_size) * math.hypot(matrix.c, matrix.d),
        (math.cos(angle), math.sin(angle)),
        quarters % 4 if is_straight else None,
        mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE,
    )


def _grouped(characters: Iterator[_Character]) -> Iterator[list[_Character]]:
    group: list[_Character] = []
    for character in characters:
        if group and not _goes_on(group[-1], character):
            yield group
            group = []
        group.append(character)
    if group:
        yield group


def _goes_on(last: _Character, new: _Character) -> bool:
    if last.run.quarters != new.run.quarters:
        return False
    # A Type 3 font may state any size, so the glyphs' own widths count too.
    size = max(last.run.size, new.run.size, last.end - last.start, new.end - new.start)
    gap = max(new.start - last.end, last.start - new.end)
    if abs(new.baseline - last.baseline) > _SAME_LINE * size or gap > _GAP * size:
        return False
    # PDFium makes up a space before many a superscript.
    return not new.follows_space or (_is_raised(new, last) and gap < _GAP * size / 2)


def _is_raised(character: _Character, level: _Character) -> bool:
    is_higher = level.baseline - character.baseline > _RAISED * level.run.size
    return is_higher and character.run.size < _SMALLER * level.run.size


def _as_word(group: list[_Character]) -> PageWord:
    level = max(group, key=lambda character: character.run.size)
    glyphs: list[Glyph] = []
    for character in group:
        text = character.text
        if "\udc00" <= text <= "\udfff" and glyphs:  # the second half of a rare character
            text = glyphs.pop().text + text
        elif _is_raised(character, level):
            text = f"{RAISE}{text}{LOWER}"
        glyphs.append(Glyph(text, character.box, character.run.number))
    whole = (Glyph(_paired(text), box, run) for text, box, run in glyphs)
    return PageWord(tuple(whole), level.run.quarters, level.run.is_hidden)


def _paired(text: str) -> str:
    """Joins the two halves of each surrogate pair, and replaces a half that stands alone."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _without_leaders(word: PageWord) -> Iterator[PageWord]:
    """What stands before and after a row of dots."""
    letters = "".join(glyph.text[0] for glyph in word.glyphs)
    start = 0
    for first, after in (*(m.span() for m in _LEADER.finditer(letters)), (len(letters), 0)):
        if first > start:
            yield PageWord(word.glyphs[start:first], word.quarters, word.is_hidden)
        start = after
