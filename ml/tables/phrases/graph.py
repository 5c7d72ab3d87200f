"""A page's phrases, each with its neighbours: what the layout network sees.

Lengths are in ems: the usual size of the page's text.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from zlib import crc32

import numpy as np

from ml.tables.phrases.geometry import BELOW, Geometry

FEATURES, NEIGHBOURS, TOKENS = 48, 18, 4
KINDS = "Aa0字.,:-()$%•?"
"""Of characters."""
WORD_BUCKETS = 2048
THICKEST = 0.7
"""Edges with no room for text between them are one rule."""
MOST_PHRASES = 3000
"""On a page. The search for neighbours compares each with each."""

_SPACE = 0.45  # of the words' size
_TYPED = 0.6  # the largest share of gaps without a typed space, on a page that types them
_FAR = 60  # where a rule is taken to be that is not there
_NEAREST = 8  # the neighbours that lie beside it, above it or below it come first
_STRIDES = (1, 2, 3, 5, 8, 13, 21, 34, 55, 89)
_MOST_PARTNERS = 64
_PUNCTUATION = {"Sc": "$", "Pd": "-", "Ps": "(", "Pe": ")", "Lu": "A", "Ll": "a", "Nd": "0"}
_DIGITS = re.compile(r"\d")


@dataclass(frozen=True)
class PhraseGraph:
    em: float
    firsts: np.ndarray
    """Each phrase's first word."""
    features: np.ndarray
    tokens: np.ndarray
    places: np.ndarray
    """Its box; the four rules around it; both ends of those above, below and left of it; and its
    size, weight, shade, turn in the order of drawing, and value."""
    neighbours: np.ndarray
    """-1 where there is none."""

    @property
    def boxes(self) -> np.ndarray:
        return self.places[:, :4]

    @property
    def rooms(self) -> np.ndarray:
        """The box of the nearest rules around each. It reaches far where there is none."""
        return self.places[:, 4:8]

    @property
    def middles(self) -> np.ndarray:
        return (self.places[:, :2] + self.places[:, 2:4]) / 2

    def near_pairs(self, chosen: np.ndarray, slots: int = NEIGHBOURS) -> np.ndarray:
        """(2, pairs) of neighbours among the chosen phrases."""
        others = self.neighbours[chosen, :slots]
        pairs = np.stack([chosen.repeat(slots), others.ravel()])
        return pairs[:, np.isin(pairs[1], chosen)]

    def table_pairs(self, chosen: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """Those that say where a table's lines run: at all distances, and more if one `spans`."""
        pairs = [self.near_pairs(chosen, _NEAREST)]
        x, y = self.middles[chosen].T
        for order in (np.lexsort((y, x.round())), np.lexsort((x, (2 * y).round()))):
            pairs += [np.stack([chosen[order[:-n]], chosen[order[n:]]]) for n in _STRIDES]
        wide = np.flatnonzero(spans)
        # The nearest in its own rows and columns, as far as they run.
        dx, dy = np.abs(x[wide, None] - x), np.abs(y[wide, None] - y)
        for distances in (dx + 8 * dy, 2 * dx + dy):
            partners = distances.argsort(axis=1)[:, 1 : _MOST_PARTNERS // 2]
            pairs.append(chosen[np.stack([wide.repeat(partners.shape[1]), partners.ravel()])])
        low, high = np.sort(np.hstack(pairs), axis=0)
        return np.array(np.divmod(np.unique(low * len(self.places) + high), len(self.places)))


def phrase_starts(page: Geometry) -> np.ndarray:
    """Words a space apart are one phrase, unless a rule parts them or both are figures."""
    x0, _, x1, y1 = page.boxes.T
    gaps, sizes = x0[1:] - x1[:-1], page.sizes[1:]
    is_figure = np.array([text.upper() == text.lower() for text in page.texts])
    is_figure &= np.array([_DIGITS.search(text) is not None for text in page.texts])
    goes_on = (np.abs(gaps) < _SPACE * sizes) & (np.abs(np.diff(y1)) < BELOW * sizes)
    goes_on &= ~(is_figure[1:] & is_figure[:-1]) & (page.is_turned[1:] + page.is_turned[:-1] == 0)
    # Cells may stand only a space apart. But some programs type no spaces at all.
    if np.count_nonzero(is_apart := goes_on & (page.is_apart[1:] > 0)) < _TYPED * goes_on.sum():
        goes_on &= ~is_apart
    near = np.flatnonzero(goes_on)[:, None]
    x, top, bottom = page.uprights.T
    y = y1[near] - sizes[near] / 2
    is_between = (x1[near] - 1 < x) & (x < x0[near + 1] + 1)
    goes_on[near[(is_between & (top < y - sizes[near] / 2) & (y < bottom)).any(axis=1)]] = False
    return np.flatnonzero(np.r_[True, ~goes_on])


def graph_of(page: Geometry, firsts: np.ndarray) -> PhraseGraph:
    em = float(np.median(page.sizes))
    counts = np.diff(firsts, append=len(page.texts))
    boxes = np.c_[
        np.minimum.reduceat(page.boxes[:, :2], firsts),
        np.maximum.reduceat(page.boxes[:, 2:], firsts),
    ]
    shares = boxes / np.tile(page.size, 2)
    boxes = (boxes / em).astype(np.float32)
    sizes = np.log(np.maximum.reduceat(page.sizes, firsts) / em)
    bold = np.add.reduceat(page.is_bold.astype(float), firsts) / counts
    shades = page.shades[firsts] / 255
    words = [page.texts[start:stop] for start, stop in pairwise([*firsts, len(page.texts)])]
    tokens, wording, values = map(np.array, zip(*map(_wording, words), strict=True))
    left, right, above, below = (
        own for axis in (0, 1) for own in _rules_around(boxes, page.rules[axis] / em, axis)
    )
    reaches = np.hstack(
        [
            own - boxes[:, [edge, 1 - edge % 2, 3 - edge % 2, edge]]
            for own, edge in ((left, 0), (right, 2), (above, 1), (below, 3))
        ]
    )
    is_ruled = np.abs(reaches[:, ::4]) < _FAR / 2
    features = np.c_[
        np.arcsinh(2 * reaches) / 2 * is_ruled.repeat(4, axis=1),
        is_ruled,
        np.log1p(np.abs(boxes[:, 2:] - boxes[:, :2])),
        shares,
        np.log1p((boxes[:, 0] - boxes[:, 0].min(), boxes[:, 2].max() - boxes[:, 2])).T / 2,
        np.exp(-20 * np.abs(shares[:, 0] + shares[:, 2] - 1)),
        (3 * sizes).clip(-3, 3),
        bold,
        page.is_turned[firsts],
        1 - shades,
        np.abs(shades - np.median(shades)) > 0.01,
        np.log(counts),
        wording,
    ]
    rules = [own[:, :1] for own in (left, above, right, below)]
    ends = [own[:, 1:3] for own in (above, below, left)]
    places = np.c_[boxes, *rules, *ends, sizes, bold, shades, np.arange(len(boxes)), values]
    features, places = (np.nan_to_num(own).astype(np.float32) for own in (features, places))
    return PhraseGraph(em, firsts, features, tokens, places, _neighbours(boxes, places[:, 5:8:2]))


class _Kinds(dict[int, str]):
    def __missing__(self, code: int) -> str:
        letter = chr(code)
        category = unicodedata.category(letter)
        other = "字" if letter.isalpha() else "•" if category[0] in "SC" or letter in "·*" else "?"
        self[code] = letter if letter in KINDS else _PUNCTUATION.get(category, other)
        return self[code]


_KINDS = _Kinds({ord(";"): ",", ord("−"): "-", 0x0E: "", 0x0F: ""})


def _wording(words: list[str]) -> tuple[list[int], list[float], float]:
    """Its tokens, its features, and its value if it may be the number of a page."""
    text = "".join(words)
    kinds = text.translate(_KINDS) or "?"
    tokens = [KINDS.index(kinds[0]), len(KINDS) + KINDS.index(kinds[-1])]
    tokens += [_bucket(words[0]), _bucket(words[-1]) + WORD_BUCKETS]
    value = float(text) if text.isdecimal() and len(text) < 5 else 0.0
    features = [kinds.count(kind) / len(kinds) for kind in "Aa0字"]
    features += [kind in kinds for kind in "0.,:-"]
    features += [len(kinds) == 1, 0 < value < 1000, 1900 < value < 2100]
    features.append(sum(word[:1].isupper() for word in words) / len(words))
    return tokens, features, value


@cache
def _bucket(word: str) -> int:
    shape = _DIGITS.sub("0", word.lower())[:12]
    return 2 * len(KINDS) + crc32(shape.encode(errors="replace")) % WORD_BUCKETS


def _rules_around(boxes: np.ndarray, rules: np.ndarray, axis: int) -> list[np.ndarray]:
    """Before and after each: the nearest rule's place and its ends, and the place of the next."""
    middles = (boxes[:, :2] + boxes[:, 2:]) / 2
    along, across = middles[:, axis, None], middles[:, 1 - axis, None]
    place, start, stop = np.r_[rules, [[0, np.inf, 0]]].T.astype(np.float32)
    passes = (start < across) & (across < stop)
    if axis:  # but for underlining
        is_short = stop - start < boxes[:, 2:3] - boxes[:, :1] + 0.3
        passes &= ~(is_short & (place < boxes[:, 3:] + 0.1) & (place > boxes[:, 1:2]))
    found = []
    for sign in (-1, 1):
        distances = np.where(passes & (sign * (place - along) > 0), sign * (place - along), np.inf)
        nearest, least = distances.argmin(axis=1), distances.min(axis=1, keepdims=True)
        beyond = np.where(distances > least + 0.5, distances, np.inf).min(axis=1, keepdims=True)
        ends = np.where(np.isfinite(least), np.c_[start[nearest], stop[nearest]], across)
        first, second = (along + sign * np.minimum(own, 2 * _FAR) for own in (least, beyond))
        found.append(np.c_[first, ends, second])
    return found


def _neighbours(boxes: np.ndarray, rules: np.ndarray) -> np.ndarray:
    """`rules` are those above and below each."""
    x0, y0, x1, y1 = boxes.T
    right, down = x0 - x1[:, None], y0 - y1[:, None]  # the gaps from each to each
    beside = np.maximum(right, right.T)
    lower = (y0 + y1) / 2 - (y0 + y1)[:, None] / 2
    in_line = np.maximum(down, down.T) < -0.6
    is_lower = (lower > 0) & ~in_line

    def nearest(costs: np.ndarray) -> np.ndarray:
        best = costs.argmin(axis=1)
        return np.where(np.isfinite(costs[np.arange(len(costs)), best]), best, -1)

    after = np.where(in_line & (x0 > x0[:, None]), right, np.inf)
    under = np.where(is_lower & (beside < 0), down, np.inf)
    aslant = np.where(~in_line & (right > -0.2), right / 4 + np.abs(lower), np.inf)
    next_line = np.where(is_lower, down + beside / 100, np.inf)
    slots = [nearest(after.T), nearest(after)]
    slots += [nearest(own + tie) for tie in (x0 / 200, -x1 / 200) for own in (under.T, under)]
    slots += [nearest(own) for costs in (aslant, next_line) for own in (costs.T, costs)]
    numbers = np.arange(len(boxes))
    slots += [numbers - 1, np.r_[numbers[1:], -1]]
    # The ends of its line, and the fourth above it and below it.
    slots += [_followed(slots[slot], doublings) for slot, doublings in enumerate((6, 6, 2, 2))]
    # From within a long cell, what lies beyond its rules.
    for side, slot in enumerate(slots[2:4]):
        is_parted = (rules[:, side] - y0[slot]) * (rules[:, side] - y0) < 0
        last = _followed(np.where(is_parted, -1, slot), 7)
        last = np.where(last < 0, numbers, last)
        beyond = np.where(slot[last] < 0, last, slot[last])
        slots.append(np.where(beyond == numbers, -1, beyond))
    return np.stack(slots, axis=1)


def _followed(slot: np.ndarray, doublings: int) -> np.ndarray:
    """The neighbour's neighbour and so on, or the last that there is."""
    numbers = np.arange(len(slot))
    far = np.where(slot < 0, numbers, slot)
    for _ in range(doublings):
        far = far[far]
    return np.where(far == numbers, -1, far)
