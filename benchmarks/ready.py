"""A table model from the image alone: its scores, its confidence in numbers, and its warnings.

Usage: ready.py MODEL set CROPS_FOLDER TRUTH_JSON      a test set
       ready.py MODEL turned CROPS_FOLDER TRUTH_JSON   its first 60 tables, turned and askew
       ready.py MODEL torch CROPS_FOLDER TRUTH_JSON    an export, beside its networks in torch
       ready.py MODEL pubtabnet FOLDER                 a folder in PubTabNet's layout
       ready.py MODEL pairs FOLDER                     PNG images, each with its HTML beside it
       ready.py MODEL pages FOLDER                     whole pages, which should all get a warning
"""

from __future__ import annotations

import shutil
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from accuracy import NUMBER, numbers_in, read_test_set, scores
from measuring import report
from PIL import Image, ImageOps
from table_quality import pubtabnet

import trainwright
from ml.nn.network import GRAPHS
from ml.recipes.table.core.table import Table
from ml.recipes.table.formats.markup import parse_html

SURE, TURNED_TABLES, PAGES = 0.9, 60, 100


def confident_numbers(tables: list[Table], truths: list[str]) -> dict[str, float]:
    """A number is wrong if the true table has no such number left for it."""
    numbers = sure = wrong = 0
    for table, truth in zip(tables, truths, strict=True):
        read = [(n, c.confidence or 0) for c in table.cells for n in NUMBER.findall(c.text)]
        confident = Counter(number for number, confidence in read if confidence > SURE)
        numbers, sure = numbers + len(read), sure + confident.total()
        wrong += (confident - numbers_in(truth)).total()
    return {"confident": sure / numbers, "wrong_in_1000_of_those": 1000 * wrong / max(1, sure)}


def test_set(model: Any, crops: str, truth: str) -> dict[str, float]:
    files, truths = read_test_set(crops, truth)
    tables = [model.predict(file) for file in files]
    return {
        "tables": len(tables),
        **scores([table.to_html() for table in tables], truths),
        **confident_numbers(tables, truths),
        "warned": fmean(bool(table.warnings) for table in tables),
    }


def turned(model: Any, crops: str, truth: str) -> dict[str, float]:
    """TEDS at each angle against the clock, and as a negative."""
    files, truths = (items[:TURNED_TABLES] for items in read_test_set(crops, truth))
    images = [Image.open(file).convert("RGB") for file in files]
    versions = {
        f"{angle}°": [
            i.rotate(angle, Image.Resampling.BICUBIC, True, fillcolor="white") for i in images
        ]
        for angle in (0, 90, 180, 270, 4, -10)
    }
    versions["negative"] = list(map(ImageOps.invert, images))
    return {
        name: scores([model.predict(image).to_html() for image in own], truths)["teds"]
        for name, own in versions.items()
    }


def beside_torch(model: Any, crops: str, truth: str) -> dict[str, float]:
    files, _ = read_test_set(crops, truth)
    with TemporaryDirectory() as folder:
        shutil.copytree(model._folder, folder, dirs_exist_ok=True)
        Path(folder, GRAPHS).write_text("")
        plain = trainwright.load_model(folder)
    seconds, differing = {"onnxruntime": 0.0, "torch": 0.0}, 0
    for file in files:
        pages = set()
        for name, each in zip(seconds, (model, plain), strict=True):
            started = time.process_time()
            pages.add(each.predict(file).to_html())
            seconds[name] += time.process_time() - started
        differing += len(pages) > 1
    return {"tables": len(files), "differing": differing, **seconds}


def pairs(model: Any, folder: str) -> dict[str, Any]:
    def cells(table: Table) -> list[tuple[Any, ...]]:
        return [(c.row, c.column, c.rowspan, c.colspan, c.text.split()) for c in table.cells]

    images = sorted(Path(folder).glob("*.png"))
    wrong = []
    for image in images:
        true = parse_html(image.with_suffix(".html").read_bytes(), set())
        if cells(model.predict(image)) != cells(true):
            wrong.append(image.stem)
    return {"tables": len(images), "every_cell_right": len(images) - len(wrong), "wrong": wrong}


def pages(model: Any, folder: str) -> dict[str, float]:
    files = sorted(
        file for file in Path(folder).iterdir() if file.suffix in (".png", ".jpg", ".webp")
    )
    results = model.predict_batch(files[:: max(1, len(files) // PAGES)])
    return {
        "pages": len(results),
        "warned_or_refused": fmean(not isinstance(r, Table) or bool(r.warnings) for r in results),
    }


MEASURES: dict[str, Any] = {
    "set": test_set,
    "turned": turned,
    "torch": beside_torch,
    "pubtabnet": lambda model, folder: pubtabnet(model, Path(folder)),
    "pairs": pairs,
    "pages": pages,
}

if __name__ == "__main__":
    if len(sys.argv) < 4 or sys.argv[2] not in MEASURES:
        sys.exit(__doc__)
    report(**MEASURES[sys.argv[2]](trainwright.load_model(sys.argv[1]), *sys.argv[3:]))
