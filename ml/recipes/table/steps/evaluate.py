"""The `evaluate` step: the saved model, from the images alone, against the untouched labels."""

from __future__ import annotations

import json
import re

from ml.engine import Config, Context
from ml.recipes.table.metrics.scores import score_table, summarise
from ml.recipes.table.model import TableModel
from ml.recipes.table.pictures import contact_sheet, overlay
from ml.recipes.table.shards import Samples, read_index
from ml.recipes.table.steps.model import PRETRAINED_ON
from ml.recipes.table.table import Table

_SHOWN_ROWS = 10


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
    own = []
    for number in context.progress(context.share(len(samples)), "reading the test tables"):
        sample = samples[number]
        table, confidences = model.read(sample.picture())
        score = score_table(table, sample.label(), confidences)
        own.append((number, sample.id, table.to_html(), score))
    results = sorted(result for part in context.gather(own) for result in part)

    if context.rank == 0:
        (context.output / "tested_on.txt").write_text("".join(f"{e.digest}\n" for e in entries))
        with (context.output / "results.jsonl").open("w", encoding="utf-8") as file:
            for _, name, html, score in results:
                row = {"id": name, "teds": score.teds, "s_teds": score.s_teds, "html": html}
                file.write(json.dumps(row, ensure_ascii=False) + "\n")
        # The median table and the three worst: neither flatters the model.
        ranked = [result[0] for result in sorted(results, key=lambda result: result[3].teds)]
        shown = [samples[n] for n in dict.fromkeys([ranked[len(ranked) // 2], *ranked[:3]])]
        tables = [model.predict(sample.picture()) for sample in shown]
        pictures = [overlay(s.picture(), t) for s, t in zip(shown, tables, strict=True)]
        contact_sheet(pictures).save(context.output / "median_and_worst.png")
        shown[0].picture().save(context.output / "example.png")
        (context.output / "example.md").write_text(_preview(tables[0]), "utf-8")
        for name in ("results.jsonl", "median_and_worst.png", "example.png", "example.md"):
            context.attach(context.output / name)
    return summarise([score for *_, score in results])


def _preview(table: Table) -> str:
    """Markdown has no spans, so a spanning cell's text stands in its first slot."""
    slots = [[""] * table.columns for _ in range(table.rows)]
    for cell in table.cells:
        slots[cell.row][cell.column] = re.sub(
            r"([\\`*_\[\]<>|&~])", r"\\\1", " ".join(cell.text.split())
        )
    lines = [f"| {' | '.join(row)} |" for row in slots[:_SHOWN_ROWS]]
    lines.insert(1, "|" + " --- |" * table.columns)
    more = f" Its first {_SHOWN_ROWS} of {table.rows} rows:" if table.rows > _SHOWN_ROWS else ""
    return f"The test table with the median score, as the model read it.{more}\n\n" + "\n".join(
        lines
    )
