"""200 labelled and 4,000 unlabelled tables, with and without pretraining, over three seeds.

Usage: pretraining.py NEW_FOLDER PUBTABLES_FOLDER CROPS_FOLDER TRUTH_JSON
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from statistics import fmean

from measuring import link_tables, new_folder, report, step_seconds, trainwright

LABELLED, SEEDS = 200, (0, 1, 2)
# The last step counts: ten validation tables would pick one at random.
# The text reader plays no part in S-TEDS.
STEPS = {
    "structure": {"train": {"max_steps": 800, "batch_size": 2, "validate_every": 800}},
    "cell": {"width": 4, "max_cells": 100, "train": {"max_steps": 1}},
}


def main(folder: str, tables: str, crops: str, truth: str) -> None:
    work, source = new_folder(folder), Path(tables).resolve()
    link_tables(source, work / "labelled", "train", LABELLED)
    (work / "images").mkdir()
    for label in (source / "train").glob("*.xml"):
        (work / "images" / f"{label.stem}.jpg").symlink_to(source / "images" / f"{label.stem}.jpg")
    sources = {"tables": {"path": "labelled"}, "images": {"path": "images"}}
    shared = {"preset": "cpu", "steps": STEPS, "runtime": {"devices": 1, "isolate": False}}
    project = work / "few.yaml"
    project.write_text(json.dumps({"recipe": "table", "sources": sources, **shared}))
    scores, seconds = {"true": [], "false": []}, []
    for seed in SEEDS:
        for pretrain, own in scores.items():
            settings = ["--set", f"seed={seed}", "--set", f"options.pretrain={pretrain}"]
            run = trainwright(
                work / "home", "run", project, "--select", "model", *settings, "--json"
            )
            model, out = run.json["steps"]["model"]["path"], work / f"{pretrain}-{seed}"
            trainwright(work / "home", "predict", model, crops, "--out", out)
            own.append(trainwright(work / "home", "score", out, truth, "--json").json["s_teds"])
            if pretrain == "true":
                seconds.append({s: step_seconds(run)[s] for s in ("corpus", "vqvae", "beit")})
    report(
        s_teds_with_pretraining=scores["true"],
        s_teds_without=scores["false"],
        fewer_errors=1 - (1 - fmean(scores["true"])) / (1 - fmean(scores["false"])),
        pretraining_seconds=seconds,
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 5 else sys.exit(__doc__)
