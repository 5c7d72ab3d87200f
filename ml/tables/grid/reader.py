"""A saved reader: from strips of any number and length to their text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from PIL import Image

from ml.tables.grid.ctc import BLANK, best_path, chances, stack_strips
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
_WIDEST_LOOKED_AT_AGAIN = 300  # pixels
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


class CellReader:
    def __init__(
        self, network: Network, vocabulary: Vocabulary, is_deep: bool, knows_unreadable: bool
    ) -> None:
        self.network, self._vocabulary = network, vocabulary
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
        readings: dict[int, tuple[list[int], float]] = {}
        unsure: dict[int, np.ndarray] = {}
        for chosen, shares in self._look(strips):
            paths = [best_path(own) for own in shares]
            certainties = chances(shares, paths)
            for number, own, path, certainty in zip(
                chosen, shares, paths, certainties, strict=True
            ):
                readings[number] = path, certainty
                is_short = strips[number].shape[1] <= _WIDEST_LOOKED_AT_AGAIN
                if self.is_deep and is_short and certainty < _SURE:
                    unsure[number] = own.copy()
        others = self._look_again([strips[number] for number in unsure])
        for (number, first), more in zip(unsure.items(), others, strict=True):
            readings[number] = _agreed([first, *more])
        in_order = (readings[index] for index in range(len(strips)))
        return [(self._vocabulary.decode(path), certainty) for path, certainty in in_order]

    def _look_again(self, strips: list[np.ndarray]) -> list[list[np.ndarray]]:
        """For each strip, its shares when it is stretched by each of `_STRETCHES`."""
        views = [_stretched(strip, stretch) for strip in strips for stretch in _STRETCHES]
        seen: dict[int, np.ndarray] = {}
        for chosen, shares in self._look(views):
            seen.update(zip(chosen, shares, strict=True))
        starts = range(0, len(views), len(_STRETCHES))
        return [[seen[n] for n in range(s, s + len(_STRETCHES))] for s in starts]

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
