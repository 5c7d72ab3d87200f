"""What a few labels do: aligning them, fine-tuning on them, and choosing them.

Usage: few_labels.py NEW align START FINTABNET [COUNT]
       few_labels.py NEW fine-tune START FINTABNET CROPS TRUTH OTHER_CROPS OTHER_TRUTH
       few_labels.py NEW curve START FINTABNET CROPS TRUTH PICTURE

START is a model that never saw financial tables, such as that of real_tables.py. FINTABNET is in
PubTables-1M's layout. Its training images, with the page around each table, are given HTML alone.
"""

from __future__ import annotations

import json
import random
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from accuracy import read_test_set, scores
from matplotlib.figure import Figure
from measuring import link_tables, new_folder, report, step_seconds, trainwright

from ml.recipes.table.aligning.aligner import Aligner
from ml.recipes.table.core.table import Table
from ml.recipes.table.data.examining import examine
from ml.recipes.table.data.shards import Sample
from ml.recipes.table.formats.folder import Labelled
from ml.recipes.table.formats.markup import parse_html
from ml.recipes.table.formats.sheet_matching import take_rows
from ml.recipes.table.review.ordering import by_worth
from trainwright import load_model

POOL, SIZES = 600, (25, 50, 100, 200)


def write_project(work: Path, name: str, **settings: Any) -> Path:
    file = work / f"{name}.yaml"
    sources = {"tables": {"path": name}}
    file.write_text(json.dumps({"recipe": "table", "sources": sources, **settings}))
    return file


def loose_pairs(work: Path, tables: str, count: int) -> list[tuple[Path, Path]]:
    """Images and their HTML, in a random order."""
    source = Path(tables).resolve()
    (work / "boxed").mkdir()
    link_tables(source, work / "boxed", "train", None)
    project = write_project(work, "boxed", sources={"tables": {"path": "boxed", "limit": count}})
    trainwright(work / "home", "check", project, "--export", work / "exported")
    labels = sorted((work / "exported").glob("*.html"))
    random.Random(0).shuffle(labels)
    return [(source / "images" / f"{label.stem}.jpg", label) for label in labels]


def align(work: Path, start: str, tables: str, count: str = "300") -> dict[str, float]:
    pairs = loose_pairs(work, tables, int(count))
    aligner, rng = Aligner(Path(start), torch.device("cpu")), random.Random(0)
    labels = [parse_html(label.read_bytes(), set()) for _, label in pairs]

    def without_a_row(table: Table) -> Table:
        gone = rng.choice(sorted({cell.row for cell in table.cells if cell.text}))
        return take_rows(table, [row for row in range(table.rows) if row != gone])

    samples = [examine(Labelled("", image.read_bytes(), None))[0] for image, _ in pairs]
    kinds = {
        "true": labels,
        "without_a_row": [without_a_row(label) for label in labels],
        "of_another_image": labels[1:] + labels[:1],
    }
    return {"tables": len(pairs)} | {
        f"accepted_{kind}": fmean(
            isinstance(aligner.align(replace(sample, table=label.to_json())), Sample)
            for sample, label in zip(samples, own, strict=True)
        )
        for kind, own in kinds.items()
    }


def trained_on(
    work: Path, name: str, pairs: list[tuple[Path, Path]], start: str, **more: Any
) -> Any:
    (work / name).mkdir()
    for file in (file for pair in pairs for file in pair):
        shutil.copy(file, work / name)
    project = write_project(work, name, options={"init_from": str(Path(start).resolve())}, **more)
    return trainwright(work / "home", "run", project, "--select", "model", "--json")


def scored(model: str, crops: str, truth: str) -> dict[str, float]:
    loaded, (files, truths) = load_model(model), read_test_set(crops, truth)
    return scores([loaded.predict(file).to_html() for file in files], truths)


def fine_tune(work: Path, start: str, tables: str, *tests: str) -> dict[str, Any]:
    run = trained_on(work, "hundred", loose_pairs(work, tables, 100), start)
    models = {"before": start, "after": run.json["steps"]["model"]["path"]}
    return {
        "minutes": run.seconds / 60,
        "step_seconds": step_seconds(run),
        "align": run.json["steps"]["align"]["metrics"],
        **{when: [scored(m, *tests[:2]), scored(m, *tests[2:])] for when, m in models.items()},
    }


def curve(
    work: Path, start: str, tables: str, crops: str, truth: str, picture: str
) -> dict[str, Any]:
    """The reader is left as it is, since it plays no part in S-TEDS."""
    pool, model = loose_pairs(work, tables, POOL), load_model(start)
    # As `review` sees a table: cut out of its page.
    order = by_worth([model.predict(label.with_suffix(".png")) for _, label in pool])
    before = scored(start, crops, truth)["s_teds"]
    curves = {}
    for name, chosen in {"review": [pool[n] for n in order], "random": pool}.items():
        curves[name] = {0: before}
        for size in SIZES:
            steps = {"cell": {"train": {"max_steps": 0}}}
            run = trained_on(work, f"{name}-{size}", chosen[:size], start, steps=steps)
            curves[name][size] = scored(run.json["steps"]["model"]["path"], crops, truth)["s_teds"]
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, label in {"review": "Chosen as review does", "random": "At random"}.items():
        axes.plot(*zip(*curves[name].items(), strict=True), marker="o", label=label)
    axes.set(xlabel="Labelled tables", ylabel="S-TEDS on FinTabNet.c", xticks=[0, *SIZES])
    axes.legend()
    figure.savefig(picture, dpi=110)
    return curves


MEASURES: dict[str, Any] = {"align": align, "fine-tune": fine_tune, "curve": curve}

if __name__ == "__main__":
    if len(sys.argv) < 5 or sys.argv[2] not in MEASURES:
        sys.exit(__doc__)
    report(**MEASURES[sys.argv[2]](new_folder(sys.argv[1]), *sys.argv[3:]))
