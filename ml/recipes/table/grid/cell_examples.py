"""Cells as the text reader trains on them: cut out once, and then read from disk."""

from pathlib import Path

import numpy as np
from PIL import Image

from ml.datasets.mapped import MappedArray
from ml.engine import Context
from ml.recipes.table.core.tokens import as_one_line
from ml.recipes.table.core.vocabulary import Vocabulary
from ml.recipes.table.data.shards import Samples
from ml.recipes.table.grid.structure_examples import sometimes_coarse
from ml.recipes.table.grid.text_reader import FRAME_WIDTH
from ml.recipes.table.imaging.grid_labels import cell_boxes, grid_axes, visible_grid
from ml.recipes.table.imaging.strips import STRIP_HEIGHT, cut_strips

_WIDEST = 1200
"""Pixels. A wider strip would cost a whole batch of padding; prediction has no such limit."""
_LEGIBLE = 4.5  # pixels of text height
_CELLS_PER_TABLE = 80
"""A few huge tables would otherwise crowd out all other fonts and words."""


def cut_examples(
    samples: Samples, vocabulary: Vocabulary, most: int, folder: Path, context: Context
) -> None:
    ends = [(0, 0)]
    unfit = 0
    with (folder / "pixels").open("wb") as pixels, (folder / "ids").open("wb") as texts:
        for number in context.progress(range(len(samples)), "cutting out cells"):
            if len(ends) > most:
                continue
            sample = samples[number]
            rng = np.random.default_rng(number)
            grey, table = sample.picture().convert("L"), visible_grid(sample.label())
            rows, columns = grid_axes(table, *grey.size)
            height = sample.text_height * rng.uniform(0.93, 1.07)
            grey = sometimes_coarse(grey, sample.text_height, _LEGIBLE)
            strips = cut_strips(grey, height, cell_boxes(table, rows.lines, columns.lines))
            for index in rng.permutation(len(strips))[:_CELLS_PER_TABLE]:
                strip, cell = strips[index], table.cells[index]
                ids = vocabulary.encode(as_one_line(cell.tokens)) if cell.text.strip() else []
                # CTC needs a frame for each token, and a blank between repeats.
                needed = FRAME_WIDTH * (len(ids) + int((np.diff(ids) == 0).sum()))
                if strip is None or not needed <= strip.pixels.shape[1] <= _WIDEST:
                    unfit += bool(ids)
                    continue
                pixels.write(strip.pixels.T.tobytes())
                texts.write(np.array(ids, np.int32).tobytes())
                ends.append((ends[-1][0] + strip.pixels.shape[1], ends[-1][1] + len(ids)))
    np.save(folder / "ends.npy", ends[: most + 1])
    context.log(
        f"cut out {min(len(ends) - 1, most):,} cells, and passed over {unfit:,} that are too long "
        "or whose text does not fit their ink"
    )


class CellExamples:
    def __init__(self, folder: Path, augment: bool) -> None:
        self._ends = np.load(folder / "ends.npy")
        self._augment = augment
        self._pixels = MappedArray(folder / "pixels", np.uint8, (STRIP_HEIGHT,))
        self._ids = MappedArray(folder / "ids", np.int32)
        self.widths = np.diff(self._ends[:, 0])

    def __len__(self) -> int:
        return len(self.widths)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        (left, first), (right, last) = self._ends[index : index + 2]
        strip = np.ascontiguousarray(self._pixels[left:right].T)
        if self._augment:
            stretch, shift, gain = np.random.uniform([0.9, -0.8, 0.75], [1.12, 0.8, 1.0])
            size = round(strip.shape[1] * stretch), STRIP_HEIGHT
            warp = (1 / stretch, 0, 0, 0, 1, shift)
            moved = Image.fromarray(strip).transform(
                size, Image.Transform.AFFINE, warp, Image.Resampling.BICUBIC
            )
            strip = (np.asarray(moved) * gain).astype(np.uint8)
        return strip, np.array(self._ids[first:last], np.int64)
