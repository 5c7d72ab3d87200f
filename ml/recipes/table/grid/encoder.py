"""The encoder that BEiT pretrains and the split-and-merge model starts from.

It is convolutional, because rows lie only a few pixels apart at the scale it works on, which is
too close for patches. Half way through, each place also gets a summary of its pixel row and its
pixel column. At the end, one LSTM reads down the rows and another across the columns.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ml.recipes.table.grid.settings import EncoderSettings

ROW_STRIDE, COLUMN_STRIDE = 2, 4


def pool_axes(features: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and maximum of each row and each column: (batch, positions, 2 × channels)."""
    return _Summary.apply(features)


class Encoder(nn.Module):
    """Without normalisation layers: on a CPU they would cost as much as the convolutions."""

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__()
        width = settings.width
        early = (settings.depth + 1) // 2
        self.stem = nn.Conv2d(1, width, (6, 8), (ROW_STRIDE, COLUMN_STRIDE), padding=2)
        layers = [
            nn.Conv2d(width, width, 3, padding=1 + n % 3, dilation=1 + n % 3)
            for n in range(settings.depth)
        ]
        self.early, self.late = nn.ModuleList(layers[:early]), nn.ModuleList(layers[early:])
        self.from_row, self.from_column = (
            nn.Sequential(nn.LayerNorm(2 * width), Window(2 * width, width, 3)) for _ in range(2)
        )
        self.rows, self.columns = (_AxisReader(width, settings.hidden) for _ in range(2))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, ink: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(height, width) to (height / 2, width / 4, channels), and states along both axes."""
        features = self.stem(ink[None, None] * 6)
        features = features.contiguous(memory_format=torch.channels_last).relu_()
        for layer in self.early:
            features = layer(features).add_(features).relu_()
        rows, columns = pool_axes(features)
        context = self.from_row(rows)[:, :, None] + self.from_column(columns)[:, None]
        features = context.add_(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        for layer in self.late:
            features = layer(features).add_(features).relu_()
        rows, columns = pool_axes(features)
        return features.permute(0, 2, 3, 1).squeeze(0), self.rows(rows), self.columns(columns)


class _AxisReader(nn.Module):
    """An LSTM, not a GRU: only the LSTM has a fused kernel on the CPU."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.local = Window(2 * width, 2 * hidden, 5)
        self.norm = nn.LayerNorm(2 * hidden)
        self.along = nn.LSTM(2 * hidden, hidden, bidirectional=True)

    def forward(self, profile: Tensor) -> Tensor:
        local = self.norm(self.local(profile)[0]).relu()
        return local + self.along(local)[0]


class Window(nn.Linear):
    """A convolution along (batch, positions, channels) that needs no kernel for each length."""

    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__(size * inputs, outputs)
        self._size = size

    def forward(self, input: Tensor) -> Tensor:
        padded = nn.functional.pad(input, (0, 0, self._size // 2, self._size // 2))
        shifted = [padded[:, n : n + input.shape[1]] for n in range(self._size)]
        return super().forward(torch.cat(shifted, dim=2))


class _Summary(torch.autograd.Function):
    """Autograd would make four full-size gradients and add them up; this makes one."""

    @staticmethod
    def forward(ctx: Any, features: Tensor) -> tuple[Tensor, Tensor]:
        height, width = features.shape[2:]
        last = features.permute(0, 2, 3, 1)
        rows, in_row = nn.functional.max_pool2d_with_indices(features, (1, width))
        columns, in_column = nn.functional.max_pool2d_with_indices(features, (height, 1))
        ctx.save_for_backward(in_row.flatten(2).mT, in_column.flatten(2).mT)
        return (
            torch.cat([last.mean(2), rows.flatten(2).mT], dim=2),
            torch.cat([last.mean(1), columns.flatten(2).mT], dim=2),
        )

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        (row_means, row_tops), (column_means, column_tops) = (g.chunk(2, 2) for g in gradients)
        height, width = row_means.shape[1], column_means.shape[1]
        spread = ((row_means / width)[:, :, None] + (column_means / height)[:, None]).contiguous()
        for places, tops in zip(ctx.saved_tensors, (row_tops, column_tops), strict=True):
            spread.flatten(1, 2).scatter_add_(1, places, tops)
        return spread.permute(0, 3, 1, 2)
