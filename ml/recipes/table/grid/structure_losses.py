"""The split-and-merge model's losses on a batch of examples."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from ml.recipes.table.grid.split_merge import Merge, Split, SplitMerge
from ml.recipes.table.grid.structure_examples import Example, GridLabel
from ml.tables.grid.split_merge import possible_lines
from ml.tables.pixels.grid_lines import merges

_CLEARANCE = 3.0  # pixels from a false line to any other
_MOST_FALSE = 8  # lines on one axis


@dataclass(frozen=True)
class _Proposal:
    """Lines along one axis for the slots to be cut by: all the true ones, and some false ones."""

    lines: np.ndarray
    true_bands: np.ndarray
    """For each band, the label's band that it lies in."""

    @property
    def stands(self) -> np.ndarray:
        """For each band but the first, whether the line before it is true."""
        return np.diff(self.true_bands) > 0


def batch_losses(model: SplitMerge, examples: list[Example]) -> dict[str, Tensor]:
    splits = model.split([example["ink"] for example in examples])
    pairs = list(zip(splits, examples, strict=True))
    proposals = [_propose(split, example.get("grid"), model.reviews) for split, example in pairs]
    device = splits[0].ink.device
    grids = [(_tensor(ys.lines, device), _tensor(xs.lines, device)) for ys, xs in proposals]
    losses = defaultdict(list)
    for pair, merge, proposal in zip(pairs, model.merge(splits, grids), proposals, strict=True):
        for name, loss in _losses(*pair, merge, *proposal):
            losses[name].append(loss)
    return {name: torch.stack(own).sum() / len(examples) for name, own in losses.items()}


def _losses(
    split: Split, example: Example, merge: Merge, rows: _Proposal, columns: _Proposal
) -> Iterator[tuple[str, Tensor]]:
    if split.prose is not None:
        yield "prose_loss", 0.3 * cross_entropy(split.prose, example["prose"])
    if "grid" not in example:
        # Several ranks wait for a gradient of every weight, even from a batch with no table.
        unused = [split.column_lines, merge.merged, *vars(merge.review).values()]
        yield "merge_loss", 0 * torch.stack([logits.float().sum() for logits in unused]).sum()
        return
    label: GridLabel = example["grid"]
    yield "row_loss", 2 * cross_entropy(split.row_lines, example["row_lines"])
    yield "column_loss", 2 * cross_entropy(split.column_lines, example["column_lines"])
    yield "header_loss", cross_entropy(split.header, example["header"])
    cells = label.cells[np.ix_(rows.true_bands, columns.true_bands)]
    yield "merge_loss", 0.3 * _errors(merge.merged, merges(cells))
    if review := merge.review:
        lines = _errors(review.rows[1:], rows.stands) + _errors(review.columns[1:], columns.stands)
        header = _errors(review.header, rows.true_bands < label.header_rows)
        yield "review_loss", 0.3 * lines + 0.2 * header


def _errors(logits: Tensor, targets: np.ndarray) -> Tensor:
    """Most of a large table is plain, so a mean would all but hide its few hard places."""
    errors = cross_entropy(logits, _tensor(targets, logits.device), reduction="sum")
    return errors / max(1, targets.size) ** 0.5


def _propose(split: Split, label: GridLabel | None, reviews: bool) -> tuple[_Proposal, _Proposal]:
    """The false lines are those that the model itself considers, and some gaps in the ink."""
    proposals = []
    for along, logits in enumerate((split.row_lines, split.column_lines)):
        true = label.lines[along] if label else np.array([0.0, split.ink.shape[along]])
        lines = true
        if label and reviews:
            considered = possible_lines(logits.detach().float().cpu().numpy(), true[-1])
            strongest = considered.places[np.argsort(-considered.chances, kind="stable")]
            lines = _with_false_lines(label, along, np.r_[strongest, label.gaps[along]])
        bands = true.searchsorted(lines[:-1], side="right") - 1
        proposals.append(_Proposal(lines, bands.clip(0, len(true) - 2)))
    return proposals[0], proposals[1]


def _with_false_lines(label: GridLabel, along: int, candidates: np.ndarray) -> np.ndarray:
    axis, lines = label.axes[along], label.lines[along]
    after = axis.lines.searchsorted(candidates).clip(1, len(lines) - 1)
    reach = axis.room + _CLEARANCE  # anywhere in a gap between two cells, a line would be right
    lowest = (axis.lines + reach)[after - 1]
    highest = (axis.lines - reach)[after]
    is_false = (candidates > lowest) & (candidates < highest)
    false: list[float] = []
    for candidate in candidates[is_false][: 4 * _MOST_FALSE].tolist():
        if all(abs(candidate - other) > _CLEARANCE for other in false):
            false.append(candidate)
    return np.sort(np.r_[lines, false[:_MOST_FALSE]])


def _tensor(values: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(values.astype(np.float32)).to(device)
