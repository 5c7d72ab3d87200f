"""A table model from the image alone: its scores, its confidence in numbers, and its warnings.

Usage: ready.py MODEL set CROPS_FOLDER TRUTH_JSON      a test set
       ready.py MODEL pubtabnet FOLDER                 a folder in PubTabNet's layout
       ready.py MODEL pairs FOLDER                     PNG images, each with its HTML beside it
"""

from __future__ import annotations

import json
import sys
from collections import Counter
from html import escape
from pathlib import Path
from statistics import fmean
from typing import Any

from accuracy import NUMBER, numbers_in, read_test_set, scores
from measuring import report

import trainwright
from ml.recipes.table.formats.markup import parse_html
from ml.tables.table import Table

SURE = 0.9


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


def pubtabnet(model: Any, name: str) -> dict[str, float]:
    folder = Path(name)
    [labels] = folder.glob("*.jsonl")
    tables, truths = [], []
    for record in map(json.loads, labels.read_text("utf-8").splitlines()):
        cells, html = iter(record["html"]["cells"]), ""
        for token in record["html"]["structure"]["tokens"]:
            for part in next(cells)["tokens"] if token == "</td>" else ():
                html += escape(part) if len(part) == 1 else part
            html += token
        truths.append(f"<table>{html}</table>")
        tables.append(model.predict(folder / record["split"] / record["filename"]))
    return scores([table.to_html() for table in tables], truths)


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


MEASURES: dict[str, Any] = {
    "set": test_set,
    "pubtabnet": pubtabnet,
    "pairs": pairs,
}

if __name__ == "__main__":
    if len(sys.argv) < 4 or sys.argv[2] not in MEASURES:
        sys.exit(__doc__)
    report(**MEASURES[sys.argv[2]](trainwright.load_model(sys.argv[1]), *sys.argv[3:]))
