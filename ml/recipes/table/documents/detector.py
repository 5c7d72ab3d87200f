"""The network that finds tables on a page, and the way from its map to boxes.

It marks each table's core: its box less a narrow band, so that two that touch stay apart.
"""

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from ml.recipes.table.core.boxes import area, holds_middle
from ml.recipes.table.core.table import Box
from ml.recipes.table.documents.settings import DetectorSettings
from ml.recipes.table.imaging.images import on_light_paper

STRIDE = 4
BAND = 4.0
"""In pixels of the scaled page."""
_WIDTHS = (1, 2, 4, 6)
_REACHES = ((1,), (1, 2), (1, 2, 4))
_SURE = 0.7
"""The least mean chance over a table's core."""
_NARROWEST = 5  # places of the map


class Detector(nn.Module):
    """A U-Net, whose coarser stages also get a summary of each row and each column."""

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__()
        self.side = settings.side
        widths = [settings.width * factor for factor in _WIDTHS]
        self.stem = nn.Conv2d(1, widths[0], 2 * STRIDE, STRIDE, padding=STRIDE // 2)
        self.downs, self.narrowings, self.ups = (nn.ModuleList() for _ in range(3))
        for fine, coarse, reaches in zip(widths, widths[1:], _REACHES, strict=False):
            blocks = (_Block(coarse, reach) for reach in reaches)
            shrink = nn.Conv2d(fine, coarse, 3, 2, padding=1)
            self.downs.append(nn.Sequential(nn.ReLU(), shrink, *blocks, _Axes(coarse)))
            self.narrowings.append(nn.Conv2d(coarse, fine, 1))
            spread = [_Axes(fine)] if fine > settings.width else []
            self.ups.append(nn.Sequential(_Block(fine, 1), *spread))
        self.head = nn.Conv2d(widths[0], 1, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, ink: Tensor) -> Tensor:
        """From (pages, height, width) to logits at a quarter of that size."""
        stages = [self.stem(4 * ink[:, None])]
        for down in self.downs:
            stages.append(down(stages[-1]))
        features = stages.pop()
        for narrowing, up in zip(reversed(self.narrowings), reversed(self.ups), strict=True):
            features = functional.interpolate(narrowing(features), scale_factor=2.0)
            features = up(features + stages.pop())
        return self.head(features)[:, 0].float()

    @torch.no_grad()
    def find(self, page: Image.Image) -> list[Box]:
        """In the page's pixels."""
        ink, scale = as_canvas(page, self.side)
        [logits] = self(torch.from_numpy(ink)[None].to(self.head.weight.device))
        boxes = np.reshape(boxes_in(logits.sigmoid().cpu().numpy()), (-1, 4)) / scale
        return [tuple(box) for box in boxes.clip(0, page.size * 2).tolist()]


class _Block(nn.Module):
    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.look = nn.Conv2d(width, width, 3, padding=reach, dilation=reach)
        self.mix = nn.Conv2d(width, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.mix(self.look(features.relu()).relu())


class _Axes(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.rows = nn.Conv2d(width, width, (3, 1), padding=(1, 0))
        self.columns = nn.Conv2d(width, width, (1, 3), padding=(0, 1))

    def forward(self, features: Tensor) -> Tensor:
        active = features.relu()
        rows, columns = active.mean(3, keepdim=True), active.mean(2, keepdim=True)
        return features + self.rows(rows) + self.columns(columns)


def as_canvas(page: Image.Image, side: int) -> tuple[np.ndarray, float]:
    """Its ink, in the top left of an upright or a lying sheet, and the scale that makes it fit."""
    width, height = (side, side * 3 // 4) if page.width > page.height else (side * 3 // 4, side)
    scale = min(width / page.width, height / page.height)
    size = max(1, round(page.width * scale)), max(1, round(page.height * scale))
    grey = on_light_paper(page.convert("L").resize(size, Image.Resampling.BILINEAR, None, 3.0))
    pixels = np.asarray(grey, np.float32)
    paper = max(float(np.percentile(pixels[::4, ::4], 80)), 128)
    canvas = np.zeros((height, width), np.float32)
    canvas[: size[1], : size[0]] = (1 - pixels / paper).clip(0)
    return canvas, scale


def boxes_in(chances: np.ndarray) -> list[Box]:
    """In pixels of the canvas."""
    cores = ndimage.binary_opening(chances > 0.5, np.ones((2, 3)))  # without thin bridges
    boxes = []
    for rows, columns in ndimage.find_objects(ndimage.label(cores)[0]):
        top, bottom = _extent(chances[:, columns].mean(axis=1), rows)
        left, right = _extent(chances[rows].mean(axis=0), columns)
        core = chances[round(top) : round(bottom), round(left) : round(right)]
        if core.size and max(core.shape) >= _NARROWEST and core.mean() >= _SURE:
            x0, y0, x1, y1 = (edge * STRIDE for edge in (left, top, right, bottom))
            boxes.append((x0 - BAND, y0 - BAND, x1 + BAND, y1 + BAND))
    return [box for box in boxes if not any(_lies_in(box, other) for other in boxes)]


def _extent(profile: np.ndarray, around: slice) -> tuple[float, float]:
    """Where the profile rises to half of its height and falls again, between two places."""
    own = profile[around]
    high = np.flatnonzero(own >= own.max() / 2) + around.start
    first, last = int(high[0]), int(high[-1])
    shares = np.r_[0, profile / own.max(), 0].clip(0, 1)
    return first + 1 - shares[first : first + 2].sum(), last + shares[last + 1 : last + 3].sum()


def _lies_in(box: Box, other: Box) -> bool:
    return area(box) < area(other) and holds_middle(other, box)
