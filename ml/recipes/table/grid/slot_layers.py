"""Layers over the slots of several grids at once. The slots lie end to end, so none is padding."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn


class SlotLayout:
    """For each slot, its row, its column and its four neighbours, numbered over all the grids."""

    def __init__(self, shapes: Sequence[tuple[int, int]], device: torch.device) -> None:
        total = sum(rows * columns for rows, columns in shapes)
        near, places = [], []
        first = 0
        before = np.zeros((2, 1), int)  # the rows and the columns of the earlier grids
        for rows, columns in shapes:
            own = first + np.arange(rows * columns).reshape(rows, columns)
            edged = np.pad(own, 1, constant_values=total)  # `total` stands for no slot
            around = own, edged[:-2, 1:-1], edged[2:, 1:-1], edged[1:-1, :-2], edged[1:-1, 2:]
            near.append(np.stack(around, axis=2).ravel())
            places.append(before + np.indices((rows, columns)).reshape(2, -1))
            first += rows * columns
            before = before + np.array([[rows], [columns]])
        self._near = torch.from_numpy(np.concatenate(near)).to(device)
        row_numbers, column_numbers = np.concatenate(places, axis=1)
        self.rows, self.columns = _Groups(row_numbers, device), _Groups(column_numbers, device)

    def around(self, state: Tensor) -> Tensor:
        """(slots, 5 × hidden): its own state, and those above, below, left and right of it."""
        with_none = nn.functional.pad(state, (0, 0, 0, 1))
        return with_none.index_select(0, self._near).view(len(state), -1)


class _Groups:
    def __init__(self, numbers: np.ndarray, device: torch.device) -> None:
        self._numbers = torch.from_numpy(numbers).to(device)
        self._sizes = torch.from_numpy(np.bincount(numbers)).to(device)[:, None]

    def summarize(self, state: Tensor) -> Tensor:
        """(groups, 2 × hidden): the mean and the maximum."""
        state = state.float()
        empty = state.new_zeros(len(self._sizes), state.shape[1])
        means = empty.index_add(0, self._numbers, state) / self._sizes
        numbers = self._numbers[:, None].expand_as(state)
        tops = empty.scatter_reduce(0, numbers, state, "amax", include_self=False)
        return torch.cat([means, tops], dim=1)

    def spread(self, values: Tensor) -> Tensor:
        return values.float().index_select(0, self._numbers)


class OneGrid:
    """As `SlotLayout`, from sizes alone, which a traced graph can take as they come."""

    def __init__(self, rows: int, columns: int) -> None:
        self._shape = rows, columns
        self.rows, self.columns = _Axis(self._shape, 1), _Axis(self._shape, 0)

    def around(self, state: Tensor) -> Tensor:
        own = state.view(*self._shape, -1)
        edged = nn.functional.pad(own, (0, 0, 1, 1, 1, 1))
        around = own, edged[:-2, 1:-1], edged[2:, 1:-1], edged[1:-1, :-2], edged[1:-1, 2:]
        return torch.cat(around, dim=2).flatten(0, 1)


class _Axis:
    def __init__(self, shape: tuple[int, int], along: int) -> None:
        self._shape, self._along = shape, along

    def summarize(self, state: Tensor) -> Tensor:
        own = state.float().view(*self._shape, -1)
        return torch.cat([own.mean(self._along), own.amax(self._along)], dim=1)

    def spread(self, values: Tensor) -> Tensor:
        return values.float().unsqueeze(self._along).expand(*self._shape, -1).flatten(0, 1)


Layout = SlotLayout | OneGrid


class SlotLayer(nn.Module):
    """Each slot takes in its four neighbours, its row and its column."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(hidden)
        self.near = nn.Linear(5 * hidden, hidden)
        self.from_row = nn.Linear(2 * hidden, hidden)
        self.from_column = nn.Linear(2 * hidden, hidden)
        self.out = nn.Linear(hidden, hidden)

    def forward(self, state: Tensor, layout: Layout) -> Tensor:
        own = self.norm(state)
        row = layout.rows.spread(self.from_row(layout.rows.summarize(own)))
        column = layout.columns.spread(self.from_column(layout.columns.summarize(own)))
        return state + self.out((self.near(layout.around(own)) + row + column).relu())
