"""The network that marks the tables on a page."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.recipes.table.detection.settings import DetectorSettings
from ml.tables.regions.detector import STRIDE

_WIDTHS = (1, 2, 4, 6)
_REACHES = ((1,), (1, 2), (1, 2, 4))


class Detector(nn.Module):
    """A U-Net, whose coarser stages also get a summary of each row and each column."""

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__()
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


class DetectStage(nn.Module):
    """For one page."""

    varying: ClassVar[dict[str, tuple[int, ...]]] = {"ink": (0, 1), "chances": (0, 1)}

    def __init__(self, model: Detector) -> None:
        super().__init__()
        self.model = model

    def forward(self, ink: Tensor) -> dict[str, Tensor]:
        return {"chances": self.model(ink[None])[0].sigmoid()}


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
