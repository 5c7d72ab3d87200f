"""An array that stays in its file, also on its way to a loader process."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


class MappedArray:
    """Pickled, it is its file's name. A bare `np.memmap` would be all of its contents."""

    def __init__(self, file: Path, dtype: DTypeLike, row_shape: tuple[int, ...] = ()) -> None:
        self._arguments = file, dtype, row_shape
        self._rows = np.memmap(file, dtype, "r").reshape(-1, *row_shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedArray, self._arguments

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: int | slice) -> np.ndarray:
        return self._rows[rows]
