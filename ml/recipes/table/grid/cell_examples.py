"""Strips of text as the reader trains on them: cut out or drawn once, and then read from disk."""

from collections.abc import Iterator
from itertools import chain, count, islice, pairwise
from pathlib import Path

import numpy as np
from PIL import Image

from ml.datasets.mapped import MappedArray
from ml.engine import Context
from ml.recipes.table.data.shards import Samples
from ml.recipes.table.grid.pdf_examples import worn_phrases
from ml.recipes.table.grid.settings import CellSettings
from ml.recipes.table.grid.structure_examples import sometimes_coarse
from ml.recipes.table.synthetic.line_text import foreign_scripts
from ml.recipes.table.synthetic.lines import draw_sheet
from ml.recipes.table.synthetic.typefaces import Family, find_families
from ml.tables.grid.ctc import FRAME_WIDTH
from ml.tables.pixels.grid_lines import cell_boxes, grid_axes, visible_grid
from ml.tables.pixels.images import on_light_paper, text_height
from ml.tables.pixels.strips import STRIP_HEIGHT, Strip, cut_strips
from ml.tables.tokens import as_one_line
from ml.tables.vocabulary import Vocabulary

_WIDEST = 1200
"""Pixels. A wider strip would cost a whole batch of padding; prediction has no such limit."""
_LEGIBLE = 4.5  # pixels of text height
_CELLS_PER_TABLE = 80
"""A few huge tables would otherwise crowd out all other fonts and words."""
_LONGEST_REDRAWN = 30  # characters
_SPELT = 1.3
"""Tokens to a character. A text with more is in a script that the vocabulary leaves out."""

Example = tuple[np.ndarray, list[int]]


class ExampleCutter:
    def __init__(self, config: CellSettings, vocabulary: Vocabulary, context: Context) -> None:
        self._config, self._vocabulary, self._context = config, vocabulary, context
        self._closely = config.depth is not None
        self._texts: list[str] = []
        self._unfit = 0

    def write(self, samples: Samples, pages: Samples | None, drawn: int, folder: Path) -> None:
        """The samples' cells, the phrases of the PDFs' pages, and then that many drawn lines."""
        families = find_families(self._config.fonts or ()) if drawn else []
        cells = islice(self._cells(samples), self._config.max_cells)
        lines = islice(self._lines(families), drawn)
        shown = self._context.progress(lines, "drawing lines of text", drawn) if drawn else ()
        ends = [(0, 0)]
        with (folder / "pixels").open("wb") as pixels, (folder / "ids").open("wb") as texts:
            for strip, ids in chain(cells, self._phrases(pages) if pages else (), shown):
                pixels.write(strip.T.tobytes())
                texts.write(np.array(ids, np.int32).tobytes())
                ends.append((ends[-1][0] + strip.shape[1], ends[-1][1] + len(ids)))
        np.save(folder / "ends.npy", ends)
        if self._unfit:
            self._context.log(
                f"cut out {len(ends) - 1 - drawn:,} texts, and passed over {self._unfit:,} that "
                "are too long or whose text does not fit their ink"
            )

    def _cells(self, samples: Samples) -> Iterator[Example]:
        for number in self._context.progress(range(len(samples)), "cutting out cells"):
            sample = samples[number]
            rng = np.random.default_rng(number)
            grey, table = sample.training_picture(number).convert("L"), visible_grid(sample.label())
            rows, columns = grid_axes(table, *grey.size)
            height = sample.text_height * rng.uniform(0.93, 1.07)
            grey = on_light_paper(grey) if self._closely else grey
            grey = sometimes_coarse(grey, sample.text_height, _LEGIBLE)
            chosen = rng.permutation(len(table.cells))[:_CELLS_PER_TABLE]
            boxes = cell_boxes(table, rows.lines, columns.lines)
            strips = cut_strips(grey, height, boxes, self._closely)
            for index in chosen:
                cell = table.cells[index]
                tokens = as_one_line(cell.tokens) if cell.text.strip() else []
                if example := self._example(strips[index], tokens):
                    self._texts.append(" ".join(cell.text.split()))
                    yield example
                elif tokens:
                    self._unfit += 1

    def _phrases(self, pages: Samples) -> Iterator[Example]:
        for strip, text in worn_phrases(pages, self._closely, self._context):
            if example := self._example(strip, list(text)):
                self._texts.append(text)
                yield example

    def _lines(self, families: list[Family]) -> Iterator[Example]:
        texts = [text for text in sorted(set(self._texts)) if 0 < len(text) <= _LONGEST_REDRAWN]
        scripts = foreign_scripts(self._texts)
        for number in count():
            sheet = draw_sheet(number, families, texts, scripts)
            height = text_height(sheet.image) * np.random.default_rng(number).uniform(0.84, 1.2)
            strips = cut_strips(sheet.image, height, sheet.boxes, self._closely)
            for strip, label in zip(strips, sheet.labels, strict=True):
                if example := self._example(strip, list(label)):
                    yield example

    def _example(self, strip: Strip | None, tokens: list[str]) -> Example | None:
        if strip is None:
            return None
        ids = self._vocabulary.encode(tokens)
        if len(ids) > _SPELT * len(tokens):
            return None
        # CTC needs a frame for each token, and a blank between repeats.
        needed = FRAME_WIDTH * (len(ids) + sum(a == b for a, b in pairwise(ids)))
        return (strip.pixels, ids) if needed <= strip.pixels.shape[1] <= _WIDEST else None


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
