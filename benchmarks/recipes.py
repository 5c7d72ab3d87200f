"""A recipe's `demo` preset on public data. Usage: recipes.py NEW_FOLDER CASE [DATA]

CASE        DATA
ranking     a folder with train.csv.gz and test.csv.gz, from Census-Income (KDD)
sampled     the same, trained on a fifth of the negatives
text        a folder with dataset.csv and holdout.csv, from Made With ML
lm          a text file, whose last tenth is the test set
codes       none: the semantic mode on its built-in mapping
flow        none: scikit-learn's digits
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import pandas as pd
from measuring import new_folder, report, trainwright

LABELS = ["high_income", "never_married"]
CONTINUOUS = [
    "age",
    "wage_per_hour",
    "capital_gains",
    "capital_losses",
    "dividends",
    "employer_size",
    "weeks_worked",
]


def ranking(data: Path, _: Path, **train: Any) -> dict[str, Any]:
    others = [
        c for c in pd.read_csv(data / "train.csv.gz", nrows=1) if c not in LABELS + CONTINUOUS
    ]
    columns = {"labels": LABELS, "continuous": CONTINUOUS, "categorical": others}
    steps = {"dataset": columns, "train": train}
    return {"recipe": "ranking", "sources": {"rows": {"path": str(data)}}, "steps": steps}


def sampled(data: Path, work: Path) -> dict[str, Any]:
    return ranking(data, work, tasks={label: {"keep_negatives": 0.2} for label in LABELS})


def text(data: Path, _: Path) -> dict[str, Any]:
    steps = {"dataset": {"text": ["title", "description"], "label": "tag"}}
    return {"recipe": "text", "sources": {"texts": {"path": str(data)}}, "steps": steps}


def lm(data: Path, work: Path) -> dict[str, Any]:
    whole = data.read_text("utf-8")
    (work / "texts").mkdir()
    (work / "texts/train.txt").write_text(whole[: len(whole) * 9 // 10], "utf-8")
    (work / "texts/test.txt").write_text(whole[len(whole) * 9 // 10 :], "utf-8")
    return {"recipe": "lm", "sources": {"texts": {"path": "texts"}}}


def codes(*_: Path) -> dict[str, Any]:
    steps = {"pretrain": {"train": {"max_steps": 1000}}}
    return {"recipe": "lm", "options": {"mode": "semantic"}, "steps": steps}


def flow(*_: Path) -> dict[str, Any]:
    return {"recipe": "flow"}


CASES = {case.__name__: case for case in (ranking, sampled, text, lm, codes, flow)}


def main(folder: str, case: str, data: str = "") -> None:
    work = new_folder(folder)
    (project := work / f"{case}.yaml").write_text(
        json.dumps({**CASES[case](Path(data).resolve(), work), "preset": "demo"})
    )
    run = trainwright(work / "home", "run", project, "--json")
    scores = run.json["steps"]["evaluate"]["metrics"]
    report(minutes=run.seconds / 60, peak_gb=run.peak_gb, scores=scores)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
