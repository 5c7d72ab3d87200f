"""Keeps a tiny model of each case that is named: `python -m tests.release.keeping grid ranking`.

Run it once for a release, with the cases whose format is new. What an earlier release made is never
made again.
"""

import json
import os
import shutil
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from ml.recipes.table.synthetic import generate
from ml.tables.regions.detector import as_canvas
from pipelines.cli.commands.export import export_model
from tests.recipes.cases import PROJECTS, results
from tests.recipes.table.documents.tagged import paragraph, table, tagged_pdf
from tests.support import build, write_project
from tests.tables.pdfs import PRICES, pdf, report
from trainwright import load_model

KEPT = Path(__file__).with_name("kept")
OWN_ORIGIN = Path("/srv/prices")
"""A model records where its code was, so that place says nothing of a person's machine."""


def _trained(steps, *names):
    return [f"steps.{name}.train={{max_steps: {steps}, lr: 0.01}}" for name in names]


# Long enough that predictions depend on the input, and that no choice hangs on a rounding.
_TABLES = ["sources.tables=[{synthetic: 60, simple: true}]", "options.pretrain=false"]
_PAGES = ["sources.pages=[{synthetic: 30}]", *_trained(150, "detector")]
_READER = [*_trained(800, "cell"), "steps.cell.width=24"]
_LAYOUT = ["sources.documents={path: documents}", "steps.layout.drawn=40", *_trained(200, "layout")]
LONGER = {
    "grid": [*_TABLES, *_PAGES, *_trained(300, "structure"), *_READER, *_LAYOUT],
    "unitable": [*_TABLES, *_trained(700, "structure", "bbox"), *_trained(150, "cell")],
    "ranking": _trained(50, "train"),
    "text": _trained(50, "finetune"),
    "lm": _trained(500, "pretrain"),
    "semantic": [*_trained(150, "pretrain"), "steps.corpus.codebook_size=16"],
    "lora": [*_trained(60, "finetune"), "steps.finetune.train.batch_size=8"],
    "flow": _trained(50, "train"),
    "captions": _trained(50, "train"),
    "own": [],
}
SETTINGS = {case: {"preset": "smoke", **settings} for case, settings in PROJECTS.items()}
SETTINGS["lora"] = {
    "recipe": "lm",
    "preset": "smoke",
    "sources": {"base": {"untrained": True}, "finetune_texts": {"path": "chats.jsonl"}},
    "steps": {"finetune": {"lora": {"rank": 4}}},
}
SETTINGS["captions"] = SETTINGS["flow"] | {"options": {"condition": "text"}}
SETTINGS["own"] = {"recipe": f"{OWN_ORIGIN}/prices.py:recipe"}


def chances_by_row(folder):
    """A tiny detector is sure of no box, so its marks are compared."""
    detector = load_model(folder).detector
    ink, _ = as_canvas(Image.open(folder.with_name("table.png")), detector.side)
    return detector.network(ink=ink)["chances"].mean(axis=1).tolist()


def tables_on_the_page(folder):
    tables = load_model(folder).extract(folder.with_name("page.pdf"))
    return [json.loads(own.to_json()) for own in tables]


def write_documents(folder):
    folder.mkdir()
    for number in range(8):
        rows = [PRICES[0], *([f"{text}{number}" for text in row] for row in PRICES[1:])]
        tags = paragraph(90, number), table(rows, ruled=number < 2), paragraph(380, number + 8)
        (folder / f"{number}.pdf").write_bytes(tagged_pdf(tags))


def write_chats(file):
    with file.open("w") as chats:
        for number in range(200):
            asked = {"role": "user", "content": f"{number} {'ab'[number % 2] * 4}"}
            answer = {"role": "assistant", "content": ("yes", "no")[number % 2]}
            print(json.dumps({"messages": [asked, answer]}), file=chats)


def train(case, release):
    with TemporaryDirectory() as folder:
        os.environ["TRAINWRIGHT_HOME"] = folder
        write_documents(Path(folder, "documents"))
        write_chats(Path(folder, "chats.jsonl"))
        file = write_project(Path(folder, "p.yaml"), **SETTINGS[case])
        return shutil.copytree(build(file, "model", *LONGER[case]).path, release / case)


def keep(release, cases):
    def note(name, value):
        (release / f"{name}.json").write_text(json.dumps(value) + "\n")

    (release / "table.png").write_bytes(generate(1000, simple=True)[0])
    models = [train(case, release) for case in cases]
    if (grid := release / "grid") in models:
        export_model(str(grid), release / "exported")
        models.append(release / "exported")
        (release / "page.pdf").write_bytes(pdf(report(ruled=False)))
        note("detector", chances_by_row(grid))
        note("layout", tables_on_the_page(grid))
    for model in models:
        note(model.name, results(model.name, load_model(model), release / "table.png"))


if __name__ == "__main__":
    (release := KEPT / version("trainwright")).mkdir(parents=True)
    shutil.copytree(Path(__file__).with_name("own"), OWN_ORIGIN)
    try:
        keep(release, sys.argv[1:])
    finally:
        shutil.rmtree(OWN_ORIGIN)
