"""A trained table model with words, on another source, on altered images, and its confidence.

Usage: table_quality.py MODEL PUBTABLES_FOLDER CROPS_FOLDER TRUTH_JSON PUBTABNET_FOLDER
"""

from __future__ import annotations

import json
import random
import sys
from collections.abc import Callable
from html import escape
from pathlib import Path
from statistics import fmean
from typing import Any

import accuracy
from measuring import report
from PIL import Image, ImageOps

import trainwright
from ml.recipes.table.core.table import Cell, Table
from ml.recipes.table.formats.markup import parse_html
from ml.recipes.table.metrics.scores import wrong_cells
from ml.recipes.table.synthetic.drawing import draw_table

CROP_MARGIN = 5


def scaled(factor: float) -> Callable[[Image.Image], Image.Image]:
    return lambda image: image.resize([round(side * factor) for side in image.size])


def with_margin(pixels: int) -> Callable[[Image.Image], Image.Image]:
    def change(image: Image.Image) -> Image.Image:
        ink = image.convert("L").point(lambda value: 255 * (value < 200)).getbbox()
        return ImageOps.expand(image.crop(ink), pixels, "white")

    return change


CHANGES = {
    "margin_0": with_margin(0),
    "margin_40": with_margin(40),
    "half_size": scaled(0.5),
    "triple_size": scaled(3),
    "skewed_1_degree": lambda i: i.rotate(1, Image.Resampling.BICUBIC, True, fillcolor="white"),
}


def scores(tables: list[Table], truths: list[str]) -> dict[str, float]:
    return accuracy.scores([table.to_html() for table in tables], truths)


def words_in_crop(tables: Path, name: str, truth: dict[str, Any]) -> list[dict[str, Any]]:
    """The words of the uncropped image, in the pixels of its crop."""
    left, top = (int(value) - CROP_MARGIN for value in truth["table_bbox"][:2])
    words = json.loads((tables / "words" / f"{name}_words.json").read_bytes())
    return [
        {
            "text": w["text"],
            "bbox": [v - by for v, by in zip(w["bbox"], (left, top) * 2, strict=True)],
        }
        for w in words
    ]


def wrong_in_least_confident_tenth(tables: list[Table], truths: list[str]) -> dict[str, float]:
    cells = []
    for table, truth in zip(tables, truths, strict=True):
        try:
            wrong = wrong_cells(table, parse_html(truth.encode(), set()))
        except ValueError:  # a ragged truth has no places to compare
            continue
        cells += [(cell.confidence, cell in wrong) for cell in table.cells]
    ranked = [is_wrong for _, is_wrong in sorted(cells)]
    found = sum(ranked[: len(ranked) // 10]) / sum(ranked)
    return {"cells": len(ranked), "wrong": fmean(ranked), "of_those_in_the_lowest_tenth": found}


def pubtabnet(model: Any, folder: Path) -> dict[str, float]:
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
    return scores(tables, truths)


def hundred_rows(model: Any) -> list[int]:
    """The rows that it finds in ten drawn tables of 100."""
    found = []
    for rng in map(random.Random, range(10)):
        cells = [
            Cell(row, column, text=f"{rng.uniform(0, 999):.1f}" if column else f"Item {row}")
            for row in range(100)
            for column in range(5)
        ]
        found.append(model.predict(draw_table(Table(100, 5, tuple(cells), 1), rng)[0]).rows)
    return found


def main(model_name: str, tables: str, crops: str, truth: str, other_source: str) -> None:
    model, known = trainwright.load_model(model_name), json.loads(Path(truth).read_bytes())
    images = [Image.open(Path(crops, f"{name}.png")).convert("RGB") for name in known]
    truths = [entry["html"] for entry in known.values()]
    words = [words_in_crop(Path(tables), *entry) for entry in known.items()]
    plain = model.predict_batch(images)
    report(
        as_they_are=scores(plain, truths),
        with_words=scores(model.predict_batch(images, words), truths),
        confidence=wrong_in_least_confident_tenth(plain, truths),
        pubtabnet=pubtabnet(model, Path(other_source)),
        **{n: scores(model.predict_batch(map(c, images)), truths) for n, c in CHANGES.items()},
        rows_found_of_100=hundred_rows(model),
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 6 else sys.exit(__doc__)
