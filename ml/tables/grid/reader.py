"""A saved reader: from strips of any number and length to their text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, product
from typing import NamedTuple

import numpy as np
from PIL import Image

from ml.tables.grid.ctc import BLANK, FRAME_WIDTH, best_path, chances, stack_strips
from ml.tables.networks import Network
from ml.tables.pixels.images import resize
from ml.tables.pixels.strips import Strip, in_pieces
from ml.tables.tokens import UNREADABLE
from ml.tables.vocabulary import Vocabulary

_STRIPS_AT_ONCE = 32
_COLUMNS_AT_ONCE = 16_000
"""Of pixels, in all the strips that the reader takes together."""
_MOST_PADDING = 48  # pixels
_SURE = 0.95  # below this certainty, a strip is looked at again
_STRETCHES = (0.93, 1.1)
_LONG = 300  # pixels
_CONTEXT = 24  # frames on each side of a word, which show how high its line's letters are
_LEGIBLE = 0.85  # the chance of a character, as a geometric mean

# In many fonts a capital I and a small l are one shape, and only their word tells them apart.
_NO_SMALL_L = re.compile(
    r"\b(?!ltrs?\b|lnc[A-Z]|lmax|lmin)l(?=[cdfmnrst][a-z]{2})"  # as in Item and Income
    r"|(?<=[A-Z]{2})l(?=[A-Z]{2})|\bl(?=[A-Z]{3}|D\b)"  # among capitals
)


@dataclass(frozen=True)
class Reading:
    tokens: list[str]
    certainty: float

    @property
    def text(self) -> str:
        """Without the tokens that are tags, such as `<b>`."""
        return "".join(token for token in self.tokens if len(token) == 1)

    @property
    def is_legible(self) -> bool:
        is_sure = self.certainty >= _LEGIBLE ** max(2, len(self.tokens))
        return is_sure and UNREADABLE not in self.tokens


class _Word(NamedTuple):
    """Or all of a short strip."""

    strip: int
    start: int
    stop: int
    """Both are frames."""
    is_part: bool


class CellReader:
    def __init__(
        self, network: Network, vocabulary: Vocabulary, is_deep: bool, knows_unreadable: bool
    ) -> None:
        self.network, self._vocabulary = network, vocabulary
        [self._space] = vocabulary.encode(" ")
        self.is_deep, self.knows_unreadable = is_deep, knows_unreadable

    def read(self, strips: Sequence[np.ndarray]) -> list[Reading]:
        """In pieces, since the cost of a confidence grows with the square of a strip's length."""
        pieces = [in_pieces(strip) for strip in strips]
        parts = iter(self._read_pieces([piece for own in pieces for piece in own]))
        readings = []
        for own in pieces:
            tokens, certainty = next(parts)
            for more, chance in islice(parts, len(own) - 1):
                tokens += [" ", *more]
                certainty *= chance
            readings.append(Reading(by_their_words(tokens) if self.is_deep else tokens, certainty))
        return readings

    def glance(self, strips: Sequence[np.ndarray]) -> list[Reading]:
        """One look, and for its certainty only that of the likeliest way to spread each text."""
        readings = {}
        for chosen, shares in self._look(list(strips)):
            for number, own in zip(chosen, shares, strict=True):
                tokens = by_their_words(self._vocabulary.decode(best_path(own)))
                best = own.max(axis=1)
                # A frame that is torn between a character and a blank says little against it.
                readings[number] = Reading(
                    tokens, float(np.minimum(best + own[:, BLANK], 1).prod())
                )
        return [readings[number] for number in range(len(strips))]

    def chances_of(self, strip: np.ndarray, texts: Sequence[list[str]]) -> list[float]:
        [(_, shares)] = self._look([strip])
        return chances(shares * len(texts), [self._vocabulary.encode(text) for text in texts])

    def read_turned(self, strips: Mapping[int, Strip]) -> dict[int, Reading]:
        """Those that make sense when they are turned by a quarter, either way."""
        tried = [
            (index, pixels)
            for index, strip in strips.items()
            for quarters in (3, 1)
            if strip.may_be_turned and (pixels := strip.turned(quarters)) is not None
        ]
        best: dict[int, Reading] = {}
        for (index, _), reading in zip(tried, self.read([p for _, p in tried]), strict=True):
            is_better = index not in best or reading.certainty > best[index].certainty
            if reading.is_legible and len(reading.tokens) > 1 and is_better:
                best[index] = reading
        return best

    def _read_pieces(self, strips: list[np.ndarray]) -> list[tuple[list[str], float]]:
        """A long strip goes word by word, so that each unsure word gets its own second looks."""
        words: list[_Word] = []
        readings: list[tuple[list[int], float]] = []
        unsure: dict[int, np.ndarray] = {}
        for chosen, batch in self._look(strips):
            shares = []
            for number, whole in zip(chosen, batch, strict=True):
                is_long = self.is_deep and strips[number].shape[1] > _LONG
                for start, stop in self._stretches(whole) if is_long else [(0, len(whole))]:
                    words.append(_Word(number, start, stop, is_long))
                    shares.append(self._without_spaces(whole[start:stop]) if is_long else whole)
            paths = list(map(best_path, shares))
            for own, path, certainty in zip(shares, paths, chances(shares, paths), strict=True):
                if self.is_deep and certainty < _SURE and FRAME_WIDTH * len(own) <= 2 * _LONG:
                    unsure[len(readings)] = own.copy()
                readings.append((path, certainty))
        others = self._look_again(strips, [words[place] for place in unsure])
        for (place, first), more in zip(unsure.items(), others, strict=True):
            readings[place] = _agreed([first, *more])
        texts: list[tuple[list[str], float]] = [([], 1.0)] * len(strips)
        for word, (path, certainty) in zip(words, readings, strict=True):
            tokens, chance = texts[word.strip]
            joint = [" "] if tokens and path else []
            texts[word.strip] = tokens + joint + self._vocabulary.decode(path), chance * certainty
        return texts

    def _stretches(self, shares: np.ndarray) -> list[tuple[int, int]]:
        """Of frames, from the middle of each space to that of the next."""
        is_space = shares.argmax(axis=1) == self._space
        spaces = np.flatnonzero(np.diff(is_space, prepend=False, append=False)).reshape(-1, 2)
        return list(pairwise(np.unique([0, *spaces.sum(axis=1) // 2, len(shares)]).tolist()))

    def _without_spaces(self, shares: np.ndarray) -> np.ndarray:
        shares = shares.copy()
        shares[:, BLANK] += shares[:, self._space]
        shares[:, self._space] = 0
        return shares

    def _look_again(self, strips: list[np.ndarray], words: list[_Word]) -> list[list[np.ndarray]]:
        """For each, its shares when it is stretched by each of `_STRETCHES`, with what is near."""
        views, stretches = [], []
        for word, stretch in product(words, _STRETCHES):
            first = max(0, word.start - _CONTEXT)
            pixels = strips[word.strip][
                :, FRAME_WIDTH * first : FRAME_WIDTH * (word.stop + _CONTEXT)
            ]
            views.append(_stretched(pixels, stretch))
            stretches.append(
                slice(*(round(stretch * (end - first)) for end in (word.start, word.stop)))
            )
        seen: list[list[np.ndarray]] = [[] for _ in words]
        for chosen, shares in self._look(views):
            for number, own in zip(chosen, shares, strict=True):
                place = number // len(_STRETCHES)
                is_part = words[place].is_part
                seen[place].append(self._without_spaces(own[stretches[number]]) if is_part else own)
        return seen

    def _look(self, strips: list[np.ndarray]) -> Iterator[tuple[list[int], list[np.ndarray]]]:
        """For each batch: which strips it has, and their (frames, tokens) shares."""
        for chosen in self._batches([strip.shape[1] for strip in strips]):
            batch, frames = stack_strips([strips[index] for index in chosen])
            step = max(1, _COLUMNS_AT_ONCE // batch.shape[2])
            for first in range(0, len(chosen), step):
                part = slice(first, first + step)
                shares = self.network(strips=batch[part], frames=frames[part])["shares"]
                yield chosen[part], [own[:n] for own, n in zip(shares, frames[part], strict=True)]

    def _batches(self, widths: list[int]) -> list[list[int]]:
        """The small reader sees its padding, so any other batches would change what it reads."""
        batches: list[list[int]] = []
        for index in sorted(range(len(widths)), key=widths.__getitem__):
            has_room = bool(batches) and len(batches[-1]) < _STRIPS_AT_ONCE
            if has_room and self.is_deep:
                narrowest = widths[batches[-1][0]]
                has_room = widths[index] <= 1.1 * narrowest + _MOST_PADDING
            if has_room:
                batches[-1].append(index)
            else:
                batches.append([index])
        return batches


def _stretched(strip: np.ndarray, stretch: float) -> np.ndarray:
    return np.asarray(resize(Image.fromarray(strip), stretch, 1))


def _agreed(views: list[np.ndarray]) -> tuple[list[int], float]:
    """Of the views' own best paths, that with the highest mean chance over all the views."""
    paths = [list(path) for path in dict.fromkeys(tuple(best_path(view)) for view in views)]
    each = chances(views * len(paths), [path for path in paths for _ in views])
    means = np.reshape(each, (len(paths), len(views))).mean(axis=1)
    return paths[int(means.argmax())], float(means.max())


def by_their_words(tokens: Sequence[str]) -> list[str]:
    text = "".join(token if len(token) == 1 else " " for token in tokens)
    capitals = {match.start() for match in _NO_SMALL_L.finditer(text)}
    return ["I" if place in capitals else token for place, token in enumerate(tokens)]
