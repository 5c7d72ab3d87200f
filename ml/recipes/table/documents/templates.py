"""Which documents are near-copies of each other: they share half of their runs of three words."""

import re
import zlib
from collections.abc import Iterable, Mapping

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

_WORD = re.compile(r"[\u3000-\ud7af]|[^\W\d_]+")
"""Numbers do not count, so that last month's report is a copy of this month's."""
_FACTORS = np.random.default_rng(0).integers(2**63, size=96, dtype=np.uint64) | np.uint64(1)
_BAND = 3  # values of two sketches that must be equal for them to be compared
_ALIKE = 0.5


class Sketch:
    """A MinHash: two agree in about the share of their values that their texts have in common."""

    def __init__(self) -> None:
        self._least = np.full(len(_FACTORS), 2**32 - 1, np.uint64)

    def add(self, texts: Iterable[str]) -> None:
        words = _WORD.findall(" ".join(texts).casefold())
        runs = zip(words, words[1:], words[2:], strict=False)
        hashes = np.array([zlib.crc32(ascii(run).encode()) for run in runs], np.uint64)
        if len(hashes):
            self._least = np.minimum(self._least, (hashes[:, None] * _FACTORS >> 32).min(axis=0))

    def __bytes__(self) -> bytes:
        """Empty for a document without words."""
        return b"" if self._least.min() == 2**32 - 1 else self._least.astype(np.uint32).tobytes()


def templates_of(sketches: Mapping[str, bytes]) -> dict[str, str]:
    """For each document, the first one of its template."""
    names = list(sketches)
    templates = DisjointSet(range(len(names)))
    values = [np.frombuffer(sketch, np.uint32) for sketch in sketches.values()]
    for start in range(0, len(_FACTORS), _BAND):
        last_with: dict[bytes, int] = {}
        for number, own in enumerate(values):
            if band := own[start : start + _BAND].tobytes():
                other, last_with[band] = last_with.get(band, number), number
                if np.mean(own == values[other]) >= _ALIKE:
                    templates.merge(number, other)
    firsts: dict[int, int] = {}
    for subset in templates.subsets():
        firsts |= dict.fromkeys(subset, min(subset))
    return {name: names[firsts[number]] for number, name in enumerate(names)}
