"""The corpus as pretraining sees it."""

import numpy as np
import torch
from PIL import Image

from ml.engine import Context
from ml.recipes.table.data.corpus import pretrained_rows
from ml.recipes.table.data.shards import Samples
from ml.tables.pixels.images import TEXT_HEIGHT, resize

CROPS_PER_IMAGE = 2
"""Decoding an image costs about as much as training on a crop of it."""


class Crops:
    """Squares of each image, scaled by the height of its text."""

    def __init__(self, context: Context, split: str, side: int) -> None:
        self._samples = Samples(context.inputs["corpus"], pretrained_rows(context, split))
        self._side = side

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> torch.Tensor:
        """(crops, 3, side, side), RGB in [0, 1]."""
        sample = self._samples[index]
        side = self._side
        picture = sample.training_picture()
        scale = TEXT_HEIGHT / sample.text_height * np.random.uniform(0.85, 1.2)
        reach = round(side / scale)
        crops = []
        for _ in range(CROPS_PER_IMAGE):
            left, top = (np.random.randint(max(1, size - reach + 1)) for size in picture.size)
            box = left, top, min(left + reach, picture.width), min(top + reach, picture.height)
            crop = Image.new("RGB", (side, side), "white")
            crop.paste(resize(picture.crop(box), scale, scale))
            crops.append(np.asarray(crop))
        return torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2) / 255
