"""The `layout` step."""

from functools import partial

from lightning import LightningModule
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ml.engine import Context, fit
from ml.engine.base.file_names import WEIGHTS
from ml.nn.graphs import on_torch
from ml.nn.saved import load_settings, save_settings
from ml.recipes.table.data.labelled_pages import pages_in, samples_of
from ml.recipes.table.data.shards import Samples
from ml.recipes.table.grid.fine_tuning import fitted, own_tables
from ml.recipes.table.grid.settings import PartTraining
from ml.recipes.table.layout.examples import Example, LayoutExamples, collate
from ml.recipes.table.layout.network import LayoutNetwork, PairStage, RelateStage
from ml.recipes.table.layout.pages import drawn_page, page_around, stored
from ml.recipes.table.layout.settings import LAYOUT, LayoutSettings
from ml.recipes.table.metrics.layouts import faults_of
from ml.recipes.table.start import adopt, keep_as_it_is, starting_part
from ml.tables.phrases.grouping import LayoutNetworks

_FEWEST_TO_CHOOSE_BY = 40
"""With fewer validation pages, the best score of several would be the luckiest."""
_FEWEST_DRAWN = 200
_MOST_TURNS = 8  # pages for one labelled table


class Relating(LightningModule):
    def __init__(self, config: LayoutSettings) -> None:
        super().__init__()
        self.model = LayoutNetwork(config)

    def training_step(self, batch: dict[str, Tensor]) -> Tensor:
        if not batch:
            return 0 * self.model.norm.bias.sum()
        places = batch["places"]
        odds, states = self.model(batch["features"], batch["tokens"], places, batch["neighbours"])
        links = self.model.links(states, places, batch["pairs"].T)
        loss = partial(binary_cross_entropy_with_logits, reduction="sum")
        by_phrase = loss(odds, batch["truths"], batch["weights"])
        return by_phrase + loss(links, batch["links"], batch["link_weights"])

    def validation_step(self, examples: list[Example]) -> None:
        stages = (partial(on_torch, stage(self.model)) for stage in (RelateStage, PairStage))
        networks = LayoutNetworks(*stages)
        for example in examples:
            faults = faults_of(networks.tables_in(example.graph), example.cells)
            self.log("val_faults", float(faults), batch_size=1)


def train_layout(config: LayoutSettings, context: Context) -> dict[str, float]:
    start = starting_part(LAYOUT, context)
    documents = samples_of(pages_in(context, "train"), context)
    tables = own_tables(context, most_tagged=0)
    labels = len(documents) + min(len(tables), config.max_tables)
    train = config.train
    if start and not (labels or train.max_steps or train.epochs):
        train = PartTraining(max_steps=0)
    if keep_as_it_is(LAYOUT, train, context):
        return {"steps": 0}
    if start:
        config = adopt(config, load_settings(start, LayoutSettings), ["width", "depth"], context)
    save_settings(config, context)
    own = documents + _around(tables, config, context)
    count = min(config.drawn, 2 * labels + _FEWEST_DRAWN) if start else config.drawn
    numbers = context.progress(range(count), "setting synthetic pages")
    drawn = stored("drawn", (drawn_page(str(number)) for number in numbers), context)
    val = samples_of(pages_in(context, "val"), context)
    return fit(
        Relating(config),
        LayoutExamples(own * max(1, round(len(drawn) / max(1, len(own)))) + drawn, varied=True),
        LayoutExamples(val, varied=False) if len(val) >= _FEWEST_TO_CHOOSE_BY else None,
        fitted(LAYOUT, train, labels, context),
        context,
        collate=collate,
        monitor="val_faults",
        start_from=start and start / WEIGHTS,
    )


def _around(tables: Samples, config: LayoutSettings, context: Context) -> Samples:
    """A few tables each get several pages."""
    count = min(config.max_tables, max(len(tables), min(_FEWEST_DRAWN, _MOST_TURNS * len(tables))))
    places = context.progress(range(count), "setting labelled tables into pages")
    turns = (divmod(place, len(tables)) for place in places)
    return stored("tables", (page_around(tables[n], turn) for turn, n in turns), context)
