"""The `grid` structure model, after SPLERGE (Tensmeyer et al. 2019) and TABLET (Hou and Wang 2025).

Split finds the grid lines and the header; merge joins the grid's slots into cells. It takes one
image at a time, so nothing is padded to a neighbour's size and no result depends on the batch.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ml.recipes.table.grid.encoder import COLUMN_STRIDE, ROW_STRIDE, Encoder
from ml.recipes.table.grid.settings import EncoderSettings

LINE_STRIDE = 2
"""Pixels from one line logit to the next, on both axes."""
_BLOCK = 256


@dataclass
class Split:
    features: Tensor  # (height / 2, width / 4, channels)
    row_states: Tensor  # (height / 2, 2 × hidden)
    column_states: Tensor  # (width / 4, 2 × hidden)
    row_lines: Tensor  # (height / 2,) logits
    column_lines: Tensor  # (width / 2,) logits
    header: Tensor  # (height / 2,) logits


def as_input(ink: np.ndarray) -> Tensor:
    """Padded with paper to a round size, since the CPU compiles its kernels for every new one."""
    height, width = ink.shape
    padding = -height % (16 if height < 128 else 32), -width % (32 if width < 256 else 64)
    return torch.from_numpy(np.pad(ink, [(0, padding[0]), (0, padding[1])]))


class SplitMerge(nn.Module):
    def __init__(self, encoder: EncoderSettings, hidden: int) -> None:
        super().__init__()
        self.encoder = Encoder(encoder)
        self.rows, self.columns = (nn.Linear(2 * encoder.hidden, 2) for _ in range(2))
        for logits in (self.rows, self.columns):
            nn.init.constant_(logits.bias, -1)
        self.slots = nn.Linear(4 * (encoder.width + 1), hidden)
        self.slot_rows = nn.Linear(4 * encoder.hidden + 2, hidden)
        self.slot_columns = nn.Linear(4 * encoder.hidden + 2, hidden)
        self.grid = nn.Sequential(*(_GridBlock(hidden) for _ in range(2)))
        self.merged = nn.Sequential(nn.LayerNorm(hidden), nn.ReLU(), nn.Linear(hidden, 2))
        nn.init.constant_(self.merged.get_parameter("2.bias"), -3)

    def split(self, ink: Tensor) -> Split:
        """`ink` is (height, width)."""
        features, row_states, column_states = self.encoder(ink)
        rows, columns = self.rows(row_states), self.columns(column_states)
        # A row's two logits are its line and its header flag; a column's are its two halves' lines.
        return Split(features, row_states, column_states, rows[:, 0], columns.flatten(), rows[:, 1])

    def merge(self, ink: Tensor, split: Split, ys: Tensor, xs: Tensor) -> Tensor:
        """Logits (2, rows, columns) of merged left and merged up, for grid lines in pixels."""
        height, width = split.features.shape[:2]
        down, across = _Bands(ys / ROW_STRIDE, height), _Bands(xs / COLUMN_STRIDE, width)
        # A mean hides a short word in a wide slot, so the amount of ink goes in as well.
        strokes = nn.functional.avg_pool2d(
            (ink - ink.roll(1, 1)).abs()[None], (ROW_STRIDE, COLUMN_STRIDE)
        )
        amounts = torch.log1p(across.sums(down.sums(strokes[0]).T))
        means = across.means(down.means(split.features).transpose(0, 1))
        # (2 × rows, 2 × columns, channels + 1)
        pooled = torch.cat([means, amounts[..., None]], dim=2).transpose(0, 1)
        rows, columns = len(ys) - 1, len(xs) - 1
        slots = pooled.reshape(rows, 2, columns, 2, -1).transpose(1, 2).flatten(2)
        state = (
            self.slots(slots)
            + self.slot_rows(_describe_bands(down.means(split.row_states), ys))[:, None]
            + self.slot_columns(_describe_bands(across.means(split.column_states), xs))[None]
        )
        return self.merged(self.grid(state)).permute(2, 0, 1)


class _GridBlock(nn.Module):
    """Each slot takes in its four neighbours, its row and its column."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(hidden)
        self.near = nn.Linear(5 * hidden, hidden)
        self.from_row = nn.Linear(2 * hidden, hidden)
        self.from_column = nn.Linear(2 * hidden, hidden)
        self.out = nn.Linear(hidden, hidden)

    def forward(self, state: Tensor) -> Tensor:
        own = self.norm(state)  # (rows, columns, hidden)
        edged = nn.functional.pad(own, (0, 0, 1, 1, 1, 1))
        near = [own, edged[:-2, 1:-1], edged[2:, 1:-1], edged[1:-1, :-2], edged[1:-1, 2:]]
        row = self.from_row(torch.cat([own.mean(1), own.max(1).values], dim=1))
        column = self.from_column(torch.cat([own.mean(0), own.max(0).values], dim=1))
        return state + self.out((self.near(torch.cat(near, dim=2)) + row[:, None] + column).relu())


class _Bands:
    """Pools values along their first axis: for each band, on its first edge and inside it.

    A block of bands weighs only the positions that it covers, or a long table would cost the
    square of its length.
    """

    def __init__(self, lines: Tensor, length: int) -> None:
        starts = torch.stack([lines[:-1] - 1, lines[:-1]], dim=1).view(-1, 1)
        stops = torch.stack([lines[:-1] + 1, lines[1:]], dim=1).view(-1, 1)
        self._blocks = []
        for low, high in zip(starts.split(_BLOCK), stops.split(_BLOCK), strict=True):
            first, last = 0, length
            if len(starts) > _BLOCK:
                first, last = max(0, int(low.min())), min(length, int(high.max()) + 1)
            places = torch.arange(first, last, device=lines.device)
            weights = (torch.minimum(high, places + 1) - torch.maximum(low, places)).clamp_min(0)
            self._blocks.append((slice(first, last), weights))

    def sums(self, values: Tensor) -> Tensor:
        return torch.cat([_weigh(w, values[covered]) for covered, w in self._blocks])

    def means(self, values: Tensor) -> Tensor:
        shares = ((covered, w / w.sum(1, True).clamp_min(1e-3)) for covered, w in self._blocks)
        return torch.cat([_weigh(w, values[covered]) for covered, w in shares])


def _weigh(weights: Tensor, values: Tensor) -> Tensor:
    """Not `tensordot`, which autocast leaves with two different precisions."""
    return (weights @ values.flatten(1)).unflatten(1, values.shape[1:])


def _describe_bands(states: Tensor, lines: Tensor) -> Tensor:
    sizes = torch.log1p(lines.diff().clamp_min(0))[:, None] - 3
    first = (torch.arange(len(sizes), device=lines.device) == 0)[:, None].to(sizes.dtype)
    return torch.cat([states.view(len(sizes), -1), sizes, first], dim=1)
