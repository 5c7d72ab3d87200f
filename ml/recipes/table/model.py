"""A saved table model: images in, tables out."""

from __future__ import annotations

import base64
import binascii
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image

from ml.engine import InputError
from ml.recipes.table.images import (
    UnreadableImage,
    as_shown,
    decode_image,
    inked_area,
    text_height,
)
from ml.recipes.table.models.encoder import TEXT_HEIGHT, as_ink
from ml.recipes.table.models.grid_decoding import read_grid
from ml.recipes.table.models.grid_labels import cell_boxes
from ml.recipes.table.models.split_merge import SplitMerge, as_input
from ml.recipes.table.models.strips import cut_strips
from ml.recipes.table.models.text_reader import TextReader, best_paths, stack_strips
from ml.recipes.table.settings import CellSettings, StructureSettings
from ml.recipes.table.steps.saved import load_network, load_settings
from ml.recipes.table.table import Table, pair_tags, split_tokens
from ml.recipes.table.vocabulary import Vocabulary

ImageLike = str | Path | bytes | Image.Image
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

    def predict(self, image: ImageLike) -> Table:
        """The table in an image file, its bytes or a Pillow image. A blank image has no rows."""
        return self.read(_open(image))[0]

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
    def read(self, image: Image.Image) -> tuple[Table, list[float]]:
        """The table, and the confidence in each cell's place."""
        grey = image.convert("L")
        x0, y0, x1, y1 = inked_area(grey)
        if x0 == x1:
            return Table(0, 0, ()), []
        height = text_height(grey)
        ink = as_ink(grey, TEXT_HEIGHT / height, TEXT_HEIGHT / height)
        grid, ys, xs, confidences = read_grid(
            self._structure, as_input(ink).to(self._device), *ink.shape
        )
        ys = (ys * grey.height / ink.shape[0]).clip(y0, y1).round(1)
        xs = (xs * grey.width / ink.shape[1]).clip(x0, x1).round(1)
        boxes = cell_boxes(grid, ys, xs)
        strips = cut_strips(grey, height, boxes)
        texts = iter(self._read_text([strip.pixels for strip in strips if strip]))
        cells = []
        for cell, box, strip in zip(grid.cells, boxes, strips, strict=True):
            text, marks = split_tokens(pair_tags(next(texts)) if strip else ())
            text_box = strip.text_box if strip and text else None
            cells.append(replace(cell, text=text, marks=marks, box=box, text_box=text_box))
        return replace(grid, cells=tuple(cells)), confidences

    def _read_text(self, strips: Sequence[np.ndarray]) -> list[list[str]]:
        by_width = sorted(range(len(strips)), key=lambda index: strips[index].shape[1])
        texts: dict[int, list[str]] = {}
        for start in range(0, len(strips), _STRIPS_AT_ONCE):
            chosen = by_width[start : start + _STRIPS_AT_ONCE]
            batch, frames = stack_strips([strips[index] for index in chosen])
            paths = best_paths(self._reader(batch.to(self._device)), frames)
            texts.update(zip(chosen, map(self._vocabulary.decode, paths), strict=True))
        return [texts[index] for index in range(len(strips))]


def _open(image: ImageLike) -> Image.Image:
    if isinstance(image, Image.Image):
        return as_shown(image)
    name = "the image" if isinstance(image, bytes) else image
    try:
        return decode_image(image if isinstance(image, bytes) else Path(image).read_bytes())
    except UnreadableImage as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
