"""Today's speed beside that of release 0.1.0, in one run.

Usage: against_first_release.py NEW_FOLDER PUBTABLES_FOLDER IMAGE

The release's code comes from git, and runs in this environment.
"""

from __future__ import annotations

import compileall
import json
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median

from measuring import Measured, link_tables, new_folder, report, step_seconds, trainwright

ROOT = Path(__file__).parents[1]
TINY = ROOT / "tests/release/kept/0.1.0/grid"
RELEASE, TABLES, ADDED, ROUNDS = "9da92ed", 4000, 200, 5


def project_file(work: Path, name: str, **settings: object) -> Path:
    (file := work / f"{name}.yaml").write_text(json.dumps({"recipe": "table", **settings}))
    return file


def preparing(work: Path, source: Path, codes: dict[str, Path]) -> dict[str, float]:
    link_tables(source, work / "tables", "train", TABLES)
    project = project_file(work, "real", sources={"tables": {"path": "tables"}})

    def built(home: str, step: str, code: Path = ROOT) -> float:
        run = trainwright(work / home, "run", project, "--select", step, "--json", code=code)
        return step_seconds(run)[step]

    seconds = {}
    for name, code in codes.items():
        seconds[f"dataset, {name}"] = built(name, "dataset", code)
        seconds[f"corpus, {name}"] = built(name, "corpus", code)
    drop = work / "tables" / "2026-02-01"
    link_tables(source, drop, "val", ADDED)
    shutil.move(drop / "val", drop / "train")
    return seconds | {"dataset with a new drop, today": built("today", "dataset")}


def starting(work: Path, image: str, codes: dict[str, Path]) -> dict[str, float]:
    """Both predict with a tiny model that the release made, and today's code also with `ready`."""
    project = project_file(work, "small", preset="smoke")
    trainwright(work / "small today", "export", TINY, "--out", work / "exported")
    models = {"0.1.0": {"tiny": TINY}, "today": {"tiny": work / "exported", "ready": "ready"}}
    rounds: dict[str, list[Measured]] = {}
    for number in range(ROUNDS + 1):
        for name, code in codes.items():
            home = work / f"small {name}"
            run = trainwright(home, "run", project, "--json", code=code)
            if not number:
                continue
            assert not run.steps("built")
            rounds.setdefault(f"unchanged run, {name}", []).append(run)
            for kind, model in models[name].items():
                out = work / f"{name} {kind} {number}"
                prediction = trainwright(home, "predict", model, image, "--out", out, code=code)
                rounds.setdefault(f"cold predict with {kind}, {name}", []).append(prediction)
    return {name: median(each.seconds for each in own) for name, own in rounds.items()}


def main(folder: str, tables: str, image: str) -> None:
    work = new_folder(folder)
    (work / "code").mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "x"], input=archive, cwd=work / "code", check=True)
    codes = {"0.1.0": work / "code", "today": ROOT}
    for code in codes.values():
        for package in ("ml", "pipelines", "trainwright"):
            compileall.compile_dir(code / package, quiet=1)  # as pip leaves them
    report(**starting(work, image, codes))
    report(**preparing(work, Path(tables).resolve(), codes))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
