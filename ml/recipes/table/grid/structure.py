"""The `structure` step."""

from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from ml.engine import Context, fit
from ml.engine.base.file_names import WEIGHTS
from ml.nn.saved import load_settings, save_settings
from ml.recipes.table.core.table import InvalidTable, Table
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.grid.decoding import read_grid
from ml.recipes.table.grid.settings import BeitSettings, StructureSettings
from ml.recipes.table.grid.split_merge import SplitMerge
from ml.recipes.table.grid.structure_examples import GridExamples, PlainExamples, boxed_samples
from ml.recipes.table.metrics.teds import TooLargeToScore, teds
from ml.recipes.table.start.weights import adopt, keep_as_it_is, starting_part

Example = dict[str, Any]


class Splitting(LightningModule):
    def __init__(self, config: StructureSettings) -> None:
        super().__init__()
        self.model = SplitMerge(config.encoder, config.hidden)

    def training_step(self, examples: list[Example]) -> Tensor:
        losses = [self.losses(example) for example in examples]
        parts = {name: torch.stack([loss[name] for loss in losses]).mean() for name in losses[0]}
        self.log_dict(parts)
        return torch.stack(list(parts.values())).sum()

    def validation_step(self, examples: list[Example]) -> None:
        for example in examples:
            true = Table.from_json(example["table"]).to_html()
            try:
                predicted = read_grid(self.model, example["ink"], *example["size"])[0]
                score = teds(predicted.to_html(), true)["s_teds"]
            except (InvalidTable, TooLargeToScore):  # `evaluate` counts these as 0 too
                score = 0.0
            self.log_dict({"val_s_teds": score, "val_exact": score == 1}, batch_size=1)

    def losses(self, example: Example) -> dict[str, Tensor]:
        split = self.model.split(example["ink"])
        merged = self.model.merge(example["ink"], split, example["ys"], example["xs"])
        # Most slots of a large table are plain, so a mean would all but hide its few merges.
        merge_errors = cross_entropy(merged, example["merged"], reduction="sum")
        return {
            "row_loss": 2 * cross_entropy(split.row_lines, example["row_lines"]),
            "column_loss": 2 * cross_entropy(split.column_lines, example["column_lines"]),
            "header_loss": cross_entropy(split.header, example["header"]),
            "merge_loss": 0.3 * merge_errors / merged.numel() ** 0.5,
        }


def train_structure(config: StructureSettings, context: Context) -> dict[str, float]:
    if keep_as_it_is("structure", config.train, context):
        return {"steps": 0}
    dataset = context.inputs["dataset"]
    first = context.inputs.get("beit")
    if start := starting_part("structure", context):
        saved = load_settings(start, StructureSettings)
        first = start
        config = adopt(config, saved, ["encoder", "hidden"], context)
    elif pretrained := starting_part("beit", context):
        first = pretrained
        config = adopt(config, load_settings(pretrained, BeitSettings), ["encoder"], context)
    save_settings(config, context)
    return fit(
        Splitting(config),
        GridExamples(boxed_samples(context, "train")),
        PlainExamples(Samples(dataset, read_shard_index(dataset, "val"))),
        config.train,
        context,
        collate=list,
        monitor="val_s_teds",
        better="higher",
        start_from=first and first / WEIGHTS,
    )
