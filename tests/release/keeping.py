"""Keeps a tiny model of each recipe and format: `python -m tests.release.keeping`.

Run it once for a release that changes a format. What an earlier release made is never made again.
"""

import json
import os
import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from ml.recipes.table.synthetic import generate
from ml.tables.regions.detector import as_canvas
from pipelines.cli.commands.export import export_model
from tests.recipes.cases import PROJECTS, results
from tests.support import build, write_project
from trainwright import load_model

KEPT = Path(__file__).with_name("kept")
OWN_ORIGIN = Path("/srv/prices")
"""A model records where its code was, so that place says nothing of a person's machine."""


def _trained(steps, *names):
    return [f"steps.{name}.train={{max_steps: {steps}, lr: 0.01}}" for name in names]


# Long enough that predictions depend on the input, and that no choice hangs on a rounding.
_TABLES = ["sources.tables=[{synthetic: 60, simple: true}]", "options.pretrain=false"]
_PAGES = ["sources.pages=[{synthetic: 30}]", *_trained(150, "detector")]
_WIDER = "steps.cell.width=24"
LONGER = {
    "grid": [*_TABLES, *_PAGES, *_trained(300, "structure"), *_trained(800, "cell"), _WIDER],
    "unitable": [*_TABLES, *_trained(700, "structure", "bbox"), *_trained(150, "cell")],
    "ranking": _trained(50, "train"),
    "text": _trained(50, "finetune"),
    "lm": _trained(500, "pretrain"),
    "semantic": [*_trained(150, "pretrain"), "steps.corpus.codebook_size=16"],
    "flow": _trained(50, "train"),
    "own": [],
}
SETTINGS = {case: {"preset": "smoke", **settings} for case, settings in PROJECTS.items()}
SETTINGS["own"] = {"recipe": f"{OWN_ORIGIN}/prices.py:recipe"}


def chances_by_row(folder):
    """A tiny detector is sure of no box, so its marks are compared."""
    detector = load_model(folder).detector
    ink, _ = as_canvas(Image.open(folder.with_name("table.png")), detector.side)
    return detector.network(ink=ink)["chances"].mean(axis=1).tolist()


def keep(release):
    (release / "table.png").write_bytes(generate(1000, simple=True)[0])
    for case, settings in SETTINGS.items():
        with TemporaryDirectory() as folder:
            os.environ["TRAINWRIGHT_HOME"] = folder
            file = write_project(Path(folder, "p.yaml"), **settings)
            shutil.copytree(build(file, "model", *LONGER[case]).path, release / case)
    export_model(str(release / "grid"), release / "exported")
    (release / "detector.json").write_text(json.dumps(chances_by_row(release / "grid")) + "\n")
    for case in (*SETTINGS, "exported"):
        found = results(case, load_model(release / case), release / "table.png")
        (release / f"{case}.json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    (release := KEPT / version("trainwright")).mkdir(parents=True)
    shutil.copytree(Path(__file__).with_name("own"), OWN_ORIGIN)
    try:
        keep(release)
    finally:
        shutil.rmtree(OWN_ORIGIN)
