"""The corpus as pretraining sees it, at the scale that the structure model works on."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from ml.recipes.table.images import resize, without_margin
from ml.recipes.table.models.encoder import TEXT_HEIGHT, as_ink
from ml.recipes.table.models.split_merge import as_input
from ml.recipes.table.shards import Samples, read_index
from ml.recipes.table.unitable.network import as_pixels

CROPS_PER_IMAGE = 2
"""Decoding an image costs about as much as training on a crop of it."""


class Crops:
    """For `grid`, which scales each image by the height of its text."""

    def __init__(self, corpus: Path, split: str, side: int) -> None:
        self._samples, self._side = Samples(corpus, read_index(corpus, split)), side

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> torch.Tensor:
        """(crops, 3, side, side), RGB in [0, 1]."""
        sample, side = self._samples[index], self._side
        picture = sample.picture()
        scale = TEXT_HEIGHT / sample.text_height * np.random.uniform(0.85, 1.2)
        reach, crops = round(side / scale), []
        for _ in range(CROPS_PER_IMAGE):
            left, top = (np.random.randint(max(1, size - reach + 1)) for size in picture.size)
            box = left, top, min(left + reach, picture.width), min(top + reach, picture.height)
            crop = Image.new("RGB", (side, side), "white")
            crop.paste(resize(picture.crop(box), scale, scale))
            crops.append(np.asarray(crop))
        return torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2) / 255


class LargeParts(Crops):
    """For the BEiT of `grid`: grey, without a margin, and twice as wide as high at most."""

    def __getitem__(self, index: int) -> torch.Tensor:
        sample, reach = self._samples[index], (self._side, 2 * self._side)
        scale = TEXT_HEIGHT / sample.text_height * np.exp(np.random.uniform(-0.2, 0.2))
        ink = as_ink(without_margin(sample.picture().convert("L"))[0], scale, scale)
        top, left = np.random.randint(np.subtract(ink.shape, reach).clip(0) + 1)
        return (1 - as_input(ink[top:, left:][: reach[0], : reach[1]])).expand(1, 3, -1, -1)


class WholeImages(Crops):
    """For `unitable`, which stretches each image to a square."""

    def __getitem__(self, index: int) -> torch.Tensor:
        picture = self._samples[index].picture()
        left, top, right, bottom = np.random.uniform(0, 0.08, 4) * np.tile(picture.size, 2)
        box = int(left), int(top), picture.width - int(right), picture.height - int(bottom)
        return as_pixels(picture.crop(box), (self._side, self._side))[None]
