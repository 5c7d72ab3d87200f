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
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from accuracy import read_test_set, scores, structure_reader
from matplotlib.figure import Figure
from measuring import Measured, link_tables, new_folder, report, step_seconds, trainwright

from ml.recipes.table.aligning.aligner import Aligner
from ml.recipes.table.data.examining import examine
from ml.recipes.table.data.shards import Sample, Samples, read_shard_index
from ml.recipes.table.formats.folder import Labelled
from ml.recipes.table.formats.grids import take_rows
from ml.recipes.table.formats.markup import parse_html
from ml.tables.table import Table
from pipelines.review.order import by_worth, profile_of
from trainwright import load_model

POOL, SIZES = 600, (25, 50, 100, 200)
STUDIED = 150  # the aligner's rules were made on these tables, so it is scored on others


def write_project(work: Path, name: str, **settings: Any) -> Path:
    file = work / f"{name}.yaml"
    file.write_text(json.dumps({"recipe": "table", **settings}))
    return file


def boxed_project(work: Path, tables: str, count: int) -> Path:
    link_tables(Path(tables).resolve(), work / "boxed", "train", None)
    return write_project(work, "boxed", sources={"tables": {"path": "boxed", "limit": count}})


def loose_pairs(work: Path, tables: str, count: int) -> list[tuple[Path, Path]]:
    """Images and their HTML, in a random order."""
    project = boxed_project(work, tables, count)
    trainwright(work / "home", "check", project, "--export", work / "exported")
    labels = sorted((work / "exported").glob("*.html"))
    random.Random(0).shuffle(labels)
    return [(Path(tables, "images", f"{label.stem}.jpg"), label) for label in labels]


def align(work: Path, start: str, tables: str, count: str = "150") -> dict[str, float]:
    """Also without `ready`, which steps in where START fails, and has seen these tables."""
    studied = {image for image, _ in loose_pairs(work, tables, STUDIED)}
    drawn = loose_pairs(new_folder(f"{work}/others"), tables, STUDIED + int(count))
    pairs = [(image, label) for image, label in drawn if image not in studied]
    aligner = Aligner(Path(start), torch.device("cpu"))
    start_alone = Aligner(Path(start), torch.device("cpu"))
    del start_alone._models[1:]
    rng = random.Random(0)
    labels = [parse_html(label.read_bytes(), set()) for _, label in pairs]

    def without_a_row(table: Table) -> Table:
        gone = rng.choice(sorted({cell.row for cell in table.cells if cell.text}))
        return take_rows(table, [row for row in range(table.rows) if row != gone])

    samples = [examine(Labelled("", image.read_bytes(), None))[0] for image, _ in pairs]

    def accepted(by: Aligner, given: list[Table]) -> float:
        return fmean(
            isinstance(by.align(replace(sample, table=label.to_json())), Sample)
            for sample, label in zip(samples, given, strict=True)
        )

    return {
        "tables": len(pairs),
        "true": accepted(aligner, labels),
        "true_by_start_alone": accepted(start_alone, labels),
        "without_a_row": accepted(aligner, [without_a_row(label) for label in labels]),
        "of_another_image": accepted(aligner, labels[1:] + labels[:1]),
    }


def retrained(work: Path, name: str, start: str, **more: Any) -> Measured:
    """The project of docs/labelling.md, on the labels in the folder `name`."""
    sources = {"tables": [{"path": name}, {"synthetic": 500}]}
    options = {"init_from": str(Path(start).resolve())}
    project = write_project(work, name, sources=sources, options=options, **more)
    return trainwright(work / "home", "run", project, "--select", "model", "--json")


def scored(read: Callable[[str], str], crops: str, truth: str) -> dict[str, float]:
    files, truths = read_test_set(crops, truth)
    return scores([read(file) for file in files], truths)


def whole_reader(model: str) -> Callable[[str], str]:
    loaded = load_model(model)
    return lambda file: loaded.predict(file).to_html()


def fine_tune(work: Path, start: str, tables: str, *tests: str) -> dict[str, Any]:
    (work / "hundred").mkdir()
    for image, label in loose_pairs(work, tables, 100):
        shutil.copy(image, work / "hundred")
        shutil.copy(label, work / "hundred")
    run = retrained(work, "hundred", start)
    models = {"before": start, "after": run.json["steps"]["model"]["path"]}
    report(
        minutes=run.seconds / 60,
        step_seconds=step_seconds(run),
        align=run.json["steps"]["align"]["metrics"],
    )
    return {
        when: [scored(whole_reader(model), *test) for test in (tests[:2], tests[2:])]
        for when, model in models.items()
    }


def boxed_pool(work: Path, tables: str) -> list[Sample]:
    """Tables cut out of their pages, with boxes, as `review` saves them. In a random order."""
    project = boxed_project(work, tables, POOL)
    run = trainwright(work / "home", "run", project, "--select", "dataset", "--json")
    dataset = Path(run.json["steps"]["dataset"]["path"])
    samples = Samples(dataset, read_shard_index(dataset, "train", "val", "test"))
    pool = [samples[number] for number in range(len(samples))]
    random.Random(0).shuffle(pool)
    return pool


def save_as_reviewed(samples: list[Sample], folder: Path) -> None:
    folder.mkdir()
    for number, sample in enumerate(samples):
        sample.picture().save(folder / f"{number}.png")
        fields = {"use": "train", **json.loads(sample.label().to_json())}
        (folder / f"{number}.json").write_text(json.dumps(fields))


def curve(
    work: Path, start: str, tables: str, crops: str, truth: str, picture: str
) -> dict[str, Any]:
    """The reader is left as it is, since it plays no part in S-TEDS."""

    def s_teds(model: str) -> float:
        return scored(structure_reader(load_model(model)), crops, truth)["s_teds"]

    pool = boxed_pool(work, tables)
    model = load_model(start)
    order = list(by_worth([profile_of(model.predict(sample.picture())) for sample in pool]))
    before = s_teds(start)
    curves = {}
    for name, chosen in {"review": [pool[n] for n in order], "random": pool}.items():
        curves[name] = {0: before}
        for size in SIZES:
            save_as_reviewed(chosen[:size], work / f"{name}-{size}")
            steps = {"cell": {"train": {"max_steps": 0}}}
            run = retrained(work, f"{name}-{size}", start, steps=steps)
            curves[name][size] = s_teds(run.json["steps"]["model"]["path"])
            report(**curves)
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
    torch.set_num_threads(1)  # for scoring, in this process; a run takes all cores
    report(**MEASURES[sys.argv[2]](new_folder(sys.argv[1]), *sys.argv[3:]))
