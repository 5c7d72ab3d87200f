"""The part of `evaluate` that tries the layout network on test tables that came without a page."""

from statistics import fmean

from ml.engine import Context
from ml.recipes.table.aligning.aligner import Aligner, Refusal
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.layout.examples import example_of
from ml.recipes.table.layout.pages import page_around
from ml.recipes.table.metrics.layouts import is_right
from ml.tables.phrases.grouping import LayoutNetworks

_MOST_TABLES, _TURNS = 150, 3


def score_layout(
    networks: LayoutNetworks | None, prefix: str, context: Context
) -> dict[str, float]:
    """Each is set into a few synthetic pages, which are the same for every model."""
    if networks is None:
        return {}
    index = [
        placed
        for placed in read_shard_index(context.inputs["dataset"], "test")
        if not (placed.is_tagged or placed.is_synthetic) and context.excluded.isdisjoint(placed.ids)
    ][:_MOST_TABLES]
    samples, aligner = Samples(context.inputs["dataset"], index), Aligner(None, context.device)
    own = {}
    for number in context.progress(context.share(len(index)), "setting test tables into pages"):
        sample = samples[number] if index[number].usable_grid else aligner.align(samples[number])
        if isinstance(sample, Refusal):
            continue
        examples = filter(None, (example_of(page_around(sample, turn)) for turn in range(_TURNS)))
        rights = [
            any(is_right(found, example.cells) for found in networks.tables_in(example.graph))
            for example in examples
        ]
        if rights:
            own[index[number].digest] = fmean(rights)
    scores = {digest: score for part in context.gather(own) for digest, score in part.items()}
    if not scores:
        return {}
    context.log_samples({f"{prefix}layout_right": scores})
    return {f"{prefix}layout_right": fmean(scores.values())}
