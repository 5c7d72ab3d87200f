"""A saved `grid` model: split and merge, and then a reader for each cell's strip of text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from ml.recipes.table.images import inked_area, text_height
from ml.recipes.table.model import Request, TableModel, with_text
from ml.recipes.table.models.encoder import TEXT_HEIGHT, as_ink
from ml.recipes.table.models.grid_decoding import read_grid
from ml.recipes.table.models.grid_labels import cell_boxes
from ml.recipes.table.models.split_merge import SplitMerge, as_input
from ml.recipes.table.models.strips import Strip, cut_strips
from ml.recipes.table.models.text_reader import TextReader, best_paths, chances, stack_strips
from ml.recipes.table.settings import CellSettings, StructureSettings
from ml.recipes.table.steps.saved import load_network, load_settings
from ml.recipes.table.table import Table, Word
from ml.recipes.table.vocabulary import Vocabulary
from ml.recipes.table.words import fill_from_words

_STRIPS_AT_ONCE = 32


class GridModel(TableModel):
    def __init__(self, folder: Path) -> None:
        structure = load_settings(folder / "structure", StructureSettings)
        cell = load_settings(folder / "cell", CellSettings)
        self._vocabulary = Vocabulary.load(folder / "cell")
        self._structure = load_network(
            folder / "structure", SplitMerge(structure.encoder, structure.hidden)
        )
        self._reader = load_network(folder / "cell", TextReader(len(self._vocabulary), cell.width))
        super().__init__([self._structure, self._reader])

    def _read(self, requests: Sequence[Request]) -> list[Table]:
        return [self._read_one(image.convert("L"), words) for image, words in requests]

    def _read_one(self, grey: Image.Image, words: list[Word] | None) -> Table:
        x0, y0, x1, y1 = inked_area(grey)
        if x0 == x1:
            return Table(0, 0, (), unplaced=tuple(words or ()))
        height = text_height(grey)
        ink = as_ink(grey, TEXT_HEIGHT / height, TEXT_HEIGHT / height)
        grid, ys, xs, confidences = read_grid(
            self._structure, as_input(ink).to(self._device), *ink.shape
        )
        ys = (ys * grey.height / ink.shape[0]).clip(y0, y1).round(1)
        xs = (xs * grey.width / ink.shape[1]).clip(x0, x1).round(1)
        boxes = cell_boxes(grid, ys, xs)
        cells = [
            replace(cell, box=box, confidence=round(confidence, 4))
            for cell, box, confidence in zip(grid.cells, boxes, confidences, strict=True)
        ]
        if words:
            return fill_from_words(replace(grid, cells=tuple(cells)), words, grey)
        strips = {n: strip for n, strip in enumerate(cut_strips(grey, height, boxes)) if strip}
        if not strips:
            return Table(0, 0, ())
        for index, tokens, certainty in self._read_text(strips) if words is None else ():
            cell = with_text(cells[index], tokens, certainty)
            cells[index] = replace(cell, text_box=strips[index].text_box) if cell.text else cell
        return replace(grid, cells=tuple(cells))

    def _read_text(self, strips: dict[int, Strip]) -> Iterator[tuple[int, list[str], float]]:
        by_width = sorted(strips, key=lambda index: strips[index].pixels.shape[1])
        for start in range(0, len(strips), _STRIPS_AT_ONCE):
            chosen = by_width[start : start + _STRIPS_AT_ONCE]
            batch, frames = stack_strips([strips[index].pixels for index in chosen])
            logits = self._reader(batch.to(self._device))
            paths = best_paths(logits, frames)
            texts = map(self._vocabulary.decode, paths)
            yield from zip(chosen, texts, chances(logits, frames, paths), strict=True)
