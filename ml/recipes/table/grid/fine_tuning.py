"""Fits a training to the labels that it has, when it starts from a trained model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ml.engine import Context, TrainConfig
from ml.recipes.table import synthetic
from ml.recipes.table.data.examining import examine
from ml.recipes.table.data.shards import (
    Samples,
    ShardRow,
    ShardWriter,
    read_shard_index,
    write_shard_index,
)
from ml.recipes.table.formats.folder import Labelled
from ml.recipes.table.grid.presets import CPU
from ml.recipes.table.grid.settings import PartTraining
from ml.recipes.table.grid.structure_examples import boxed_samples
from ml.recipes.table.start import starting_part

REPLAYED = 0.25
"""The share of synthetic tables in the training, which keep the model from forgetting."""
_MOST_DRAWN = 500
_FIRST_SPARE = 10**9
"""Far from the numbers of a project's synthetic tables, some of which may be test tables."""
_FEWEST_TO_CHOOSE_BY = 20
"""With fewer validation tables, the best score of several would be the luckiest."""
_ONLY_AT_THE_END = 10**9


@dataclass(frozen=True)
class Pace:
    steps_a_label: float
    fewest_steps: int
    most_steps: int
    lr_at_100_labels: float
    growth: float = 0.25
    """The power of the number of labels that the rate grows with."""

    def at(self, labels: int) -> tuple[int, float]:
        steps = np.clip(self.steps_a_label * labels, self.fewest_steps, self.most_steps)
        lr = self.lr_at_100_labels * np.clip(labels / 100, 0.1, 16) ** self.growth
        return int(steps), float(f"{lr:.2g}")


PACES = {
    "structure": Pace(3, 150, 2000, 1e-3),
    "cell": Pace(4, 100, 3000, 3e-4),
    "layout": Pace(2, 60, 600, 4e-4),
}
MOST_TAGGED = {"structure": 150, "cell": 50}
"""Documents give tables by the thousand, and much alike. No more than these count as labels."""
NEW_FONTS = Pace(4, 500, 3000, 3e-4, growth=0)
"""For a reader that also has the text of PDFs."""
NEW_SCRIPT = Pace(4, 2000, 3000, 1.5e-3, growth=0)
"""For a reader that has learnt to call these letters unreadable."""


def fitted(
    part: str, train: PartTraining, labels: int, context: Context, pace: Pace | None = None
) -> TrainConfig:
    """With the length and the rate that the settings leave open."""
    steps, lr = (CPU["steps"][part]["train"][key] for key in ("max_steps", "lr"))
    is_started = starting_part(part, context) is not None
    if is_started:
        steps, lr = (pace or PACES[part]).at(labels)
    chosen: dict[str, float] = {}
    if train.max_steps is None and train.epochs is None:
        chosen["max_steps"] = steps
    if train.lr is None:
        chosen["lr"] = lr
    if is_started and chosen:
        context.log(f"for {labels:,} labels: " + ", ".join(f"{k} {v:g}" for k, v in chosen.items()))
        if train.validate_every is None and _own_validation_tables(context) < _FEWEST_TO_CHOOSE_BY:
            chosen["validate_every"] = _ONLY_AT_THE_END
    return train.model_copy(update=chosen)


def replayed_tables(count: int, context: Context) -> Samples:
    """The project's synthetic training tables, and more that are drawn if it has too few."""
    dataset = context.inputs["dataset"]
    rows = [p for p in read_shard_index(dataset, "train") if p.is_synthetic and p.usable_grid]

    def draw(folder: Path) -> None:
        index = []
        numbers = range(_FIRST_SPARE + len(rows), _FIRST_SPARE + min(count, _MOST_DRAWN))
        with ShardWriter(folder) as shards:
            for number in context.progress(numbers, "drawing tables against forgetting"):
                sample, _, digest, has_boxes = examine(Labelled("", *synthetic.generate(number)))
                if has_boxes:
                    index.append(ShardRow(shards.add(sample), digest, "train"))
        write_shard_index(folder, index)

    spare = context.scratch("replayed", draw)
    return Samples(dataset, rows[:count]) + Samples(spare, read_shard_index(spare, "train"))


def mixed(own: Samples, replayed: Samples) -> Samples:
    """The fewer kind is repeated until the synthetic ones have their share."""
    ratio = (1 - REPLAYED) / REPLAYED * len(replayed) / len(own)
    return own * max(1, round(ratio)) + replayed * max(1, round(1 / ratio)) if ratio else own


def own_tables(context: Context, most_tagged: int | None = None) -> Samples:
    return boxed_samples(context, "train", with_synthetic=False, most_tagged=most_tagged)


def _own_validation_tables(context: Context) -> int:
    return sum(
        not placed.is_synthetic for placed in read_shard_index(context.inputs["dataset"], "val")
    )
