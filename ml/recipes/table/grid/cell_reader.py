"""A saved reader: from strips of any number and length to their text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ml.nn.network import Network, graph_in
from ml.nn.saved import load_network, load_settings
from ml.recipes.table.core.look_alikes import by_their_words
from ml.recipes.table.core.tokens import UNREADABLE
from ml.recipes.table.core.vocabulary import Vocabulary
from ml.recipes.table.grid.paths import best_path, chances, stack_strips
from ml.recipes.table.grid.settings import CellSettings
from ml.recipes.table.imaging.images import resize
from ml.recipes.table.imaging.strips import Strip, in_pieces

_STRIPS_AT_ONCE = 32
_COLUMNS_AT_ONCE = 16_000
"""Of pixels, in all the strips that the reader takes together."""
_MOST_PADDING = 48  # pixels
_SURE = 0.95  # below this certainty, a strip is looked at again
_STRETCHES = (0.93, 1.1)
_WIDEST_LOOKED_AT_AGAIN = 300  # pixels
_LEGIBLE = 0.85  # the chance of a character, as a geometric mean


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
    def __init__(self, model: Path) -> None:
        folder = model / "cell"
        settings = load_settings(folder, CellSettings)
        self._vocabulary = Vocabulary.load(folder)

        def in_torch() -> Any:
            from ml.recipes.table.grid.stages import ReadStage
            from ml.recipes.table.grid.text_reader import make_reader

            return ReadStage(load_network(folder, make_reader(settings, len(self._vocabulary))))

        self.network = Network(in_torch, graph_in(model, "cell", "read"))
        self.is_deep = settings.depth is not None
        self.knows_unreadable = self.is_deep or settings.drawn is not None
        """Those of release 0.1.0 read anything as some text, even if it is turned or foreign."""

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
        """The small reader sees its padding, so its batches stay as release 0.1.0 made them."""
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
