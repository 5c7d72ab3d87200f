"""A saved structure model, as NumPy sees it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ml.nn.network import Network, graph_in
from ml.nn.saved import load_network, load_settings
from ml.recipes.table.grid.settings import StructureSettings

if TYPE_CHECKING:
    from ml.recipes.table.grid.split_merge import SplitMerge

LINE_STRIDE = 2
"""Pixels from one line logit to the next, on both axes."""
_FOR_MERGING = ("ink", "row_states", "column_states", "fine", "coarse")

Arrays = dict[str, np.ndarray]


def padded(ink: np.ndarray) -> np.ndarray:
    """With paper, to a round size, since torch compiles its CPU kernels for every new one."""
    height, width = ink.shape
    below = -height % (16 if height < 128 else 32)
    beside = -width % (32 if width < 256 else 64)
    return np.pad(ink, [(0, below), (0, beside)])


@dataclass(frozen=True)
class Splitter:
    splitting: Network
    merging: Network
    reviews: bool

    @classmethod
    def of(cls, model: SplitMerge) -> Splitter:
        from ml.recipes.table.grid.stages import MergeStage, SplitStage

        stages = Network(lambda: SplitStage(model)), Network(lambda: MergeStage(model))
        return cls(*stages, model.reviews)

    @classmethod
    def load(cls, model: Path) -> Splitter:
        settings = load_settings(model / "structure", StructureSettings)

        @cache
        def in_torch() -> Any:
            from ml.recipes.table.grid.split_merge import SplitMerge

            return cls.of(load_network(model / "structure", SplitMerge(settings)))

        return cls(
            Network(lambda: in_torch().splitting.module, graph_in(model, "structure", "split")),
            Network(lambda: in_torch().merging.module, graph_in(model, "structure", "merge")),
            settings.depth is not None,
        )

    def split(self, ink: np.ndarray) -> Arrays:
        """Logits of lines between `rows` and `columns`, and of `header` and `prose` in each row."""
        return {"ink": ink, **self.splitting(ink=ink)}

    def merge(self, split: Arrays, ys: np.ndarray, xs: np.ndarray) -> Arrays:
        """Logits: `merged` is (2, rows, columns), of merged left and merged up.

        A review adds `rows` and `columns`: that a band's first line is a true one and, in second
        place, that a row is in the header.
        """
        seen = {name: split[name] for name in _FOR_MERGING if name in split}
        logits = self.merging(ys=ys.astype(np.float32), xs=xs.astype(np.float32), **seen)
        return logits | {"merged": logits["merged"].T.reshape(2, len(ys) - 1, len(xs) - 1)}
