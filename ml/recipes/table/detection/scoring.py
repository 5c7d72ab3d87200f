"""The part of `evaluate` that scores a model's detector on the test pages."""

from statistics import fmean

from ml.datasets.stored import read_ids, write_ids
from ml.engine import Context
from ml.engine.base.file_names import TESTED_ON
from ml.recipes.table.data.pages import boxes_of, outlined
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.metrics.boxes import match
from ml.tables.exports.pictures import contact_sheet
from ml.tables.regions.detector import Detector

_WORST = 8


def score_detector(detector: Detector, prefix: str, context: Context) -> dict[str, float]:
    pages = context.inputs["page_set"]
    index = [p for p in read_shard_index(pages, "test") if context.excluded.isdisjoint(p.ids)]
    if not index:
        return {}
    samples = Samples(pages, index)
    own = {}
    for number in context.progress(context.share(len(samples)), "finding tables on test pages"):
        sample = samples[number]
        found = detector.find(sample.picture())
        own[number] = match(found, boxes_of(sample)).f1, found
    results = dict(sorted(item for part in context.gather(own) for item in part.items()))
    scores = {index[number].digest: score for number, (score, _) in results.items()}
    context.log_samples({f"{prefix}detection_f1": scores})
    if context.rank == 0 and not prefix:
        tested = context.output / TESTED_ON
        write_ids(tested, read_ids(tested).union(*(placed.ids for placed in index)))
        worst = sorted(results, key=results.__getitem__)[:_WORST]
        pictures = [
            outlined(samples[n].picture(), boxes_of(samples[n]), results[n][1]) for n in worst
        ]
        captions = [f"F1 {results[n][0]:.2f}. True is green, found is red." for n in worst]
        file = context.output / "worst_pages.png"
        contact_sheet(pictures, captions, columns=4, tile=(300, 400)).save(file)
        context.attach(file)
    return {f"{prefix}detection_f1": fmean(scores.values())}
