"""Keeps a tiny model of each recipe from this release: `python -m tests.release.keeping`.

Run it once for a release that changes a format. What an earlier release made is never made again.
"""

import json
import os
import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from ml.recipes.table.synthetic import generate
from tests.recipes.cases import PROJECTS, results
from tests.support import build, write_project
from trainwright import load_model

KEPT = Path(__file__).with_name("kept")


def _trained(steps, *names):
    return [f"steps.{name}.train={{max_steps: {steps}, lr: 0.01}}" for name in names]


# Long enough that predictions depend on the input, and that no choice hangs on a rounding.
_TABLES = ["sources.tables=[{synthetic: 60, simple: true}]", "options.pretrain=false"]
LONGER = {
    "grid": [*_TABLES, *_trained(300, "structure"), *_trained(800, "cell"), "steps.cell.width=24"],
    "unitable": [*_TABLES, *_trained(700, "structure", "bbox"), *_trained(150, "cell")],
    "ranking": _trained(50, "train"),
    "text": _trained(50, "finetune"),
    "lm": _trained(500, "pretrain"),
    "semantic": [*_trained(150, "pretrain"), "steps.corpus.codebook_size=16"],
    "flow": _trained(50, "train"),
}

if __name__ == "__main__":
    (release := KEPT / version("trainwright")).mkdir(parents=True)
    (release / "table.png").write_bytes(generate(1000, simple=True)[0])
    for case, settings in PROJECTS.items():
        with TemporaryDirectory() as folder:
            os.environ["TRAINWRIGHT_HOME"] = folder
            file = write_project(Path(folder, "p.yaml"), preset="smoke", **settings)
            shutil.copytree(build(file, "model", *LONGER[case]).path, release / case)
        found = results(case, load_model(release / case), release / "table.png")
        (release / f"{case}.json").write_text(json.dumps(found) + "\n")
