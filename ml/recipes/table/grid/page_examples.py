"""Pages and prose as the structure model sees them, so that it can say when it is given one."""

from random import Random

import numpy as np
from PIL import Image

from ml.recipes.table.synthetic.prose import SIZE, Typesetter
from ml.tables.pixels.images import TEXT_HEIGHT

_CAPITAL = 0.7 * SIZE
_GUTTER = 12  # pixels, as are all lengths here
_TALLEST_TABLE = 160

_Part = tuple[np.ndarray, np.ndarray]
"""Ink, and for each of its pixel rows whether it has prose."""


def page_around(table: np.ndarray) -> _Part:
    """One or two columns of prose. Most pages have the table's ink somewhere between."""
    rng = Random(int(np.random.randint(2**31)))
    typesetter = Typesetter(rng)
    scale = TEXT_HEIGHT / _CAPITAL * rng.uniform(0.8, 1.3)
    darkness = rng.uniform(0.7, 1.1) / 255

    def prose(width: int, height: int) -> _Part:
        block = Image.fromarray(typesetter.block(round(width / scale), round(height / scale)))
        ink = np.asarray(block.resize((width, height), Image.Resampling.BICUBIC)) * darkness
        return ink.clip(0, 1).astype(np.float32), np.ones(height, bool)

    def columns(width: int, height: int, count: int) -> _Part:
        each = (width - _GUTTER * (count - 1)) // count
        return _beside([prose(each, height) for _ in range(count)])

    table = table[:_TALLEST_TABLE, :700]
    own = table, np.zeros(len(table), bool)
    width = max(table.shape[1], rng.randint(160, 480))
    count = rng.choice([1, 1, 2, 2, 3]) if width > 330 else 1
    is_narrow = table.shape[1] < 300
    [layout] = rng.choices(["alone", "between", "beside"], [3, 5, 2 if is_narrow else 0])
    if layout == "alone":
        return columns(width, rng.randint(30, 220), count)
    if layout == "beside":
        side = max(table.shape[1], 140)
        with_table = _below(rng.sample([own, prose(side, rng.randint(20, 100))], 2), rng)
        return _beside(rng.sample([with_table, prose(side, len(with_table[0]))], 2))
    parts = [columns(width, rng.randint(20, 110), count) for _ in range(rng.randint(1, 2))]
    parts.insert(rng.randint(0, len(parts)), own)
    return _below(parts, rng)


def _below(parts: list[_Part], rng: Random) -> _Part:
    width = max(ink.shape[1] for ink, _ in parts)
    gap = rng.randint(3, 20)
    inks = []
    for ink, _ in parts:
        spare = width - ink.shape[1]
        left = rng.choice([0, spare // 2])
        inks.append(np.pad(ink, [(0, gap), (left, spare - left)]))
    flags = np.concatenate([np.pad(is_prose, (0, gap)) for _, is_prose in parts])
    return np.vstack(inks)[:-gap], flags[:-gap]


def _beside(parts: list[_Part]) -> _Part:
    ink = np.hstack([np.pad(ink, [(0, 0), (0, _GUTTER)]) for ink, _ in parts])
    return ink[:, :-_GUTTER], np.any([is_prose for _, is_prose in parts], axis=0)
