"""Which characters a page shows: those whose drawing changes its picture.

The page is drawn with its text and without. That one test covers whatever hides text: a box on
top, a clip, a layer that is off, the paper's own colour. Runs that lie on each other are drawn
apart, so that none gets the credit for another's ink.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ml.tables.pages.characters import Character

Draw = Callable[[Collection[int] | None], np.ndarray]
"""The grey picture with only the runs at these addresses, or with all text."""

_CHANGE = 3  # of grey: the least that shows that something was drawn
_FAINTEST = 25  # the least contrast that can be seen
_CORE = 0.2  # of a glyph's size: its rim, which a neighbour's ink may reach
_OVERLAP = 0.25  # of the smaller glyph's width and height
_TWIN, _SHADOW = 0.12, 0.25  # of the font's size: how far a glyph's second drawing is moved
_MOST_LAYERS = 6
_NEIGHBOURS = 8
_CJK = "\u2e80"  # from here on, a glyph may be hollow
_WATERMARK = 3  # times the usual size


@dataclass(frozen=True)
class Sight:
    """For each character."""

    shows: np.ndarray
    is_twin: np.ndarray
    """It shows, as the second drawing of an earlier one."""
    lies_on_ink: np.ndarray
    """Though it does not show, what is no text has ink there, as a scan has under its OCR."""
    covers: list[list[int]]
    """Pairs of one that shows, and one in the same place that does not."""
    background: np.ndarray
    """The picture without text."""


def look(characters: Sequence[Character], boxes: np.ndarray, draw: Draw) -> Sight:
    """`boxes` are those of their ink, in the picture's pixels."""
    runs = np.array([each.run.address for each in characters])
    near = _neighbours(boxes)
    shared = _shared(*boxes[near])
    smaller = (boxes[:, 2:] - boxes[:, :2])[near].min(axis=0)
    overlap = (shared > _OVERLAP * smaller).all(axis=1)
    are_apart = np.not_equal(*runs[near])
    # Once text lies on text, even a glyph that only touches another could be mistaken for it.
    touch = (shared > -1).all(axis=1) & are_apart & (overlap & are_apart).any()
    layers = _layers(characters, *runs[near[:, touch]].tolist())

    background = draw(())
    cores = _cores(characters, boxes, background.shape)
    rims = _windows(boxes + np.array([-1, -1, 1, 1]), background.shape)
    whole = _change(draw(None), background)
    shows, is_near, is_clear = np.zeros((3, len(boxes)), bool)
    for layer in layers:
        own = np.isin(runs, list(layer))
        change = _change(draw(layer), background) if len(layers) > 1 else whole
        shows[own] = np.logical_and(*_holds(change >= _CHANGE, *cores[:, own]))
        if (unseen := own & ~shows).any():
            [is_near[unseen]] = _holds(change >= _CHANGE, rims[unseen])
        [is_clear[own]] = _holds(change >= _FAINTEST, rims[own])
    # Faintness is a run's, since a thin point is fainter than the digits around it.
    shows &= np.isin(runs, runs[is_clear])

    on, under = np.hstack([near[:, overlap], near[::-1, overlap]])
    is_free = ~shows & ~np.isin(np.arange(len(boxes)), under[shows[on]])
    lies_on_ink = is_free
    if is_free.any():
        # PDFium lists only the first of two like glyphs in one place, though the second may show.
        unclaimed = whole >= _FAINTEST
        for x0, y0, x1, y1 in rims[shows].tolist():
            unclaimed[y0:y1, x0:x1] = False
        shows |= is_free & np.logical_and(*_holds(unclaimed, *cores))
        # And it places the letters of a spelt-out text only roughly.
        shows[1:-1] |= (is_free & is_near)[1:-1] & shows[:-2] & shows[2:] & (runs[:-2] == runs[2:])
        edges = _change(background, np.roll(background, 2, axis=1)) >= _FAINTEST
        lies_on_ink = is_free & ~shows & _holds(edges, rims)[0]
    covers = np.c_[on, under][shows[on] & ~shows[under]].tolist()
    return Sight(shows, _twins(characters, shows, *near), lies_on_ink, covers, background)


def _neighbours(boxes: np.ndarray) -> np.ndarray:
    """(2, pairs) that may touch, the earlier first: those side by side in a band of the page."""
    middles = (boxes[:, :2] + boxes[:, 2:]) / 2
    band = 1.5 * max(1, np.median((boxes[:, 2:] - boxes[:, :2]).max(axis=1)))
    pairs = []
    for shift in (0, 0.5):
        order = np.lexsort((middles[:, 0], np.floor(middles[:, 1] / band + shift)))
        pairs += [np.stack([order[:-n], order[n:]]) for n in range(1, _NEIGHBOURS + 1)]
    first, second = np.sort(np.hstack(pairs), axis=0)
    are_near = (_shared(boxes[first], boxes[second]) > -band / 5).all(axis=1)
    pairs_as_one = np.unique(first[are_near] * len(boxes) + second[are_near])
    return np.array(np.divmod(pairs_as_one, len(boxes)))


def _shared(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The width and the height that they have in common. A gap counts below zero."""
    return np.minimum(one[:, 2:], other[:, 2:]) - np.maximum(one[:, :2], other[:, :2])


def _layers(characters: Sequence[Character], ones: list[int], others: list[int]) -> list[set[int]]:
    """The runs, in few sets in which no two touch. Watermarks have the last one to themselves."""
    touching = defaultdict(set)
    for one, other in zip(ones + others, others + ones, strict=True):
        touching[one].add(other)
    usual = np.median([each.run.size for each in characters])
    layers: list[set[int]] = [set() for _ in range(_MOST_LAYERS + 1)]
    for run in dict.fromkeys(each.run for each in characters):
        if run.quarters is None or run.size > _WATERMARK * usual:
            layers[-1].add(run.address)
        else:
            free = (layer for layer in layers[:-1] if layer.isdisjoint(touching[run.address]))
            next(free, layers[-2]).add(run.address)
    return [layer for layer in layers if layer]


def _twins(
    characters: Sequence[Character], shows: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Text is drawn twice to make it bold, or to give it a shadow."""
    texts = np.array([each.text for each in characters])
    alike = (texts[first] == texts[second]) & shows[first] & shows[second]
    sure, maybe = set(), set()
    for pair in zip(first[alike].tolist(), second[alike].tolist(), strict=True):
        one, other = (characters[index] for index in pair)
        if (one.run, one.ink) == (other.run, other.ink):  # two letters of one ligature
            continue
        size = max(one.run.size, one.end - one.start)
        distance = max(abs(one.start - other.start), abs(one.baseline - other.baseline))
        is_next = pair[1] == pair[0] + 1 and not one.text.isdecimal()  # as in a slanted "ff"
        if distance < (_TWIN * size if is_next else max(_TWIN * size, (one.end - one.start) / 2)):
            sure.add(pair)
        elif distance < _SHADOW * size and not is_next:
            maybe.add(pair)
    while more := {(a, b) for a, b in maybe - sure if {(a - 1, b - 1), (a + 1, b + 1)} & sure}:
        sure |= more
    is_twin = np.zeros(len(characters), bool)
    is_twin[[later for _, later in sure]] = True
    return is_twin


def _cores(
    characters: Sequence[Character], boxes: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """Two windows for each: its middle columns and its middle rows, if its script has ink there."""
    has_core = np.array([(each.text < _CJK, each.text.isascii()) for each in characters])
    has_core &= np.array([[each.text.isalnum()] for each in characters])  # unlike a colon
    sides = boxes[:, 2:] - boxes[:, :2]
    rims = np.where(sides < 3, -0.5, _CORE * sides * has_core)  # a thin stroke may be shifted
    insets = (np.where(axis, rims, rims.clip(max=0)) for axis in ((1, 0), (0, 1)))
    return np.stack([_windows(boxes + np.c_[own, -own], shape) for own in insets])


def _windows(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    whole = np.c_[np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]
    return whole.clip(0, shape[::-1] * 2).astype(int)


def _change(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.maximum(one, other) - np.minimum(one, other)


def _holds(mask: np.ndarray, *windows: np.ndarray) -> np.ndarray:
    """For each set of windows, whether each has a pixel of the mask."""
    x0, y0, x1, y1 = np.vstack(windows).T
    heights = y1 - y0
    owners = np.repeat(np.arange(len(heights)), heights)
    rows = np.arange(len(owners)) - np.repeat(np.cumsum(heights) - heights - y0, heights)
    places = np.flatnonzero(mask)
    left, right = (np.searchsorted(places, rows * mask.shape[1] + x[owners]) for x in (x0, x1))
    return (np.bincount(owners, right - left, len(heights)) > 0).reshape(len(windows), -1)
