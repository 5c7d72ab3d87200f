"""The `structure` step."""

import math

import torch
from lightning import LightningModule
from torch import Tensor

from ml.engine import Context, fit
from ml.engine.base.file_names import WEIGHTS
from ml.nn.saved import load_settings, save_settings
from ml.recipes.table.data.aligned import samples_of
from ml.recipes.table.grid.fine_tuning import (
    MOST_TAGGED,
    REPLAYED,
    fitted,
    mixed,
    own_tables,
    replayed_tables,
)
from ml.recipes.table.grid.settings import BeitSettings, StructureSettings
from ml.recipes.table.grid.split_merge import SplitMerge
from ml.recipes.table.grid.stages import as_splitter
from ml.recipes.table.grid.structure_examples import (
    Example,
    GridExamples,
    PlainExamples,
    boxed_samples,
)
from ml.recipes.table.grid.structure_losses import batch_losses
from ml.recipes.table.metrics.teds import TooLargeToScore, teds
from ml.recipes.table.start import adopt, keep_as_it_is, starting_part
from ml.tables.cells import InvalidTable
from ml.tables.grid.split_merge import read_grid
from ml.tables.table import Table


class Splitting(LightningModule):
    def __init__(self, config: StructureSettings) -> None:
        super().__init__()
        self.model = SplitMerge(config)

    def training_step(self, examples: list[Example]) -> Tensor:
        parts = batch_losses(self.model, examples)
        self.log_dict(parts)
        return torch.stack(list(parts.values())).sum()

    def validation_step(self, examples: list[Example]) -> None:
        splitter = as_splitter(self.model)
        for example in examples:
            true = Table.from_json(example["table"]).to_html()
            ink = example["ink"].cpu().numpy()
            try:
                predicted = read_grid(splitter, ink, *example["size"]).table
                score = teds(predicted.to_html(), true)["s_teds"]
            except (InvalidTable, TooLargeToScore):  # `evaluate` counts these as 0 too
                score = 0.0
            self.log_dict({"val_s_teds": score, "val_exact": score == 1}, batch_size=1)


def train_structure(config: StructureSettings, context: Context) -> dict[str, float]:
    if keep_as_it_is("structure", config.train, context):
        return {"steps": 0}
    first = context.inputs.get("beit")
    if start := starting_part("structure", context):
        saved = load_settings(start, StructureSettings)
        first = start
        config = adopt(config, saved, ["encoder", "hidden", "depth"], context)
    elif pretrained := starting_part("beit", context):
        first = pretrained
        config = adopt(config, load_settings(pretrained, BeitSettings), ["encoder"], context)
    save_settings(config, context)
    samples, own = boxed_samples(context, "train"), own_tables(context)
    labels = len(own_tables(context, MOST_TAGGED["structure"]))
    training = fitted("structure", config.train, labels, context)
    if start and len(own):
        seen = (training.max_steps or 0) * training.batch_size or len(own)
        samples = mixed(own, replayed_tables(math.ceil(REPLAYED * seen), context))
    train = GridExamples(samples, with_prose=config.depth is not None)
    return fit(
        Splitting(config),
        train,
        PlainExamples(samples_of(context, "val")),
        training,
        context,
        collate=list,
        sizes=train.sizes(),
        monitor="val_s_teds",
        better="higher",
        start_from=first and first / WEIGHTS,
    )
