"""From pixels to one vector for each 16 × 16 patch."""

from __future__ import annotations

from itertools import pairwise

from torch import Tensor, nn

from ml.recipes.table.unitable.settings import PATCH


def make_stem(kind: str, width: int) -> nn.Module:
    if kind == "linear":
        return nn.Conv2d(3, width, PATCH, PATCH)
    if kind == "conv":
        sizes = (3, *(max(8, width // share) for share in (8, 4, 2, 1)))
        stages = (nn.Sequential(_normed(*pair, 3, 2), nn.ReLU()) for pair in pairwise(sizes))
        return nn.Sequential(*stages, nn.Conv2d(sizes[-1], width, 1))
    # ResNet-18 without its max pool, which makes its stride 16.
    blocks = (_Block(*pair) for pair in pairwise((64, 64, 64, 128, 128, 256, 256, 512, 512)))
    return nn.Sequential(_normed(3, 64, 7, 2), nn.ReLU(), *blocks, nn.Conv2d(512, width, 1))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.path = nn.Sequential(
            _normed(inputs, outputs, 3, stride), nn.ReLU(), _normed(outputs, outputs, 3, 1)
        )
        self.shortcut = nn.Identity() if stride == 1 else _normed(inputs, outputs, 1, stride)

    def forward(self, features: Tensor) -> Tensor:
        return (self.path(features) + self.shortcut(features)).relu()


def _normed(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))
