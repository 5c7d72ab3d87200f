"""The `grid` structure model, after SPLERGE (Tensmeyer et al. 2019) and TABLET (Hou and Wang 2025).

Split finds the grid lines and the header; merge joins the grid's slots into cells. A model with a
`depth` also reviews each line and the header once it sees the slots: whether a gap parts two rows
or two lines of one cell is much easier to say when the columns are known.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ml.recipes.table.grid.encoder import (
    COLUMN_STRIDE,
    ROW_STRIDE,
    Encoded,
    Encoder,
    in_full_precision_on_a_cpu,
)
from ml.recipes.table.grid.settings import StructureSettings
from ml.recipes.table.grid.slot_features import TEXT_PLACES, Bands, pool_slots, text_places
from ml.recipes.table.grid.slot_layers import Layout, SlotLayer, SlotLayout
from ml.tables.grid.split_merge import padded


@dataclass
class Split:
    ink: Tensor
    encoded: Encoded
    row_lines: Tensor  # (height / 2,) logits
    column_lines: Tensor  # (width / 2,) logits
    header: Tensor  # (height / 2,) logits
    prose: Tensor | None  # (height / 2,) logits that the pixel row has running text


@dataclass
class Review:
    """Logits: that a band's first line is a true one, and that a row is in the header."""

    rows: Tensor
    columns: Tensor
    header: Tensor


@dataclass
class Merge:
    merged: Tensor  # (2, rows, columns) logits of merged left and merged up
    review: Review | None


def as_input(ink: np.ndarray) -> Tensor:
    return torch.from_numpy(padded(ink))


class SplitMerge(nn.Module):
    def __init__(self, settings: StructureSettings) -> None:
        super().__init__()
        encoder, hidden = settings.encoder, settings.hidden
        states = 2 * encoder.hidden
        self.reviews = settings.depth is not None
        self._parts = (2, 3) if self.reviews else (1, 1)
        down, across = (parts + 1 for parts in self._parts)
        pooled = down * across * (encoder.width + 1) + 4 * (encoder.coarse_width or 0)
        self.encoder = Encoder(encoder)
        self.rows = nn.Linear(states, 3 if self.reviews else 2)  # line, header, and perhaps prose
        self.columns = nn.Linear(states, 2)
        for logits in (self.rows, self.columns):
            nn.init.constant_(logits.bias, -1)
        self.slots = nn.Linear(pooled + (TEXT_PLACES if self.reviews else 0), hidden)
        self.slot_rows = nn.Linear(down * states + 2, hidden)
        self.slot_columns = nn.Linear(across * states + 2, hidden)
        self.grid = nn.ModuleList(SlotLayer(hidden) for _ in range(settings.depth or 2))
        self.merged = nn.Sequential(nn.LayerNorm(hidden), nn.ReLU(), nn.Linear(hidden, 2))
        nn.init.constant_(self.merged.get_parameter("2.bias"), -3)
        if self.reviews:
            self.row_review = nn.Linear(2 * hidden, 2)
            self.column_review = nn.Linear(2 * hidden, 1)

    def split(self, inks: Sequence[Tensor]) -> list[Split]:
        """Each of `inks` is (height, width)."""
        return list(map(self._split, inks, self.encoder(inks)))

    @in_full_precision_on_a_cpu()
    def _split(self, ink: Tensor, encoded: Encoded) -> Split:
        lines, header, *prose = self.rows(encoded.row_states).unbind(1)
        # A column's two logits are its two halves' lines.
        columns = self.columns(encoded.column_states).flatten()
        return Split(ink, encoded, lines, columns, header, prose[0] if prose else None)

    def merge(self, splits: Sequence[Split], grids: Sequence[tuple[Tensor, Tensor]]) -> list[Merge]:
        """Each grid is its row lines and its column lines, in pixels."""
        shapes = [(len(ys) - 1, len(xs) - 1) for ys, xs in grids]
        images = [(s.ink, s.encoded, *grid) for s, grid in zip(splits, grids, strict=True)]
        merged, *reviewed = self.judge_slots(images, SlotLayout(shapes, splits[0].ink.device))
        reviews: Sequence[Review | None] = [None] * len(shapes)
        if reviewed:
            heights, widths = zip(*shapes, strict=True)
            bands = zip(reviewed[0].split(heights), reviewed[1].split(widths), strict=True)
            reviews = [Review(rows[:, 0], columns[:, 0], rows[:, 1]) for rows, columns in bands]
        by_image = merged.split([rows * columns for rows, columns in shapes])
        return [
            Merge(logits.T.unflatten(1, shape), review)
            for logits, shape, review in zip(by_image, shapes, reviews, strict=True)
        ]

    @in_full_precision_on_a_cpu()
    def judge_slots(
        self, images: Sequence[tuple[Tensor, Encoded, Tensor, Tensor]], layout: Layout
    ) -> list[Tensor]:
        """Logits for each slot and, with a review, for each row and each column."""
        described = (self._describe(*image) for image in images)
        slots, rows, columns = map(torch.cat, zip(*described, strict=True))
        state = self.slots(slots) + layout.rows.spread(self.slot_rows(rows))
        state = state + layout.columns.spread(self.slot_columns(columns))
        for layer in self.grid:
            state = layer(state, layout)
        norm, activation, merged = self.merged
        state = activation(norm(state))
        if not self.reviews:
            return [merged(state)]
        rows, columns = layout.rows.summarize(state), layout.columns.summarize(state)
        return [merged(state), self.row_review(rows), self.column_review(columns)]

    def _describe(
        self, ink: Tensor, encoded: Encoded, ys: Tensor, xs: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The grid's slots in reading order, its rows and its columns."""
        fine, *coarser = (level.float() for level in encoded.features)
        down = Bands(ys / ROW_STRIDE, fine.shape[0], self._parts[0])
        across = Bands(xs / COLUMN_STRIDE, fine.shape[1], self._parts[1])
        # A mean hides a short word in a wide slot, so the amount of ink goes in as well.
        steps = (ink - ink.roll(1, 1)).abs()
        strokes = nn.functional.avg_pool2d(steps[None, None], (ROW_STRIDE, COLUMN_STRIDE))[0, 0]
        slots = [pool_slots(down, across, fine, strokes)]
        for coarse in coarser:
            wide_down = Bands(ys / (2 * ROW_STRIDE), coarse.shape[0])
            wide_across = Bands(xs / (2 * COLUMN_STRIDE), coarse.shape[1])
            slots.append(pool_slots(wide_down, wide_across, coarse, None))
        if self.reviews:
            slots.append(text_places(ink, ys, xs))
        return (
            torch.cat(slots, dim=2).flatten(0, 1),
            down.describe(encoded.row_states, ys),
            across.describe(encoded.column_states, xs),
        )
