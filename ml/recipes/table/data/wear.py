"""What a scanner does to a clean image. Nothing moves, so its boxes still hold."""

import numpy as np
from PIL import Image, ImageFilter

from ml.tables.pixels.images import as_jpeg


def worn(grey: Image.Image, rng: np.random.Generator) -> Image.Image:
    paper = np.asarray(grey.filter(ImageFilter.GaussianBlur(rng.uniform(0.2, 0.7))), np.float32)
    paper /= 255
    paper **= rng.uniform(0.75, 1.6)
    paper += rng.standard_normal(paper.shape, np.float32) * rng.uniform(0, 0.04)
    pixels = paper.clip(0, 1) * rng.uniform(205, 255)
    scanned = Image.fromarray(pixels.astype(np.uint8))
    return Image.open(as_jpeg(scanned, quality=int(rng.integers(45, 92))))
