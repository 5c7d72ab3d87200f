"""A saved `grid` model: split and merge, and then a reader for each cell's strip of text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from ml.nn.saved import load_network, load_settings
from ml.recipes.table.core.table import Table, Word
from ml.recipes.table.core.vocabulary import Vocabulary
from ml.recipes.table.formats.words import fill_from_words
from ml.recipes.table.grid.decoding import read_grid
from ml.recipes.table.grid.settings import CellSettings, StructureSettings
from ml.recipes.table.grid.split_merge import SplitMerge, as_input
from ml.recipes.table.grid.text_reader import TextReader, best_paths, chances, stack_strips
from ml.recipes.table.imaging.grid_labels import cell_boxes
from ml.recipes.table.imaging.images import TEXT_HEIGHT, as_ink, inked_area, without_specks
from ml.recipes.table.imaging.skew import Straightened, measure_skew
from ml.recipes.table.imaging.strips import Strip, cut_strips, in_pieces
from ml.recipes.table.inference.model import Request, TableModel, with_text

_STRIPS_AT_ONCE = 32
_COLUMNS_AT_ONCE = 16_000
"""Of pixels, in all the strips that the reader takes together."""


class GridModel(TableModel):
    def __init__(self, folder: Path) -> None:
        structure = load_settings(folder / "structure", StructureSettings)
        cell = load_settings(folder / "cell", CellSettings)
        self._vocabulary = Vocabulary.load(folder / "cell")
        splitter = SplitMerge(structure.encoder, structure.hidden)
        self._structure = load_network(folder / "structure", splitter)
        self._reader = load_network(folder / "cell", TextReader(len(self._vocabulary), cell.width))
        super().__init__([self._structure, self._reader])

    def _find_cells(self, grey: Image.Image, height: float) -> Table:
        """The structure alone, for a straight image whose text has that height."""
        left, top, right, bottom = area = inked_area(grey)
        if left == right:
            return Table(0, 0, ())
        ink = as_ink(grey.crop(area), TEXT_HEIGHT / height, TEXT_HEIGHT / height)
        # Training always leaves a little paper around the ink.
        edges = np.array([[top == 0, bottom == grey.height], [left == 0, right == grey.width]], int)
        padded = np.pad(ink, edges)
        grid, ys, xs, confidences = read_grid(
            self._structure, as_input(padded).to(self._device), *padded.shape
        )
        ys = (top + ((ys - edges[0, 0]) / ink.shape[0]).clip(0, 1) * (bottom - top)).round(1)
        xs = (left + ((xs - edges[1, 0]) / ink.shape[1]).clip(0, 1) * (right - left)).round(1)
        places = zip(grid.cells, cell_boxes(grid, ys, xs), confidences, strict=True)
        cells = (replace(cell, box=box, confidence=round(sure, 4)) for cell, box, sure in places)
        return replace(grid, cells=tuple(cells))

    def _read(self, requests: Sequence[Request]) -> list[Table]:
        return [self._read_askew(*request) for request in requests]

    def _read_askew(self, image: Image.Image, words: list[Word] | None, height: float) -> Table:
        grey = without_specks(image.convert("L"), height)
        if slope := measure_skew(grey, height):
            turned = Straightened(grey, height, slope)
            return turned.read(partial(self._read_one, turned.image, turned.text_height), words)
        return self._read_one(grey, height, words)

    def _read_one(self, grey: Image.Image, height: float, words: list[Word] | None) -> Table:
        grid = self._find_cells(grey, height)
        if not grid.cells:
            return replace(grid, unplaced=tuple(words or ()))
        if words:
            return fill_from_words(grid, words, grey)
        boxes = [cell.box for cell in grid.cells if cell.box]
        strips = {n: strip for n, strip in enumerate(cut_strips(grey, height, boxes)) if strip}
        if not strips:
            return Table(0, 0, ())
        if words is not None:  # an empty list: the cells get no text
            return grid
        cells = list(grid.cells)
        for index, tokens, certainty in self._read_text(strips):
            cell = with_text(cells[index], tokens, certainty)
            cells[index] = replace(cell, text_box=strips[index].text_box) if cell.text else cell
        return replace(grid, cells=tuple(cells))

    def _read_text(self, strips: dict[int, Strip]) -> Iterator[tuple[int, list[str], float]]:
        """In pieces, since the cost of a confidence grows with the square of a strip's length."""
        pieces = {index: in_pieces(strip.pixels) for index, strip in strips.items()}
        readings = iter(self._read_strips([piece for own in pieces.values() for piece in own]))
        for index, own in pieces.items():
            tokens, certainty = next(readings)
            for more, chance in islice(readings, len(own) - 1):
                tokens += [" ", *more]
                certainty *= chance
            yield index, tokens, certainty

    def _read_strips(self, strips: list[np.ndarray]) -> list[tuple[list[str], float]]:
        by_width = sorted(range(len(strips)), key=lambda index: strips[index].shape[1])
        readings = {}
        for start in range(0, len(strips), _STRIPS_AT_ONCE):
            chosen = by_width[start : start + _STRIPS_AT_ONCE]
            batch, frames = stack_strips([strips[index] for index in chosen])
            step = max(1, _COLUMNS_AT_ONCE // batch.shape[2])
            for first in range(0, len(chosen), step):
                part = slice(first, first + step)
                logits = self._reader(batch[part].to(self._device))
                paths = best_paths(logits, frames[part])
                certainties = chances(logits, frames[part], paths)
                for index, path, certainty in zip(chosen[part], paths, certainties, strict=True):
                    readings[index] = self._vocabulary.decode(path), certainty
        return [readings[index] for index in range(len(strips))]
