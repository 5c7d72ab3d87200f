"""Which images are resaved or rescaled copies of held-out ones, judged by small grey thumbnails."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from ml.datasets.splits import Placed

_SIDE = 16
_SMALLEST = 32  # pixels; below it, two people's digits can be as alike as two saves of one image
_MOST_DIFFERENCE = 0.04  # in any pixel of the thumbnail, as a share of its range of greys
_LEAST_RANGE = 32  # grey levels; a flatter image has nothing to be known by
_MOST_TINT = 8  # levels between the mean colours, since an icon in another colour is no copy
_TRIED = 4  # the nearest held-out images that each image is compared with


class Thumbnails:
    def __init__(self) -> None:
        self._greys: dict[int, np.ndarray] = {}
        self._colours: dict[int, np.ndarray] = {}

    def add(self, row: int, image: Image.Image) -> None:
        if min(image.size) < _SMALLEST:
            return
        small = image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
        grey = np.asarray(small.convert("L"))
        if np.ptp(grey) >= _LEAST_RANGE:
            self._greys[row] = grey
            self._colours[row] = np.asarray(small.convert("RGB")).mean(axis=(0, 1))

    def copies(
        self, index: Sequence[Placed], held_out: Sequence[Placed]
    ) -> Iterator[tuple[Placed, Placed]]:
        """Pairs of a sample and a held-out one that it is a copy of."""
        originals = [placed for placed in held_out if placed.row in self._greys]
        if not originals:
            return
        tree = KDTree([self._blocks(placed.row) for placed in originals])
        for placed in index:
            if placed.row not in self._greys:
                continue
            grey = self._greys[placed.row].astype(int)
            limit = _MOST_DIFFERENCE * np.ptp(grey)
            _, near = tree.query(
                self._blocks(placed.row), _TRIED, p=np.inf, distance_upper_bound=limit
            )
            for original in (originals[number] for number in near if number < len(originals)):
                tint = np.abs(self._colours[placed.row] - self._colours[original.row]).max()
                is_alike = np.abs(grey - self._greys[original.row]).max() <= limit
                if original.row != placed.row and is_alike and tint <= _MOST_TINT:
                    yield placed, original

    def _blocks(self, row: int) -> np.ndarray:
        """The means of 4 × 4 blocks, which differ no more than the pixels do."""
        return self._greys[row].reshape(4, _SIDE // 4, 4, _SIDE // 4).mean(axis=(1, 3)).ravel()
