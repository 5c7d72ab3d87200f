"""The encoder that BEiT pretrains and the split-and-merge model starts from.

It is convolutional, because rows lie only a few pixels apart at the scale it works on, which is
too close for patches. Half way through, each place also gets a summary of its pixel row and its
pixel column. A wider stage at half the resolution may follow. At the end, one LSTM reads down the
rows and another across the columns.

It takes a batch of images of any sizes. Padding is masked, so no result depends on the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ml.recipes.table.grid.settings import EncoderSettings

ROW_STRIDE, COLUMN_STRIDE = 2, 4
_COARSE_DEPTH = 4
_COARSE_REACHES = (1, 2, 1, 4)


@dataclass
class Encoded:
    features: list[Tensor]
    """(height / 2, width / 4, channels), and then the coarse stage's, at half of that."""
    row_states: Tensor  # (height / 2, 2 × hidden)
    column_states: Tensor  # (width / 4, 2 × hidden)


@dataclass
class _Seen:
    """One image after the convolutions, with the summaries of its rows and its columns."""

    features: list[Tensor]
    rows: Tensor
    columns: Tensor


def pool_axes(features: Tensor, is_own: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The mean and maximum of each row and each column: (batch, positions, 2 × channels)."""
    if torch.jit.is_tracing():
        rows, columns = (torch.cat([features.mean(n), features.amax(n)], dim=1) for n in (3, 2))
        return rows.transpose(1, 2), columns.transpose(1, 2)
    if is_own is None:
        return _Summary.apply(features)
    summaries = []
    for axis in (3, 2):
        counts = is_own.sum(axis)
        means = (features * is_own).sum(axis) / counts.clamp_min(1)
        tops = features.masked_fill(~is_own, -torch.inf).max(axis).values
        summaries.append(torch.cat([means, tops], dim=1).masked_fill(counts == 0, 0).mT)
    return summaries[0], summaries[1]


class Encoder(nn.Module):
    """Without normalisation layers: on a CPU they would cost as much as the convolutions."""

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__()
        width, coarse = settings.width, settings.coarse_width
        self.stem = nn.Conv2d(1, width, (6, 8), (ROW_STRIDE, COLUMN_STRIDE), padding=2)
        self.early, self.late, self.from_row, self.from_column = _stage(
            width, [1 + n % 3 for n in range(settings.depth)]
        )
        self.coarse = None
        if coarse:
            self.coarse = _CoarseStage(width, coarse, settings.coarse_depth or _COARSE_DEPTH)
        channels = width + (coarse or 0)
        self.rows, self.columns = (_AxisReader(channels, settings.hidden) for _ in range(2))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, inks: Sequence[Tensor]) -> list[Encoded]:
        """Each of `inks` is (height, width), in multiples of 4 and of 8."""
        groups = [[ink] for ink in inks] if looks_one_by_one(inks[0]) else [inks]
        seen = [image for group in groups for image in self._look(group)]
        with in_full_precision_on_a_cpu():
            rows = self.rows([image.rows.float() for image in seen])
            columns = self.columns([image.columns.float() for image in seen])
        return list(map(Encoded, (image.features for image in seen), rows, columns))

    def _look(self, inks: Sequence[Tensor]) -> list[_Seen]:
        batch, is_own = _pad_images(inks)
        is_own = _every(is_own, ROW_STRIDE, COLUMN_STRIDE)
        features = self.stem(batch * 6).contiguous(memory_format=torch.channels_last).relu_()
        features = _run_stage(self, features, is_own)
        levels = [features]
        rows, columns = pool_axes(features, is_own)
        if self.coarse:
            is_own = _every(is_own, 2, 2)
            levels.append(_run_stage(self.coarse, self.coarse.halve(features).relu_(), is_own))
            more_rows, more_columns = pool_axes(levels[1], is_own)
            rows = torch.cat([rows, more_rows.repeat_interleave(2, 1)], dim=2)
            columns = torch.cat([columns, more_columns.repeat_interleave(2, 1)], dim=2)
        if len(inks) == 1:  # a slice would cost a copy of each gradient
            own = [level.permute(0, 2, 3, 1).squeeze(0) for level in levels]
            return [_Seen(own, rows.squeeze(0), columns.squeeze(0))]
        seen = []
        by_image = zip(*(level.permute(0, 2, 3, 1).unbind() for level in levels), strict=True)
        for number, (ink, padded) in enumerate(zip(inks, by_image, strict=True)):
            height, width = ink.shape[0] // ROW_STRIDE, ink.shape[1] // COLUMN_STRIDE
            own = [level[: height >> n, : width >> n] for n, level in enumerate(padded)]
            seen.append(_Seen(own, rows[number, :height], columns[number, :width]))
        return seen


def looks_one_by_one(ink: Tensor) -> bool:
    """One image already fills a CPU's vector units, so padding would only add work there."""
    return ink.device.type == "cpu"


def in_full_precision_on_a_cpu() -> torch.autocast:
    """For small products of ever new shapes: in bf16, a CPU compiles a kernel for each shape."""
    return torch.autocast("cpu", enabled=False)


class _CoarseStage(nn.Module):
    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.halve = nn.Conv2d(inputs, width, 2, 2)
        reaches = [_COARSE_REACHES[n % len(_COARSE_REACHES)] for n in range(depth)]
        self.early, self.late, self.from_row, self.from_column = _stage(width, reaches)


def _stage(
    width: int, reaches: list[int]
) -> tuple[nn.ModuleList, nn.ModuleList, nn.Sequential, nn.Sequential]:
    layers = [nn.Conv2d(width, width, 3, padding=reach, dilation=reach) for reach in reaches]
    from_row, from_column = (
        nn.Sequential(nn.LayerNorm(2 * width), Window(2 * width, width, 3)) for _ in range(2)
    )
    early = (len(layers) + 1) // 2
    return nn.ModuleList(layers[:early]), nn.ModuleList(layers[early:]), from_row, from_column


def _run_stage(stage: Encoder | _CoarseStage, features: Tensor, is_own: Tensor | None) -> Tensor:
    def convolve(layers: nn.ModuleList, features: Tensor) -> Tensor:
        for layer in layers:
            features = layer(features if is_own is None else features * is_own).add_(features)
            features = features.relu_()
        return features

    def spread(layers: nn.Sequential, summary: Tensor, axis: int) -> Tensor:
        norm, window = layers
        return window(norm(summary) if is_own is None else norm(summary) * is_own.any(axis).mT)

    features = convolve(stage.early, features)
    rows, columns = pool_axes(features, is_own)
    context = spread(stage.from_row, rows, 3)[:, :, None]
    context = context + spread(stage.from_column, columns, 2)[:, None]
    return convolve(stage.late, context.add_(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2))


def _pad_images(inks: Sequence[Tensor]) -> tuple[Tensor, Tensor | None]:
    """(batch, 1, height, width), and which pixels are no padding, unless all are."""
    if len(inks) == 1 or len({ink.shape for ink in inks}) == 1:
        return torch.stack(list(inks))[:, None], None
    height, width = (max(sides) for sides in zip(*(ink.shape for ink in inks), strict=True))
    batch = inks[0].new_zeros(len(inks), 1, height, width)
    is_own = torch.zeros_like(batch, dtype=torch.bool)
    for number, ink in enumerate(inks):
        batch[number, 0, : ink.shape[0], : ink.shape[1]] = ink
        is_own[number, 0, : ink.shape[0], : ink.shape[1]] = True
    return batch, is_own


def _every(is_own: Tensor | None, down: int, across: int) -> Tensor | None:
    return None if is_own is None else is_own[:, :, ::down, ::across]


class _AxisReader(nn.Module):
    """An LSTM, not a GRU: only the LSTM has a fused kernel on the CPU."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.local = Window(2 * width, 2 * hidden, 5)
        self.norm = nn.LayerNorm(2 * hidden)
        self.along = nn.LSTM(2 * hidden, hidden, bidirectional=True)

    def forward(self, profiles: list[Tensor]) -> list[Tensor]:
        local = [self.norm(self.local(profile[None])[0]).relu() for profile in profiles]
        return [own + along for own, along in zip(local, self._read(local), strict=True)]

    def _read(self, sequences: list[Tensor]) -> list[Tensor]:
        """Packed sequences have no fused kernel, so each direction gets its padding behind it."""
        if looks_one_by_one(sequences[0]):
            return [self.along(sequence)[0] for sequence in sequences]
        half = self.along.hidden_size
        forwards = self.along(pad_sequence(sequences))[0][..., :half]
        backwards = self.along(pad_sequence(sequences, padding_side="left"))[0][..., half:]
        return [
            torch.cat([forward[: len(own)], backward[-len(own) :]], dim=1)
            for own, forward, backward in zip(
                sequences, forwards.unbind(1), backwards.unbind(1), strict=True
            )
        ]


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
