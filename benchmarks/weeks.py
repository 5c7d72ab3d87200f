"""Twenty weeks of retraining, two of them corrupt, under the default gate.

Usage: weeks.py NEW [STORY [SEED]]

Each week adds a date folder of made-up clicks, and `trainwright run` trains a small `ranking` model
on all there is. In a corrupt week every label is flipped. The truth about each version is its RCE
on sound rows that the pipeline never sees. The exit status is 1 if a promise is broken.
"""

import json
import os
import shutil
import sys
import time
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from measuring import command, new_folder, report

import trainwright
from ml.recipes.ranking.dataset import impression
from ml.recipes.ranking.evaluation import score_task

WEEKS, ROWS, TRUE_ROWS = 20, 1000, 10_000
ROLLBACK, RELEASE = 17, 19
"""The weeks before whose runs a person goes back to version 1, and ends that."""
PROJECT = """
recipe: ranking
preset: smoke
sources:
  rows: {path: data}
steps:
  dataset: {labels: [clicked], continuous: [age_hours], binary: [has_picture],
            categorical: [topic, interest], vectors: [taste]}
  train: {blocks: 1, block_width: 32, mask_width: 32, hidden: 32,
          train: {max_steps: 200, batch_size: 256, lr: 0.01, weight_decay: 0.1}}
"""


@dataclass(frozen=True)
class Story:
    corrupt: dict[int, int]
    """By week, how many times the usual rows it has."""
    stays: int = WEEKS
    """The weeks until a person removes each."""


STORIES = {
    "attended": Story({6: 1, 12: 5}, stays=3),
    "unattended": Story({6: 1, 12: 1}),
}


def folder_of(week: int) -> Path:
    return Path("data", str(date(2026, 1, 4) + timedelta(weeks=week - 1)))


def write_week(week: int, story: Story, seed: int) -> None:
    first = (100 * seed + week) * 1_000_000
    rows = [impression(first + number) for number in range(ROWS * story.corrupt.get(week, 1))]
    if week in story.corrupt:
        rows = [{**row, "clicked": 1 - row["clicked"]} for row in rows]
    folder_of(week).mkdir(parents=True)
    (folder_of(week) / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    if week - story.stays in story.corrupt:
        shutil.rmtree(folder_of(week - story.stays))


def live(story: Story, seed: int) -> list[dict[str, Any]]:
    Path("clicks.yaml").write_text(f"{PROJECT}seed: {seed}\n")
    sound = [impression(number) for number in range(TRUE_ROWS)]
    clicked = np.array([bool(row["clicked"]) for row in sound])
    weeks, truth = [], {}
    print("week  corrupt rows  true RCE  verdict   champion  its true RCE")
    for week in range(1, WEEKS + 1):
        write_week(week, story, seed)
        if week == ROLLBACK:
            command("promote", "clicks.yaml", "--version", 1)
        if week == RELEASE:
            command("promote", "clicks.yaml", "--release")
        before = weeks and command("status", "clicks.yaml")["champion"]["version"]
        model = command("run", "clicks.yaml")["steps"]["model"]["path"]
        predicted = trainwright.load_model(model).predict(sound)
        chances = np.array([row["clicked_probability"] for row in predicted])
        truth[week] = score_task(clicked, chances, 1)["rce"]
        status = command("status", "clicks.yaml")
        champion, verdict = status["champion"]["version"], status["versions"][0]["decision"]
        corrupt = sum(ROWS * size for n, size in story.corrupt.items() if folder_of(n).exists())
        gain = truth[week] - truth[before] if before else None
        weeks.append({"verdict": verdict, "champion": champion, "corrupt": corrupt, "gain": gain})
        scores = f"{truth[week]:8.2f}  {verdict:<8}  {champion:8}  {truth[champion]:12.2f}"
        print(f"{week:4}  {corrupt:12,}  {scores}", flush=True)
    return weeks


if __name__ == "__main__":
    os.chdir(new_folder(sys.argv[1]))
    os.environ["TRAINWRIGHT_HOME"] = str(Path("home").resolve())
    name = sys.argv[2] if sys.argv[2:] else "attended"
    weeks = live(STORIES[name], int(sys.argv[3]) if sys.argv[3:] else 0)
    promoted = [week for week in weeks[1:] if week["verdict"] == "promoted"]
    better = sum(week["gain"] > 0 for week in promoted)
    corrupt = [week for week in promoted if week["corrupt"]]
    spoilt = sum(week["gain"] <= 0 for week in corrupt)
    held = all(week["champion"] == 1 for week in weeks[ROLLBACK - 1 : RELEASE - 1])
    report(
        promoted=len(promoted),
        truly_better=better,
        trained_on_corrupt_rows=len(corrupt),
        trained_on_corrupt_rows_and_no_better=spoilt,
        rollback_held=held,
        cpu_seconds=round(time.process_time()),
    )
    sys.exit(bool(spoilt or not better or not held))
