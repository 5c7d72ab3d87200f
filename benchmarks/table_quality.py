"""A trained table model with words and on altered images, and its confidence.

Usage: table_quality.py MODEL PUBTABLES_FOLDER CROPS_FOLDER TRUTH_JSON
"""

from __future__ import annotations

import json
import random
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import accuracy
from measuring import report
from PIL import Image, ImageOps

import trainwright
from ml.recipes.table.formats.markup import parse_html
from ml.recipes.table.metrics.scores import wrong_cells
from ml.recipes.table.synthetic.drawing import draw_table
from ml.tables.cells import Cell
from ml.tables.table import Table

CROP_MARGIN, EVERY = 5, 3


def scaled(factor: float) -> Callable[[Image.Image], Image.Image]:
    return lambda image: image.resize([round(side * factor) for side in image.size])


def turned(angle: int) -> Callable[[Image.Image], Image.Image]:
    return lambda image: image.rotate(angle, Image.Resampling.BICUBIC, True, fillcolor="white")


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
    "askew_by_10": turned(-10),
    "on_its_side": turned(90),
    "upside_down": turned(180),
    "negative": ImageOps.invert,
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


def main(model_name: str, tables: str, crops: str, truth: str) -> None:
    model = trainwright.load_model(model_name)
    known = dict(list(json.loads(Path(truth).read_bytes()).items())[::EVERY])
    images = [Image.open(Path(crops, f"{name}.png")).convert("RGB") for name in known]
    truths = [entry["html"] for entry in known.values()]
    words = [words_in_crop(Path(tables), *entry) for entry in known.items()]
    plain = model.predict_batch(images)
    report(
        as_they_are=scores(plain, truths),
        with_words=scores(model.predict_batch(images, words), truths),
        confidence=wrong_in_least_confident_tenth(plain, truths),
        **{n: scores(model.predict_batch(map(c, images)), truths) for n, c in CHANGES.items()},
        rows_found_of_100=hundred_rows(model),
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 5 else sys.exit(__doc__)
