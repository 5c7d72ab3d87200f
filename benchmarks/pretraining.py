"""200 labelled and 3,700 unlabelled tables, with and without pretraining, over three seeds.

Usage: pretraining.py FOLDER PUBTABLES_FOLDER CROPS_FOLDER TRUTH_JSON [CASE...]

A case pretrains once, and its seeds differ in the fine-tuning. Besides the crops, it is scored on
two sets of other training tables: one that pretraining never saw, to choose by, and one that it
did see. `unitable` uses simple drawn tables, as it needs a GPU for real ones. Run it again with the
same FOLDER to carry on.

The case `documents` first needs `ready_documents.py CLONES FOLDER/documents`. It also pretrains and
trains on their tables, and is scored on those of the publishers that are kept for validation.
"""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from accuracy import read_test_set
from measuring import link_tables, report, trainwright
from PIL import Image

from ml.nn.saved import load_network, load_settings
from ml.recipes.table import synthetic
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.grid.settings import StructureSettings
from ml.recipes.table.grid.split_merge import SplitMerge
from ml.recipes.table.grid.stages import as_splitter
from ml.recipes.table.metrics.teds import teds
from ml.tables.cells import InvalidTable
from ml.tables.grid.structure import find_cells
from ml.tables.pixels.images import text_height
from trainwright import load_model

LABELLED, SCORED, SEEDS = 200, 200, (0, 1, 2)
Settings = dict[str, Any]
Pairs = list[tuple[Path, str]]

# The last step counts: ten validation tables would pick one at random.
GRID: Settings = {
    "steps.structure.train": {"max_steps": 800, "batch_size": 2, "validate_every": 10**6}
}
WIDE = {"width": 48, "depth": 2, "hidden": 64, "coarse_width": 96}
LINEAR = {"stem": "linear", "width": 96, "heads": 4, "depth": 2}
UNITABLE: Settings = {
    "preset": "demo",
    "sources.tables": [{"synthetic": LABELLED, "simple": True}],
    "sources.images": [{"path": "drawn"}],
    "options.architecture": "unitable",
    **{f"steps.{step}.encoder": LINEAR for step in ("structure", "bbox", "cell")},
    "steps.structure.train": {"max_steps": 600, "validate_every": 10**6},
    "steps.bbox": {"max_tokens": 200, "train": {"max_steps": 1}},
    "steps.cell": {"max_tokens": 24, "max_cells": 100, "train": {"max_steps": 1}},
}


@dataclass(frozen=True)
class Case:
    both: Settings
    pretraining: Settings = field(default_factory=dict)
    after_it: Settings = field(default_factory=dict)


CASES = {
    "preset": Case(GRID),
    "short": Case(GRID | {"steps.structure.train.max_steps": 200}),
    "bands": Case(GRID, {"steps.beit.masks": "bands"}),
    "slow encoder": Case(GRID, after_it={"steps.structure.train.lr_groups": {"encoder": 6e-4}}),
    "long": Case(GRID, {"steps.beit.train.max_steps": 3200}),
    "wide": Case(GRID | {"steps.structure.encoder": WIDE}, {"steps.beit.encoder": WIDE}),
    "documents": Case(GRID | {"sources.documents.path": "documents/train"}),
    "unitable": Case(UNITABLE, {"steps.beit.encoder": LINEAR, "steps.beit.train.max_steps": 1500}),
}


def lay_out(work: Path, source: Path) -> None:
    labels = sorted((source / "train").glob("*.xml"))
    link_tables(source, work / "labelled", "train", LABELLED)
    link_tables(source, work / "others", "train", None)
    (work / "images").mkdir()
    for label in labels[:-300]:
        (work / "images" / f"{label.stem}.jpg").symlink_to(source / "images" / f"{label.stem}.jpg")
    for label in {*labels} - {*labels[-SCORED:], *labels[1000 : 1000 + SCORED]}:
        (work / "others/train" / label.name).unlink()
    others = {"recipe": "table", "sources": {"tables": {"path": "others"}}}
    (work / "others.yaml").write_text(json.dumps(others))
    trainwright(work / "home", "check", work / "others.yaml", "--export", work / "exported")


def drawn(work: Path) -> Pairs:
    """Those to test on."""
    for folder, numbers in {"drawn": range(4000), "drawn test": range(9000, 9300)}.items():
        (work / folder).mkdir(exist_ok=True)
        for number in numbers:
            image, table = synthetic.generate(number, simple=True)
            (work / folder / f"{number}.png").write_bytes(image)
            (work / folder / f"{number}.html").write_text(table.to_html())
    return pairs_in(work / "drawn test")


def pairs_in(folder: Path) -> Pairs:
    return [(file.with_suffix(".png"), file.read_text()) for file in sorted(folder.glob("*.html"))]


def real_sets(work: Path, crops: str, truth: str) -> dict[str, Pairs]:
    files, truths = read_test_set(crops, truth)
    seen = {file.stem for file in (work / "images").iterdir()}
    others = pairs_in(work / "exported")
    return {
        "to choose by": [pair for pair in others if pair[0].stem not in seen],
        "pretrained on": [pair for pair in others if pair[0].stem in seen],
        "crops": list(zip(files, truths, strict=True)),
    }


def other_publishers(work: Path) -> Pairs:
    held = {"recipe": "table", "sources": {"documents": {"path": "documents/val"}}}
    (work / "held.yaml").write_text(json.dumps(held))
    run = trainwright(work / "home", "run", work / "held.yaml", "--select", "dataset", "--json")
    shards = Path(run.json["steps"]["dataset"]["path"])
    samples = Samples(shards, read_shard_index(shards, "train", "val", "test"))
    (folder := work / "held").mkdir(exist_ok=True)
    for number in range(len(samples)):
        samples[number].picture().save(folder / f"{number}.png")
        (folder / f"{number}.html").write_text(samples[number].label().to_html())
    return pairs_in(folder)


def built(work: Path, step: str, settings: Settings) -> Path:
    flags = [part for key, value in settings.items() for part in overrides(key, value)]
    run = trainwright(work / "home", "run", work / "few.yaml", "--select", step, *flags, "--json")
    return Path(run.json["steps"][step]["path"])


def overrides(key: str, value: Any) -> list[str]:
    if isinstance(value, dict) and not key.endswith("lr_groups"):
        return [part for name, own in value.items() for part in overrides(f"{key}.{name}", own)]
    return ["--set", f"{key}={json.dumps(value)}"]


def structures(folder: Path, images: list[Path]) -> list[str]:
    """By a model, or by a `structure` step of `grid` alone."""
    if folder.parent.name == "model":
        tables = load_model(folder).predict_batch(images, [[]] * len(images), progress=False)
        return [table.to_html() for table in tables]
    splitter = as_splitter(
        load_network(folder, SplitMerge(load_settings(folder, StructureSettings)))
    )
    found = []
    for image in images:
        grey = Image.open(image).convert("L")
        try:
            found.append(find_cells(splitter, grey, text_height(grey))[0].to_html())
        except InvalidTable:
            found.append("<table></table>")
    return found


def s_teds(work: Path, folder: Path, name: str, pairs: Pairs) -> float:
    file = work / "scores" / f"{folder.name} {name}.json"
    if not file.exists():
        found = structures(folder, [image for image, _ in pairs])
        score = fmean(
            teds(own, true)["s_teds"] for own, (_, true) in zip(found, pairs, strict=True)
        )
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(score))
    return json.loads(file.read_text())


def measure(work: Path, case: Case, sets: dict[str, Pairs], last: str) -> dict[str, Any]:
    pretrained = built(work, "beit", case.both | case.pretraining)
    arms = {
        "without": {"options.pretrain": False},
        "with": {"options.init_from": str(pretrained), **case.after_it},
    }
    scores: dict[str, Any] = {name: {arm: [] for arm in arms} for name in sets}
    for seed in SEEDS:
        for arm, settings in arms.items():
            folder = built(work, last, case.both | settings | {"seed": seed})
            for name, pairs in sets.items():
                scores[name][arm].append(s_teds(work, folder, name, pairs))
    for own in scores.values():
        own["fewer_errors"] = 1 - (1 - fmean(own["with"])) / (1 - fmean(own["without"]))
    return scores


def main(folder: str, tables: str, crops: str, truth: str, *cases: str) -> None:
    work = Path(folder).resolve()
    if not (work / "exported").exists():
        lay_out(work, Path(tables).resolve())
    sources = {"tables": {"path": "labelled"}, "images": {"path": "images"}}
    project = {"recipe": "table", "sources": sources, "runtime": {"devices": 1, "isolate": False}}
    (work / "few.yaml").write_text(json.dumps(project))
    for name in cases or CASES:
        if name == "unitable":
            scores = measure(work, CASES[name], {"drawn": drawn(work)}, "model")
        elif name == "documents":
            sets = {"other publishers": other_publishers(work)}
            sets["crops"] = real_sets(work, crops, truth)["crops"]
            scores = measure(work, CASES[name], sets, "structure")
        else:
            scores = measure(work, CASES[name], real_sets(work, crops, truth), "structure")
        report(**{name: scores})


if __name__ == "__main__":
    if len(sys.argv) < 5 or not set(sys.argv[5:]) <= set(CASES):
        sys.exit(f"{__doc__}\nCases: {', '.join(CASES)}")
    main(*sys.argv[1:])
