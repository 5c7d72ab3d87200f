"""The part of `evaluate` that runs `extract` on whole test pages."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from ml.datasets.stored import read_ids, write_ids
from ml.engine import Context
from ml.engine.base.file_names import TESTED_ON
from ml.reading.parsing import BadRecord
from ml.recipes.table.data.document_set import label_of
from ml.recipes.table.data.labelled_pages import document_of, pages_in, samples_of
from ml.recipes.table.metrics.pages import PageScore, ShownPage, score_page
from ml.tables.boxes import scaled
from ml.tables.cells import with_boxes_moved
from ml.tables.choices import Choices
from ml.tables.extract import extract
from ml.tables.model import TableModel
from ml.tables.table import Table

_WORST = 12


def score_pages(
    model: TableModel, prefix: str, context: Context
) -> tuple[dict[str, float], list[ShownPage]]:
    """Also the worst pages."""
    index = [page for page in pages_in(context, "test") if context.excluded.isdisjoint(page.ids)]
    if not index:
        return {}, []
    samples = samples_of(index, context)
    own = {}
    for number in context.progress(context.share(len(index)), "extracting from test pages"):
        label = label_of(samples[number])
        document = document_of(index[number], context)
        found = extracted(model, document, label["number"], label["scale"])
        own[number] = score_page(found, label["tables"]), [table.to_json() for table in found]
    results = dict(sorted(item for part in context.gather(own) for item in part.items()))
    scores: dict[str, dict[str, float]] = {"tables_right": {}, "false_tables": {}}
    for number, (score, _) in results.items():
        scores["tables_right"] |= zip(index[number].aliases[1:], score.right, strict=True)
        scores["false_tables"][index[number].digest] = score.false
    scores = {prefix + name: values for name, values in scores.items() if values}
    context.log_samples(scores)
    if context.rank == 0 and not prefix:
        tested = context.output / TESTED_ON
        write_ids(tested, read_ids(tested).union(*(page.ids for page in index)))

    def shown(number: int, score: PageScore, found: Sequence[str]) -> ShownPage:
        sample, tables = samples[number], list(map(Table.from_json, found))
        return ShownPage(sample.id, sample.picture(), tables, label_of(sample)["tables"], score)

    worst = sorted(results, key=lambda number: -results[number][0].faults)[:_WORST]
    metrics = {name: fmean(values.values()) for name, values in scores.items()}
    metrics[f"{prefix}pages"] = len(index)
    return metrics, [shown(n, *results[n]) for n in worst if results[n][0].faults]


def extracted(model: TableModel, pdf: Path, page: int, scale: float) -> list[Table]:
    """With their boxes in the pixels of the page's overview, as those of its label are."""
    try:
        choices = Choices(page, join=False)
        found = extract(pdf, model.detector, model.recogniser, choices, lambda _: None)
    except BadRecord:  # a user would get no table either
        return []
    return [with_boxes_moved(table, lambda box: scaled(box, scale)) for table in found]
