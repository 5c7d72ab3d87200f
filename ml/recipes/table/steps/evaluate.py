"""The `evaluate` step: the saved model, from the images alone, against the untouched labels."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import NamedTuple

from ml.engine import Config, Context
from ml.recipes.table.metrics.scores import TableScore, score_table, summarise
from ml.recipes.table.model import TableModel
from ml.recipes.table.pictures import contact_sheet, overlay
from ml.recipes.table.report import Shown, write_report
from ml.recipes.table.shards import Samples, read_index
from ml.recipes.table.steps.dataset import SOURCES
from ml.recipes.table.steps.model import PRETRAINED_ON
from ml.recipes.table.table import Table

_PREVIEW_ROWS, _WORST = 10, 20


class _Result(NamedTuple):
    number: int
    name: str
    source: str
    table: str
    score: TableScore


def evaluate_model(config: Config, context: Context) -> dict[str, float]:
    dataset, folder = context.inputs["dataset"], context.inputs["model"]
    entries = [e for e in read_index(dataset, "test") if e.digest not in context.excluded]
    if not entries:
        return {}
    seen = set((folder / PRETRAINED_ON).read_text("utf-8").split()) & {e.digest for e in entries}
    overlap = f"{len(seen):,} test images were in the pretraining corpus, without their labels"
    context.check("test_set_unseen", not seen, overlap)
    if seen:
        context.warn(overlap)

    samples, model = Samples(dataset, entries), TableModel(folder).to(context.device)
    sources, own = json.loads((dataset / SOURCES).read_bytes()), []
    for number in context.progress(context.share(len(samples)), "reading the test tables"):
        sample, source = samples[number], sources[entries[number].source]
        table = model.predict(sample.picture())
        score = score_table(table, sample.label())
        own.append(_Result(number, sample.id, source, table.to_json(), score))
    results = sorted(result for part in context.gather(own) for result in part)
    if context.rank == 0:
        (context.output / "tested_on.txt").write_text("".join(f"{e.digest}\n" for e in entries))
        _publish(results, samples, context)
    return summarise([result.score for result in results])


def _publish(results: list[_Result], samples: Samples, context: Context) -> None:
    def show(result: _Result) -> Shown:
        sample, table = samples[result.number], Table.from_json(result.table)
        return Shown(
            sample.id, result.source, sample.picture(), table, sample.label(), result.score
        )

    output, by_source = context.output, defaultdict(list)
    with (output / "results.jsonl").open("w", encoding="utf-8") as file:
        for _, name, source, table, score in results:
            by_source[source].append(score)
            row = {"id": name, "source": source, "teds": score.teds, "s_teds": score.s_teds}
            html = Table.from_json(table).to_html()
            file.write(json.dumps({**row, "html": html}, ensure_ascii=False) + "\n")
    ranked = sorted(results, key=lambda result: result.score.teds)
    worst = [show(result) for result in ranked[:_WORST] if result.score.teds < 1]
    write_report(output / "report.html", by_source, worst)

    # The median table and the three worst: neither flatters the model.
    median = show(ranked[len(ranked) // 2])
    pictures = [overlay(shown.image, shown.predicted) for shown in (median, *worst[:3])]
    contact_sheet(pictures).save(output / "median_and_worst.png")
    median.image.save(output / "example.png")
    (output / "example.md").write_text(_preview(median.predicted), "utf-8")
    for name in (
        "report.html",
        "results.jsonl",
        "median_and_worst.png",
        "example.png",
        "example.md",
    ):
        context.attach(output / name)


def _preview(table: Table) -> str:
    lines = table.to_markdown().split("\n")[: _PREVIEW_ROWS + 1 + (table.header_rows == 0)]
    more = f" Its first {_PREVIEW_ROWS} of {table.rows} rows:" if table.rows > _PREVIEW_ROWS else ""
    title = f"The test table with the median score, as the model read it.{more}"
    return "\n".join([title, "", *lines])
