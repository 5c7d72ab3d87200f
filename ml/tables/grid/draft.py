"""One attempt at an image, turned one way: its cells, and as much of their text as was read."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from PIL import Image

from ml.tables.grid.marks import is_an_unsure_number, settle_marks
from ml.tables.grid.raised import with_raised_ends
from ml.tables.grid.reader import CellReader, Reading
from ml.tables.grid.split_merge import Splitter
from ml.tables.grid.structure import find_cells
from ml.tables.pixels.images import text_height_within_limits, without_specks
from ml.tables.pixels.skew import View, measure_skew
from ml.tables.pixels.strips import Strip, cut_strips
from ml.tables.table import Table

_PROBED = 16  # cells
_OTHER_SIZES = (0.9, 1.1)
_STEEP = math.tan(math.radians(3))


class Draft:
    def __init__(
        self,
        structure: Splitter,
        reader: CellReader,
        grey: Image.Image,
        height: float,
        quarters: int = 0,
        grid: Table | None = None,
    ) -> None:
        """With a `grid`, the image is upright and level, and only the text is left to read."""
        self._reader, self.is_given = reader, grid is not None
        self._readings: dict[int, Reading] = {}
        self.view = view = View(grey, quarters)
        height = text_height_within_limits(view.image) if quarters % 2 else height
        view.image = without_specks(view.image, height)
        if grid:
            self.height, self.table, self.prose = height, grid, 0.0
            return
        if slope := measure_skew(view.image, height, far=structure.reviews):
            view.straighten(slope, height)
            height *= view.scale
        if structure.reviews and abs(slope) > _STEEP:  # a steep word seems higher than it is
            height = text_height_within_limits(view.image)
        self.height = height
        self.table, self.prose = find_cells(structure, view.image, height)

    @cached_property
    def strips(self) -> dict[int, Strip]:
        """By the number of each cell that has ink."""
        return self._cut(range(len(self.table.cells)), self.height)

    @cached_property
    def legibility(self) -> float:
        """The share of some cells, from all over the table, that read well this way up."""
        indices = list(self.strips)
        count = min(_PROBED, len(indices))
        probed = [indices[place * len(indices) // count] for place in range(count)]
        self._read(probed)
        # A dash or a single 0 reads well any way up.
        weights = {index: min(self.strips[index].pixels.shape[1] - 8, 60) for index in probed}
        legible = sum(weights[index] for index in probed if self._readings[index].is_legible)
        return legible / max(1, sum(weights.values()))

    def read_all(self) -> dict[int, Reading]:
        self._read(self.strips)
        if not self._reader.knows_unreadable:
            return self._readings
        doubted = {n: strip for n, strip in self.strips.items() if not self._readings[n].is_legible}
        readings = self._readings | self._reread_numbers()
        readings |= settle_marks(self._reader, readings, self.strips)
        readings |= with_raised_ends(self._reader, readings, self.strips)
        return readings | self._reader.read_turned(doubted)

    def _reread_numbers(self) -> dict[int, Reading]:
        """Reads unsure numbers at other sizes. Each gets its surest text, at its old certainty."""
        best = {n: own for n, own in self._readings.items() if is_an_unsure_number(own)}
        if not best:
            return {}
        for size in _OTHER_SIZES:
            strips = self._cut(list(best), size * self.height)
            others = self._reader.read([strip.pixels for strip in strips.values()])
            for number, other in zip(strips, others, strict=True):
                best[number] = max(best[number], other, key=lambda own: own.certainty)
        return {n: replace(self._readings[n], tokens=own.tokens) for n, own in best.items()}

    def _cut(self, numbers: Sequence[int], height: float) -> dict[int, Strip]:
        boxes = [self.table.cells[number].box or (0, 0, 0, 0) for number in numbers]
        strips = cut_strips(self.view.image, height, boxes, self._reader.is_deep)
        return {number: strip for number, strip in zip(numbers, strips, strict=True) if strip}

    def _read(self, indices: Iterable[int]) -> None:
        unread = [index for index in indices if index not in self._readings]
        readings = self._reader.read([self.strips[index].pixels for index in unread])
        self._readings.update(zip(unread, readings, strict=True))
