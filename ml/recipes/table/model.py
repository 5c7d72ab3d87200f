"""A saved table model: images in, tables out."""

from __future__ import annotations

import base64
import binascii
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from PIL import Image
from rich.console import Console
from rich.progress import track

from ml.engine import InputError
from ml.recipes.table.images import ImageLike, inked_area, open_image, text_height
from ml.recipes.table.models.encoder import TEXT_HEIGHT, as_ink
from ml.recipes.table.models.grid_decoding import read_grid
from ml.recipes.table.models.grid_labels import cell_boxes
from ml.recipes.table.models.split_merge import SplitMerge, as_input
from ml.recipes.table.models.strips import Strip, cut_strips
from ml.recipes.table.models.text_reader import TextReader, best_paths, certainties, stack_strips
from ml.recipes.table.settings import CellSettings, StructureSettings
from ml.recipes.table.steps.saved import load_network, load_settings
from ml.recipes.table.table import InvalidTable, Table, Word
from ml.recipes.table.tokens import pair_tags, split_tokens, tidy_spaces
from ml.recipes.table.vocabulary import Vocabulary
from ml.recipes.table.words import Words, as_laid_out, load_words, place_words

_STRIPS_AT_ONCE = 32


class TableModel:
    def __init__(self, folder: Path) -> None:
        structure = load_settings(folder / "structure", StructureSettings)
        cell = load_settings(folder / "cell", CellSettings)
        self._vocabulary = Vocabulary.load(folder)
        self._structure = load_network(
            folder / "structure", SplitMerge(structure.encoder, structure.hidden)
        )
        self._reader = load_network(folder / "cell", TextReader(len(self._vocabulary), cell.width))
        self._device = torch.device("cpu")

    def to(self, device: str | torch.device) -> Self:
        self._device = torch.device(device)
        self._structure.to(device)
        self._reader.to(device)
        return self

    def predict(self, image: ImageLike, words: Words | None = None) -> Table:
        """The table in an image file, its bytes or a Pillow image. One without text has no rows.

        With `words`, a JSON file or a list of `{"text": …, "bbox": …}` in the image's pixels, the
        cells take their text from those.
        """
        picture, given = open_image(image), None if words is None else load_words(words)
        try:
            return self._read(picture.convert("L"), given)
        except InvalidTable as error:
            name = image if isinstance(image, str | Path) else "the image"
            raise InputError(f"{name}: {error}") from None

    def predict_batch(
        self,
        images: Iterable[ImageLike],
        words: Iterable[Words | None] | None = None,
        progress: bool = True,
    ) -> list[Table | InputError]:
        """A table for each image, or in its place the error that kept it from being read."""
        images = list(images)
        pairs = list(zip(images, [None] * len(images) if words is None else words, strict=True))
        results: list[Table | InputError] = []
        console = Console(stderr=True)
        for pair in track(pairs, "reading", console=console, transient=True, disable=not progress):
            try:
                results.append(self.predict(*pair))
            except InputError as error:
                results.append(error)
        return results

    def serve(self, request: Any) -> list[str]:
        """For MLflow: HTML for each image, given as bytes or base64, in a list or a frame.

        Never as a path, which would let a client make the server read its own files.
        """
        images = request["image"] if hasattr(request, "keys") else request
        if isinstance(images, str | bytes):
            images = [images]
        try:
            files = [i if isinstance(i, bytes) else base64.b64decode(str(i)) for i in images]
        except binascii.Error:
            raise InputError("an image is sent as its bytes, or as those in base64") from None
        return [self.predict(file).to_html() for file in files]

    @torch.no_grad()
    def _read(self, grey: Image.Image, words: list[Word] | None) -> Table:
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
            return place_words(replace(grid, cells=tuple(cells)), words, as_laid_out, height)
        strips = {n: strip for n, strip in enumerate(cut_strips(grey, height, boxes)) if strip}
        if not strips:
            return Table(0, 0, ())
        for index, tokens, certainty in self._read_text(strips) if words is None else ():
            text, marks = split_tokens(pair_tags(tokens))
            cells[index] = replace(
                cells[index],
                text=text,
                marks=marks,
                text_box=strips[index].text_box if text else None,
                confidence=round(confidences[index] * certainty, 4),
            )
        return replace(grid, cells=tuple(cells))

    def _read_text(self, strips: dict[int, Strip]) -> Iterator[tuple[int, list[str], float]]:
        by_width = sorted(strips, key=lambda index: strips[index].pixels.shape[1])
        for start in range(0, len(strips), _STRIPS_AT_ONCE):
            chosen = by_width[start : start + _STRIPS_AT_ONCE]
            batch, frames = stack_strips([strips[index].pixels for index in chosen])
            logits = self._reader(batch.to(self._device))
            # No image shows a control character.
            texts = (
                tidy_spaces(t if t.isprintable() else " " for t in self._vocabulary.decode(path))
                for path in best_paths(logits, frames)
            )
            yield from zip(chosen, texts, certainties(logits, frames), strict=True)
