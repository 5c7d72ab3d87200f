"""The `grid` networks for one image at a time, from tensors to tensors, as ONNX can hold them."""

from functools import partial
from typing import ClassVar

from torch import Tensor, nn

from ml.nn.graphs import on_torch
from ml.recipes.table.grid.encoder import Encoded
from ml.recipes.table.grid.slot_layers import OneGrid
from ml.recipes.table.grid.split_merge import SplitMerge
from ml.tables.grid.split_merge import Splitter

Axes = dict[str, tuple[int, ...]]
_SEEN: Axes = {"ink": (0, 1), "fine": (0, 1), "coarse": (0, 1)}
_SEEN |= dict.fromkeys(("row_states", "column_states"), (0,))


class SplitStage(nn.Module):
    varying: ClassVar[Axes] = _SEEN | dict.fromkeys(("rows", "columns", "header", "prose"), (0,))

    def __init__(self, model: SplitMerge) -> None:
        super().__init__()
        self.model = model

    def forward(self, ink: Tensor) -> dict[str, Tensor]:
        [split] = self.model.split([ink])
        results = {"rows": split.row_lines, "columns": split.column_lines, "header": split.header}
        if split.prose is not None:
            results["prose"] = split.prose
        results["row_states"] = split.encoded.row_states
        results["column_states"] = split.encoded.column_states
        return results | dict(zip(("fine", "coarse"), split.encoded.features, strict=False))


class MergeStage(nn.Module):
    varying: ClassVar[Axes] = _SEEN | dict.fromkeys(("ys", "xs", "merged", "rows", "columns"), (0,))

    def __init__(self, model: SplitMerge) -> None:
        super().__init__()
        self.model = model

    def forward(
        self,
        ink: Tensor,
        ys: Tensor,
        xs: Tensor,
        row_states: Tensor,
        column_states: Tensor,
        fine: Tensor,
        coarse: Tensor | None = None,
    ) -> dict[str, Tensor]:
        encoded = Encoded([fine] if coarse is None else [fine, coarse], row_states, column_states)
        layout = OneGrid(ys.shape[0] - 1, xs.shape[0] - 1)
        logits = self.model.judge_slots([(ink, encoded, ys, xs)], layout)
        return dict(zip(("merged", "rows", "columns"), logits, strict=False))


class ReadStage(nn.Module):
    varying: ClassVar[Axes] = {"strips": (0, 2), "frames": (0,), "shares": (0, 1)}

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, strips: Tensor, frames: Tensor) -> dict[str, Tensor]:
        return {"shares": self.model(strips, frames).float().softmax(dim=2)}


def as_splitter(model: SplitMerge) -> Splitter:
    stages = partial(on_torch, SplitStage(model)), partial(on_torch, MergeStage(model))
    return Splitter(*stages, model.reviews)
