"""The `cpu` preset on PubTables-1M and synthetic tables, scored on images that it has not seen.

Usage: real_tables.py NEW_FOLDER PUBTABLES_FOLDER CROPS_FOLDER TRUTH_JSON
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from statistics import fmean

from measuring import new_folder, report, step_seconds, trainwright


def main(folder: str, tables: str, crops: str, truth: str) -> None:
    work = new_folder(folder)
    home, project, predicted = work / "home", work / "pubtables.yaml", work / "predicted"
    sources = {"tables": [{"path": str(Path(tables).resolve())}, {"synthetic": 4000}]}
    project.write_text(json.dumps({"recipe": "table", "preset": "cpu", "sources": sources}))
    run = trainwright(home, "run", project, "--json")
    prediction = trainwright(home, "predict", project, crops, "--out", predicted)
    scores = trainwright(home, "score", predicted, truth, "--json").json
    report(
        model=run.json["steps"]["model"]["path"],
        minutes=run.seconds / 60,
        peak_gb=run.peak_gb,
        step_seconds=step_seconds(run),
        tables=len(scores["tables"]),
        s_teds=scores["s_teds"],
        teds=scores["teds"],
        exact_structure=fmean(table["s_teds"] == 1 for table in scores["tables"].values()),
        predict_seconds=prediction.seconds,
        evaluate=run.json["steps"]["evaluate"]["metrics"],
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 5 else sys.exit(__doc__)
