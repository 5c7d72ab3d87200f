"""A page as words, rules and fills. Axis 0 is x, and axis 1 is y."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import groupby
from statistics import median
from typing import Any, NamedTuple, Self

import numpy as np

from ml.tables.boxes import Box, middle, turned
from ml.tables.pages.word_breaks import without_leaders
from ml.tables.pages.words import PageWord

ABOVE, BELOW = 0.75, 0.2
"""How far a word's box reaches from its baseline, as shares of its size, whatever its letters."""
_WATERMARK = 4.5  # times the usual height of a word
_STEP = 6  # grey levels between two pixels
_DOT_GAP = 3  # pixels between the dots of one rule
_SHORTEST = 0.9  # sizes of the text
_STROKE = 1.4  # times that
_MOST_RULES = 1500  # along one axis; more are a picture's grain


@dataclass(frozen=True)
class Geometry:
    """The words are in the order in which the page draws them."""

    size: np.ndarray
    texts: list[str]
    boxes: np.ndarray
    sizes: np.ndarray
    is_bold: np.ndarray
    is_turned: np.ndarray
    is_apart: np.ndarray
    shades: np.ndarray
    """The grey behind each word, from 0 to 255."""
    uprights: np.ndarray
    """x, top and bottom of each rule or border of a fill."""
    levels: np.ndarray
    """y, left and right of each."""

    @property
    def rules(self) -> tuple[np.ndarray, np.ndarray]:
        """By the axis that they cut."""
        return self.uprights, self.levels

    def to_dict(self) -> dict[str, Any]:
        return {
            name: own if name == "texts" else np.round(own.astype(float), 2).ravel().tolist()
            for name, own in vars(self).items()
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        widths = {"boxes": (-1, 4), "uprights": (-1, 3), "levels": (-1, 3)}
        arrays = {
            name: np.array(stored[name], np.float32).reshape(widths.get(name, -1))
            for name in (each.name for each in fields(cls) if each.name != "texts")
        }
        return cls(texts=stored["texts"], **arrays)


class Ruling(NamedTuple):
    """What a page has besides its text."""

    size: tuple[float, float]
    uprights: np.ndarray
    levels: np.ndarray
    background: np.ndarray
    """Its grey picture, at `scale`."""
    scale: float


def legible_words(words: Sequence[PageWord]) -> list[PageWord]:
    """Less the hidden ones, watermarks, and rows of dots."""
    shown = [word for word in words if not word.is_hidden and word.quarters is not None]
    largest = _WATERMARK * median(word.height for word in shown) if shown else 0
    return without_leaders([word for word in shown if word.height <= largest])


def geometry_of(
    words: Sequence[PageWord], background: np.ndarray, scale: float, quarters: int = 0
) -> Geometry:
    """Of the page once it is turned. `background` is its grey picture without text, at `scale`."""
    size = background.shape[1] / scale, background.shape[0] / scale
    background = np.rot90(background, quarters)
    shortest = _SHORTEST * scale * median(map(_size_of, words))
    levels = _rules(background, shortest)
    uprights = _without_strokes(
        _rules(np.ascontiguousarray(background.T), shortest), levels, shortest
    )
    return geometry_on(
        words, Ruling(size, uprights / scale, levels / scale, background, scale), quarters
    )


def geometry_on(words: Sequence[PageWord], ruling: Ruling, quarters: int = 0) -> Geometry:
    """All of the `ruling` but its size is turned already."""
    size, uprights, levels, background, scale = ruling
    words = _cut_by(uprights, words, partial(turned, size=size, quarters=quarters), quarters)
    boxes = np.array([turned(word.box, size, quarters) for word in words]).reshape(-1, 4)
    is_turned = np.array([word.quarters != quarters for word in words], bool)
    sizes = np.array(list(map(_size_of, words)))
    top = (0, size[0], size[1], 0)[quarters]
    baselines = np.array([np.nan if w.baseline is None else top + w.baseline for w in words])
    baselines = np.where(np.isnan(baselines), boxes[:, 3], baselines)
    boxes[~is_turned, 1::2] = (baselines[:, None] + np.outer(sizes, (-ABOVE, BELOW)))[~is_turned]
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2 * scale).astype(int).T
    return Geometry(
        np.divide(background.shape[::-1], scale),
        [word.text for word in words],
        boxes,
        sizes,
        np.array([word.is_bold for word in words], bool),
        is_turned,
        np.array([word.is_apart for word in words], bool),
        background[y.clip(0, len(background) - 1), x.clip(0, background.shape[1] - 1)],
        uprights,
        levels,
    )


def with_rules_in(page: Geometry, box: Box) -> Geometry:
    cut = []
    for axis, rules in enumerate(page.rules):
        (low, high), (start, stop) = box[axis::2], box[1 - axis :: 2]
        slack = np.median(page.sizes) / 2
        own = rules[(low - slack < rules[:, 0]) & (rules[:, 0] < high + slack)]
        own = np.c_[own[:, 0], own[:, 1:].clip(start, stop)]
        cut.append(own[own[:, 1] < own[:, 2]])
    return replace(page, uprights=cut[0], levels=cut[1])


def _size_of(word: PageWord) -> float:
    """A Type 3 font may state any size, and a drawn sign has none."""
    return max(word.size, word.height / 1.3, 0.1)


def _cut_by(
    uprights: np.ndarray, words: Sequence[PageWord], turn: Callable[[Box], Box], quarters: int
) -> list[PageWord]:
    """Texts that fill their cells run into one word, across the rule between them."""
    x0, y0, x1, y1 = np.array([turn(word.box) for word in words]).T[:, :, None]
    x, top, bottom = uprights.T
    crosses = (x0 < x) & (x < x1) & (top < y0) & (y1 < bottom)
    parts = list(words)
    for number in np.flatnonzero(crosses.any(axis=1))[::-1].tolist():
        if (word := words[number]).quarters == quarters:
            rules = sorted(x[crosses[number]].tolist())
            own = groupby(word.glyphs, lambda g, at=rules: bisect(at, middle(turn(g.box))[0]))  # type: ignore[misc]
            parts[number : number + 1] = [replace(word, glyphs=tuple(each)) for _, each in own]
    return parts


def _without_strokes(uprights: np.ndarray, levels: np.ndarray, shortest: float) -> np.ndarray:
    """One that is as short as a drawn bracket is a rule only if it meets another."""
    short = np.flatnonzero(uprights[:, 2] - uprights[:, 1] < _STROKE * shortest)
    (x, top, bottom), (y, left, right) = uprights[short].T[:, :, None], levels.T
    meets = (left - 2 < x) & (x < right + 2) & (top - 2 < y) & (y < bottom + 2)
    return np.delete(uprights, short[~meets.any(axis=1)], axis=0)


def _rules(grey: np.ndarray, shortest: float) -> np.ndarray:
    """From the picture, so that what is covered or clipped is none, however it was drawn."""
    steps = np.maximum(grey[1:], grey[:-1]) - np.minimum(grey[1:], grey[:-1]) > _STEP
    width = grey.shape[1] + _DOT_GAP + 1
    rows = np.flatnonzero(steps.any(axis=1))
    places = np.flatnonzero(np.pad(steps[rows], ((0, 0), (0, _DOT_GAP + 1))))
    if not len(places):
        return np.zeros((0, 3))
    ends = np.flatnonzero(np.diff(places) > _DOT_GAP + 1)
    starts, stops = places[np.r_[0, ends + 1]], places[np.r_[ends, -1]] + 1
    longest = np.argsort(starts - stops, kind="stable")[:_MOST_RULES]
    longest = longest[(stops - starts)[longest] >= shortest]
    row, start = np.divmod(starts[longest], width)
    return np.c_[rows[row] + 1, start, start + (stops - starts)[longest]]
