"""Encodes a drawn table: as a clean export, or as a scanner would leave it."""

from __future__ import annotations

import io
from random import Random

import numpy as np
from PIL import Image, ImageFilter


def export(image: Image.Image) -> bytes:
    image.save(encoded := io.BytesIO(), "PNG", compress_level=1)
    return encoded.getvalue()


def scan(image: Image.Image, rng: Random) -> bytes:
    soft = image.convert("L").filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.6)))
    noise = np.random.default_rng(rng.getrandbits(32))
    black, paper = rng.uniform(0, 40), rng.uniform(220, 255)
    pixels = black + np.asarray(soft, np.float32) * ((paper - black) / 255)
    pixels += np.linspace(0, -rng.uniform(0, 15), image.width, dtype=np.float32)
    pixels += noise.standard_normal(pixels.shape, np.float32) * rng.uniform(1, 6)
    pixels.flat[noise.integers(pixels.size, size=rng.randint(0, 8))] = 120  # dust
    scanned = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    scanned.save(encoded := io.BytesIO(), "JPEG", quality=rng.randint(55, 90))
    return encoded.getvalue()
