"""The words and rules of a page that is only pixels, as a PDF would have given them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image, ImageFilter

from ml.tables.boxes import enclose, scaled
from ml.tables.cells import Cell
from ml.tables.grid.reader import Reading
from ml.tables.grid.recogniser import ready_recogniser
from ml.tables.pages.page import Page
from ml.tables.pages.words import Glyph, PageWord
from ml.tables.phrases.geometry import Geometry, Ruling, geometry_on
from ml.tables.phrases.graph import MOST_PHRASES
from ml.tables.pixels.images import on_light_paper, text_height
from ml.tables.pixels.printing import CAPITAL, Print
from ml.tables.tokens import UNREADABLE

_SMALLEST = 7.5  # pixels of the page's own, for a capital that can be read
_SMALLEST_SEEN = 4.5  # and of its overview, to be measured
_SIZE_STEP = 1.3
"""Sizes are known only roughly, so they are taken to be powers of this times the usual one."""
_CAPITAL, _SMALL_LETTER = 0.72, 0.52  # of a font's size
_SMALL_LETTERS = frozenset("acegmnopqrsuvwxyz.,:;-=+ ")
_DASH = 0.4  # of a capital's height, above the baseline
_INKED = 0.4  # of a phrase's strongest ink
_BOLD = 1.22  # times the usual width of a stroke
_PROBED = 12  # phrases


@dataclass(frozen=True)
class Scan:
    words: list[PageWord]
    geometry: Geometry

    @classmethod
    def of(cls, page: Page) -> Self | None:
        """None if its text is too small, turned, or in a script that `ready` does not read."""
        height = text_height(page.overview)
        scale = page.overview_scale * CAPITAL / height
        if height < _SMALLEST_SEEN or scale / page.sharp_scale > CAPITAL / _SMALLEST:
            return None
        grey = on_light_paper(page.render(scale, page.window(scale)))
        seen = Print.of(np.asarray(grey))
        if not 0 < len(seen.phrases) <= MOST_PHRASES or not (words := _words_in(grey, seen, scale)):
            return None
        shades = np.asarray(grey.reduce(4).filter(ImageFilter.MedianFilter(5)))
        ruling = Ruling(page.size, seen.uprights / scale, seen.levels / scale, shades, scale / 4)
        return cls(words, geometry_on(words, ruling))


def size_class(sizes: np.ndarray, usual: float) -> np.ndarray:
    return usual * _SIZE_STEP ** (np.log(sizes / usual) / np.log(_SIZE_STEP)).round().clip(-1)


def line_by_line(lefts: np.ndarray, baselines: np.ndarray, size: float) -> np.ndarray:
    """The order of words that nothing else is known of."""
    levels = np.unique(baselines)
    lines = np.cumsum(np.diff(levels, prepend=0) > size / 5)[levels.searchsorted(baselines)]
    return np.lexsort((lefts, lines))


def _words_in(grey: Image.Image, seen: Print, scale: float) -> list[PageWord]:
    """Empty unless most of its longer phrases are legible."""
    phrases, pixels = seen.phrases, np.asarray(grey)
    heights, widths = phrases[:, 4] - phrases[:, 1], (phrases[:, 2] - phrases[:, 0]).clip(1)
    usual = float(np.median(heights.repeat(widths)))
    longer = np.argsort(-widths)[: len(widths) // 2 + 1]
    probed = _read(grey, phrases[longer[:: len(longer) // _PROBED + 1]], usual)
    if sum(map(_is_legible, probed)) < len(probed) / 2:
        return []
    inks = [_ink_of(pixels, phrase) for phrase in phrases.tolist()]
    strokes = np.array([own.sum() / (np.abs(np.diff(own)).sum() + 1) for own in inks])
    weights = strokes / heights.clip(usual)
    is_bold = (weights > _BOLD * np.median(weights.repeat(widths))).tolist()
    words = []
    for number, own in enumerate(_read(grey, phrases, usual)):
        if own and own.text.strip(f"{UNREADABLE} "):
            words += _words(
                phrases[number].tolist(), own, inks[number], is_bold[number], usual, scale
            )
    size = usual / _CAPITAL / scale
    for x0, y0, x1, y1 in seen.dashes.tolist():
        foot = (y0 + y1) / 2 + _DASH * usual
        glyph = Glyph("-", scaled((x0, foot - usual, x1, foot), 1 / scale))
        words.append(PageWord((glyph,), size=size, baseline=foot / scale))
    lefts, feet = np.array([(word.box[0], word.baseline) for word in words]).reshape(-1, 2).T
    return [words[number] for number in line_by_line(lefts, feet, size)]


def _read(grey: Image.Image, phrases: np.ndarray, usual: float) -> list[Cell | None]:
    """Those of one size together. A short one that seems small may only lack tall letters."""
    heights = size_class(phrases[:, 4] - phrases[:, 1], usual)
    heights = np.where(phrases[:, 2] - phrases[:, 0] < 6 * usual, heights.clip(usual), heights)
    boxes = phrases[:, :4] + np.array([-4, -2, 5, 2])
    readings: list[Cell | None] = [None] * len(phrases)
    for height in np.unique(heights).tolist():
        own = np.flatnonzero(heights == height)
        x0, y0, x1, y1 = np.add(enclose(boxes[own].tolist()), (-8, -8, 8, 8)).clip(0, grey.size * 2)
        part, inside = grey.crop((x0, y0, x1, y1)), boxes[own] - (x0, y0, x0, y0)
        seen = ready_recogniser().read_boxes(part, height, inside.tolist())
        for number, cell in zip(own, seen, strict=True):
            readings[number] = cell
    return readings


def _is_legible(seen: Cell | None) -> bool:
    return seen is not None and Reading(list(seen.text), seen.confidence or 0).is_legible


def _ink_of(pixels: np.ndarray, phrase: list[int]) -> np.ndarray:
    """How far each of its pixels is from the paper at its left."""
    left, top, right, bottom, _ = phrase
    paper = pixels[top:bottom, max(0, left - 3), None].astype(np.int16)
    return np.abs(pixels[top:bottom, left:right] - paper)


def _spaces(texts: list[str], ink: np.ndarray) -> list[tuple[int, int]]:
    """The ends of the gap after each word: a wide one, about where its letters should end."""
    columns = ink.max(axis=0, initial=0)
    inked = np.flatnonzero(np.r_[True, columns[1:-1] > _INKED * columns.max(initial=0), True])
    left, letters, gaps = 0, len(" ".join(texts)), []
    for text in texts[:-1]:
        length = len(text) / letters * (inked[-1] - left)
        misses = np.abs(inked[:-1] - left - length) / np.sqrt(len(text) + 1) / CAPITAL
        best = int(np.where(inked[:-1] >= left, np.diff(inked) - 3 * misses**2, -np.inf).argmax())
        gaps.append((int(inked[best]) + 1, int(inked[best + 1])))
        left, letters = gaps[-1][1], letters - len(text) - 1
    return gaps


def _words(
    phrase: list[int], seen: Cell, ink: np.ndarray, is_bold: bool, usual: float, scale: float
) -> list[PageWord]:
    left, top, right, _, foot = phrase
    texts = seen.text.split()
    edges = [left, *(left + edge for gap in _spaces(texts, ink) for edge in gap), right]
    height = (foot - top) * (
        _CAPITAL / _SMALL_LETTER if _SMALL_LETTERS.issuperset(seen.text) else 1
    )
    size = float(size_class(np.array(height), usual)) / _CAPITAL
    return [
        PageWord(
            (Glyph(text, scaled((start, top, max(start, stop), foot), 1 / scale)),),
            certainty=(seen.confidence or 0) ** (1 / len(texts)),
            size=size / scale,
            is_bold=is_bold,
            baseline=foot / scale,
        )
        for text, start, stop in zip(texts, edges[::2], edges[1::2], strict=True)
    ]
