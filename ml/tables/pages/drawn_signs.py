"""Signs that a PDF draws as strokes or pictures, and that its text therefore lacks."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

from ml.tables.boxes import Box, middle, moved, scaled, turned, turned_back
from ml.tables.pages.words import Glyph, PageWord, main_direction

_EDGE = 40  # a change of grey
# All in heights of the text.
_LARGEST = 2.5
_BESIDE = 0.8
_MOST = 2000  # spots; more are a picture's grain


def with_drawn_signs(words: list[PageWord], background: np.ndarray, scale: float) -> list[PageWord]:
    """A tick or a cross becomes a word, and a minus joins its number.

    Other ink that touches a number joins it as a glyph without text, for the reader to look at.
    `background` is the page without text.
    """
    height = float(np.median([word.height for word in words]))
    spots = _spots(background, _LARGEST * height * scale)
    if not 0 < len(spots) <= _MOST:
        return words
    if quarters := main_direction(words):
        size = background.shape[1] / scale, background.shape[0] / scale
        upright = [
            word.moved(partial(turned, size=size, quarters=quarters), quarters) for word in words
        ]
        back = partial(turned_back, size=size, quarters=quarters)
        signed = with_drawn_signs(upright, np.rot90(background, quarters), scale)
        return [word.moved(back, -quarters) for word in signed]
    words = list(words)
    boxes = np.array([word.box for word in words])
    # The others are a dashed rule, or letters as outlines.
    is_alone = _in_line(spots, spots, _BESIDE * height * scale).sum(axis=1) < 2
    for spot in spots[is_alone].tolist():
        if not (found := _sign(background, spot, height * scale)):
            continue
        sign, box = found[0], scaled(found[1], 1 / scale)
        if sign in ("✓", "✗"):
            if not _in_line(boxes, np.array([box]), 0).any():
                words.append(PageWord((Glyph(sign, box),)))
            continue
        near = np.flatnonzero(_in_line(boxes, np.array([box]), _BESIDE * height))
        for number in sorted(near, key=lambda n: -boxes[n, 0]):  # a sign leads, sooner than trails
            if whole := _signed(words[number], sign, box):
                words[number] = whole
                break
    return words


def _spots(grey: np.ndarray, largest: float) -> np.ndarray:
    """The boxes of small things that touch nothing. Of one inside another, only the inner."""
    # Without text, most rows are like the one above, and two of each kind have all their edges.
    differs = np.r_[True, (grey[1:] != grey[:-1]).any(axis=1), True]
    rows = np.flatnonzero(differs[:-1] | differs[1:])
    pixels = grey[rows].astype(np.int16)
    edges = np.abs(pixels[:-1, :-1] - pixels[1:, 1:]) > _EDGE
    edges |= np.abs(pixels[1:, :-1] - pixels[:-1, 1:]) > _EDGE
    found = ndimage.find_objects(ndimage.label(edges, np.ones((3, 3)))[0]) if edges.any() else []
    spots = np.array(
        [(x.start, rows[y.start], x.stop + 1, rows[y.stop] + 1) for y, x in found]
    ).reshape(-1, 4)
    spots = spots[(spots[:, 2:] - spots[:, :2]).max(axis=1) <= largest + 2]
    if len(spots) > _MOST:
        return spots
    (x0, y0, x1, y1), (left, top, right, bottom) = spots.T, spots.T[:, :, None]
    return spots[~((left < x0) & (top < y0) & (x1 < right) & (y1 < bottom)).any(axis=1)]


def _in_line(boxes: np.ndarray, others: np.ndarray, gap: float) -> np.ndarray:
    """(others, boxes)"""
    (x0, y0, x1, y1), (left, top, right, bottom) = boxes.T, others.T[:, :, None]
    return (x0 < right + gap) & (left - gap < x1) & (y0 < bottom) & (top < y1)


def _sign(grey: np.ndarray, spot: list[int], height: float) -> tuple[str, Box] | None:
    """Its text, which is empty for a shape that is not known, and the box of its ink."""
    patch = grey[spot[1] : spot[3], spot[0] : spot[2]].astype(int)
    ink = np.abs(patch - np.median(np.r_[patch[0], patch[-1], patch[:, 0], patch[:, -1]]))
    rows, columns = np.nonzero(ink > ink.max() / 2)
    if not len(rows):
        return None
    left, top, right, bottom = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    box = moved((float(left), float(top), float(right), float(bottom)), spot[0], spot[1])
    wide, high = right - left, bottom - top
    if wide >= max(2 * high, 0.3 * height) and high <= max(2, 0.25 * height):
        return "-", box
    if min(wide, high) < max(5, 0.5 * height):
        return "", box
    points = np.c_[(columns - left + 0.5) / wide, (rows - top + 0.5) / high]
    foot = points[points[:, 1] == points[:, 1].max(), 0].mean(), 1
    tip = 0, points[points[:, 0] == points[:, 0].min(), 1].mean()
    if foot[0] < 0.55 and tip[1] > 0.25 and _is_made_of(points, [(tip, foot), (foot, (1, 0))]):
        return "✓", box
    return "✗" if _is_made_of(points, [((0, 0), (1, 1)), ((0, 1), (1, 0))]) else "", box


def _is_made_of(points: np.ndarray, strokes: list) -> bool:
    """Whether all the ink is near these strokes, and they have ink all along."""
    along = np.concatenate([np.linspace(start, end, 12) for start, end in strokes])
    distances = np.linalg.norm(points[:, None] - along, axis=2)
    return bool(np.mean(distances.min(axis=1) < 0.2) > 0.95 and distances.min(axis=0).max() < 0.2)


def _signed(word: PageWord, sign: str, box: Box) -> PageWord | None:
    """None unless it is a number with the sign beside it, at the height of its digits."""
    if word.quarters != 0 or not any(map(str.isdecimal, word.text)):
        return None
    x, y = middle(box)
    if sign and not 0.2 < (y - word.box[1]) / word.height < 0.8:
        return None
    # A stroke through a glyph strikes it out, and is no sign.
    if any(own[0] < x < own[2] for _, own, *_ in word.glyphs):
        return None
    place = sum(own[0] < x for _, own, *_ in word.glyphs)
    return replace(word, glyphs=(*word.glyphs[:place], Glyph(sign, box), *word.glyphs[place:]))
