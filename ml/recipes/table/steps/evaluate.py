"""The `evaluate` step: the saved model, from the images alone, against the untouched labels."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from ml.datasets.stored import read_ids, write_ids
from ml.engine import Config, Context, InputError
from ml.engine.base.file_names import PRETRAINED_ON, TESTED_ON, TRAINED_ON
from ml.recipes.table.data.corpus import with_left_out_copies
from ml.recipes.table.data.dataset import SOURCES, SYNTHETIC
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.detection.scoring import score_detector
from ml.recipes.table.detection.whole_pages import score_pages
from ml.recipes.table.metrics.pages import ShownPage
from ml.recipes.table.metrics.preview import as_preview, share_of_digits
from ml.recipes.table.metrics.report import RESULTS, Shown, write_report
from ml.recipes.table.metrics.scores import (
    TableScore,
    by_table,
    score_table,
    summarise,
    wrong_cells,
)
from ml.recipes.table.saved.parts import load_detector, load_layout
from ml.recipes.table.start import starting_part
from ml.recipes.table.steps.architectures import load_table_model
from ml.recipes.table.steps.layout_scoring import score_layout
from ml.tables.exports.pictures import contact_sheet, overlay
from ml.tables.model import Crashed
from ml.tables.table import Table
from ml.tables.warnings import TableWarning

_WORST = 20


class _Result(NamedTuple):
    number: int
    name: str
    source: str
    table: str
    score: TableScore


def evaluate_model(config: Config, context: Context) -> dict[str, float]:
    dataset = context.inputs["dataset"]
    folder = context.inputs["model"]
    tests = with_left_out_copies(read_shard_index(dataset, "test"), context)
    index = [placed for placed in tests if context.excluded.isdisjoint(placed.ids)]
    if not index:
        return {}
    seen = (read_ids(folder / name) for name in (PRETRAINED_ON, TRAINED_ON))
    unlabelled, labelled = (sum(not ids.isdisjoint(p.ids) for p in index) for ids in seen)
    overlap = f"{unlabelled:,} test images were in the pretraining corpus, without their labels"
    if labelled:
        overlap += f", and the starting model was trained on {labelled:,}"
    context.check("test_set_unseen", not (unlabelled or labelled), overlap)
    if unlabelled or labelled:
        context.warn(overlap)

    samples = Samples(dataset, index)
    sources = json.loads((dataset / SOURCES).read_bytes())
    names = [sources[placed.source] for placed in index]
    results = _score(folder, samples, names, "reading the test tables", context)
    scores = [result.score for result in results]
    metrics = summarise(scores)
    metrics["confidence"] = fmean(Table.from_json(r.table).confidence for r in results)
    digests = [placed.digest for placed in index]
    _log_tables("", scores, digests, context)
    if flawed := [(r.name, w[0]) for r in results if (w := json.loads(r.table)["warnings"])]:
        example = f"such as {flawed[0][0]}: {flawed[0][1]}"
        context.warn(f"{len(flawed):,} of {len(results):,} predictions carry a warning, {example}")
    before = []
    if starting_part("structure", context):
        start = context.inputs["start"]
        started = _score(start, samples, names, "with the starting model", context)
        before = [result.score for result in started]
        metrics |= {f"start/{k}": value for k, value in summarise(before).items() if "/" not in k}
        _log_tables("start/", before, digests, context)
    if context.rank == 0:
        write_ids(context.output / TESTED_ON, {name for placed in index for name in placed.ids})
    if "page_set" in context.inputs:
        metrics |= score_detector(load_detector(folder, str(context.device)), "", context)
        if before:
            detector = load_detector(context.inputs["start"], str(context.device))
            metrics |= score_detector(detector, "start/", context)
    metrics |= score_layout(load_layout(folder, "cpu"), "", context)
    if before:
        metrics |= score_layout(load_layout(context.inputs["start"], "cpu"), "start/", context)
    pages: list[ShownPage] = []
    if "document_pages" in context.inputs:
        own, pages = score_pages(load_table_model(folder).to(context.device), "", context)
        metrics |= own
        if before:
            model = load_table_model(context.inputs["start"]).to(context.device)
            metrics |= score_pages(model, "start/", context)[0]
    if context.rank == 0:
        _publish(results, before, samples, metrics, pages, context)
    return metrics


def _log_tables(prefix: str, scores: list[TableScore], ids: list[str], context: Context) -> None:
    values = by_table(scores).items()
    context.log_samples({prefix + name: dict(zip(ids, own, strict=True)) for name, own in values})


def _score(
    folder: Path, samples: Samples, sources: list[str], label: str, context: Context
) -> list[_Result]:
    model = load_table_model(folder).to(context.device)
    numbers = context.share(len(samples))
    own = []
    for start in context.progress(range(0, len(numbers), model.recogniser.batch_size), label):
        batch = {
            number: samples[number]
            for number in numbers[start : start + model.recogniser.batch_size]
        }
        pictures = [sample.picture() for sample in batch.values()]
        tables = model.predict_batch(pictures, progress=False)
        for (number, sample), table in zip(batch.items(), tables, strict=True):
            if isinstance(table, Crashed):  # a stored 0 would blame the model for the machine
                raise Crashed(f"{sample.id}: {table}")
            if isinstance(table, InputError):
                table = Table(0, 0, (), warnings=(TableWarning.of("quoted", text=table),))
            score = score_table(table, sample.label(), model.recogniser.box_kind)
            if score.refusal:
                context.warn(
                    f"{sample.id} has a TEDS of 0, since it is not scored: {score.refusal}"
                )
            own.append(_Result(number, sample.id, sources[number], table.to_json(), score))
    return sorted(result for part in context.gather(own) for result in part)


def _publish(
    results: list[_Result],
    before: list[TableScore],
    samples: Samples,
    metrics: dict[str, float],
    pages: list[ShownPage],
    context: Context,
) -> None:
    def show(result: _Result) -> Shown:
        sample = samples[result.number]
        table = Table.from_json(result.table)
        return Shown(
            sample.id, result.source, sample.picture(), table, sample.label(), result.score
        )

    output = context.output
    by_source = defaultdict(list)
    with (output / RESULTS).open("w", encoding="utf-8") as file:
        for _, name, source, table, score in results:
            by_source[source].append(score)
            row = {"id": name, "source": source, "teds": score.teds, "s_teds": score.s_teds}
            html = Table.from_json(table).to_html()
            file.write(json.dumps({**row, "html": html}, ensure_ascii=False) + "\n")
    ranked = sorted(results, key=lambda result: result.score.teds)
    worst = [show(result) for result in ranked[:_WORST] if result.score.teds < 1]
    write_report(
        output / "report.html",
        context.title,
        context.inputs["model"].name,
        by_source,
        before,
        worst,
        metrics,
        pages,
    )

    # The median table and the three worst: neither flatters the model.
    median = show(ranked[len(ranked) // 2])
    tiles = [median, *worst[:3]]
    pictures = [overlay(t.image, t.predicted, wrong_cells(t.predicted, t.true)) for t in tiles]
    ranks = ("Median table", "Worst table", "Second worst", "Third worst")
    captions = [
        f"{rank}: TEDS {tile.score.teds:.2f}. Wrong cells are red."
        for rank, tile in zip(ranks, tiles, strict=False)
    ]
    contact_sheet(pictures, captions).save(output / "median_and_worst.png")
    example = show(_example(ranked))
    example.image.save(output / "example.png")
    preview = as_preview(example.predicted, example.true, example.source == SYNTHETIC)
    (output / "example.md").write_text(preview, "utf-8")
    previews = ("median_and_worst.png", "example.png", "example.md")
    for name in ("report.html", RESULTS, *previews):
        context.attach(output / name)


def _example(ranked: list[_Result]) -> _Result:
    """Of the middle fifth by score, the one with the most figures, which are easiest to check."""
    middle, reach = len(ranked) // 2, len(ranked) // 10
    middling = ranked[middle - reach : middle + reach + 1]
    return max(middling, key=lambda result: share_of_digits(Table.from_json(result.table)))
