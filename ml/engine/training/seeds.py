"""Randomness as a pure function of the seed and the place in the run, so no state is saved."""

from __future__ import annotations

import random
import zlib

import numpy as np
import torch


def derive(*place: object) -> int:
    return zlib.crc32(repr(place).encode())


def seed_globals(seed: int, gpu: bool = True) -> None:
    random.seed(seed)
    np.random.seed(seed)
    # `torch.manual_seed` visits every kind of device, which costs too much for each sample.
    torch.default_generator.manual_seed(seed)
    if gpu and torch.cuda.is_available():
        torch.cuda.manual_seed(seed)
