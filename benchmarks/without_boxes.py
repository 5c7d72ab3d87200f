"""1,000 PubTables-1M tables with their boxes, against the same as images and HTML alone.

Usage: without_boxes.py NEW_FOLDER PUBTABLES_FOLDER CROPS_FOLDER TRUTH_JSON

Both runs have the `demo` preset's lengths, 1,000 synthetic tables and no pretraining. This also
scores `check --export` of the validation tables against the truth.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

from measuring import link_tables, new_folder, report, step_seconds, trainwright

REAL, SYNTHETIC = 1_000, 1_000


def write_project(work: Path, name: str, *entries: dict[str, object]) -> Path:
    settings = {"recipe": "table", "preset": "demo", "options": {"pretrain": False}}
    (file := work / f"{name}.yaml").write_text(
        json.dumps({**settings, "sources": {"tables": entries}})
    )
    return file


def main(folder: str, tables: str, crops: str, truth: str) -> None:
    work = new_folder(folder)
    home, figures = work / "home", {}
    link_tables(Path(tables).resolve(), work / "val", "val", None)
    trainwright(
        home, "check", write_project(work, "val", {"path": "val"}), "--export", work / "exported"
    )
    exported = trainwright(home, "score", work / "exported", truth, "--json").json
    link_tables(Path(tables).resolve(), work / "boxed", "train", REAL)
    trainwright(
        home, "check", write_project(work, "real", {"path": "boxed"}), "--export", work / "pairs"
    )
    for name in ("pairs", "boxed"):
        project = write_project(work, name, {"path": name}, {"synthetic": SYNTHETIC})
        run = trainwright(home, "run", project, "--json")
        trainwright(home, "predict", project, crops, "--out", work / f"from-{name}")
        scores = trainwright(home, "score", work / f"from-{name}", truth, "--json").json
        aligning = run.json["steps"]["align"]["metrics"]
        figures[name] = {
            **{metric: scores[metric] for metric in ("s_teds", "teds")},
            **{count: aligning[count] for count in ("aligned", "unaligned")},
            "step_seconds": step_seconds(run),
        }
    report(
        **figures,
        s_teds_lost=figures["boxed"]["s_teds"] - figures["pairs"]["s_teds"],
        exported_teds=exported["teds"],
        exported_identical=sum(table["teds"] == 1 for table in exported["tables"].values()),
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 5 else sys.exit(__doc__)
