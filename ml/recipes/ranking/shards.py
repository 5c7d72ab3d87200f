"""A split's encoded rows, dealt at random into shards, of which training holds two at a time.

Each shard is a fair sample of all days. An epoch takes the shards in a new order, and the rows of
each in a new order, so the memory that training needs does not grow with the data.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

_SHARD_BYTES = 32_000_000
_LAYOUT = "layout.json"


def write_shards(
    folder: Path, parts: Iterable[dict[str, np.ndarray]], most: int, rng: np.random.Generator
) -> None:
    """A part has arrays (rows, width) by name. All parts together have at `most` so many rows."""
    for arrays in parts:
        layout = [(name, own.dtype.str, own.shape[1:]) for name, own in arrays.items()]
        rows = np.empty(len(next(iter(arrays.values()))), layout)
        for name, array in arrays.items():
            rows[name] = array
        shards = 1 + most * rows.itemsize // _SHARD_BYTES
        dealt = _opaque(rows)[rng.permutation(len(rows))]
        for number, share in zip(
            rng.permutation(shards), np.array_split(dealt, shards), strict=True
        ):
            with (folder / f"{number}.rows").open("ab") as file:
                share.tofile(file)
        (folder / _LAYOUT).write_text(json.dumps(layout))


class Shards:
    def __init__(self, folder: Path) -> None:
        layout = json.loads((folder / _LAYOUT).read_bytes())
        self._kind = np.dtype([(name, kind, tuple(shape)) for name, kind, shape in layout])
        self._files = sorted(folder.glob("*.rows"))
        sizes = [file.stat().st_size // self._kind.itemsize for file in self._files]
        self._starts = np.cumsum([0, *sizes])
        self._held: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_held": {}}

    def __getitems__(self, indices: list[int]) -> list[torch.Tensor]:
        places = np.array(indices)
        shards = np.searchsorted(self._starts, places, "right") - 1
        rows = np.empty(len(places), self._kind)
        for shard in dict.fromkeys(shards.tolist()):
            own = shards == shard
            _opaque(rows)[own] = self._shard(shard)[places[own] - self._starts[shard]]
        return [
            torch.from_numpy(np.array(rows[name], order="C")) for name in self._kind.names or ()
        ]

    def _epoch_order(self, rng: np.random.Generator) -> np.ndarray:
        """`fit` takes it in place of a shuffle of all rows."""
        order, done = np.empty(len(self), np.min_scalar_type(len(self))), 0
        for shard in rng.permutation(len(self._files)):
            start, stop = self._starts[shard : shard + 2]
            order[done : done + stop - start] = start + rng.permutation(stop - start)
            done += stop - start
        return order

    def _shard(self, number: int) -> np.ndarray:
        if number not in self._held:
            self._held = dict(list(self._held.items())[-1:])
            self._held[number] = _opaque(np.fromfile(self._files[number], self._kind))
        return self._held[number]


def _opaque(rows: np.ndarray) -> np.ndarray:
    """NumPy moves such rows whole, and not field by field."""
    return rows.view(f"V{rows.itemsize}")
