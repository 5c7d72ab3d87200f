"""The `dataset` step on 4,000 and on 40,000 tables. Usage: dataset_scaling.py NEW_FOLDER

The tables are small and all different, in PubTabNet's layout. Small ones are the harder test: the
cost of each record's bookkeeping is not hidden behind that of its image.
"""

from __future__ import annotations

import json
import random
import sys
from pathlib import Path

from measuring import new_folder, report, step_seconds, trainwright

from ml.recipes.table.synthetic import text
from ml.recipes.table.synthetic.drawing import draw_table
from ml.tables.cells import Cell
from ml.tables.table import Table

SIZES, ROWS, COLUMNS = (4_000, 40_000), 4, 3


def write_tables(folder: Path, count: int) -> None:
    (folder / "train").mkdir(parents=True)
    structure = ["<tr>", *["<td>", "</td>"] * COLUMNS, "</tr>"] * ROWS
    with (folder / "labels.jsonl").open("w") as labels:
        for number in range(count):
            rng = random.Random(number)
            cells = (Cell(*divmod(n, COLUMNS), text=text.word(rng)) for n in range(ROWS * COLUMNS))
            image, table = draw_table(Table(ROWS, COLUMNS, tuple(cells)), rng)
            image.convert("L").save(folder / "train" / f"{number}.jpg")
            contents = [{"tokens": cell.tokens, "bbox": cell.text_box} for cell in table.cells]
            html = {"structure": {"tokens": structure}, "cells": contents}
            print(
                json.dumps({"filename": f"{number}.jpg", "split": "train", "html": html}),
                file=labels,
            )


def main(folder: str) -> None:
    work, seconds, cpu, gigabytes = new_folder(folder), [], [], []
    for count in SIZES:
        write_tables(work / str(count), count)
        project = work / f"tables-{count}.yaml"
        project.write_text(
            json.dumps({"recipe": "table", "sources": {"tables": {"path": str(count)}}})
        )
        run = trainwright(work / f"home-{count}", "run", project, "--select", "dataset", "--json")
        assert run.json["steps"]["dataset"]["metrics"]["rows"] == count
        seconds.append(step_seconds(run)["dataset"])
        cpu.append(round(run.cpu_seconds))
        gigabytes.append(run.peak_gb)
    report(
        tables=SIZES,
        step_seconds=seconds,
        run_cpu_seconds=cpu,
        peak_gb=gigabytes,
        time_ratio=seconds[1] / seconds[0],
        memory_ratio=gigabytes[1] / gigabytes[0],
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)
