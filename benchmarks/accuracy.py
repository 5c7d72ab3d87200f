"""Scores of predicted tables against true HTML, as the table benchmarks share them."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable
from html import unescape
from pathlib import Path
from statistics import fmean
from typing import Any

from ml.recipes.table.metrics.teds import teds
from ml.tables.exports.pictures import open_image
from ml.tables.grid.draft import Draft
from ml.tables.pixels.images import on_light_paper, text_height

NUMBER = re.compile(r"\d[\d,.]*\d|\d")


def read_test_set(crops: str, truth: str) -> tuple[list[str], list[str]]:
    """Image files and their HTML. `truth` maps each stem to its HTML, or to `{"html": …}`."""
    known = json.loads(Path(truth).read_bytes())
    files = {file.stem: str(file) for file in Path(crops).iterdir()}
    truths = [entry if isinstance(entry, str) else entry["html"] for entry in known.values()]
    return [files[name] for name in known], truths


def structure_reader(model: Any) -> Callable[[str], str]:
    """From an image file to HTML, by all that a `grid` model does before it reads any text."""

    def structure_of(file: str) -> str:
        grey = on_light_paper(open_image(file).convert("L"))
        return Draft(
            model.recogniser.structure, model.recogniser.reader, grey, text_height(grey)
        ).table.to_html()

    return structure_of


def numbers_in(html: str) -> Counter[str]:
    text = re.sub(r"<[^>]*>", "", re.sub(r"</t[dh]>", " ", html))
    return Counter(NUMBER.findall(unescape(text)))


def share_of_numbers(found: list[Counter[str]], truths: list[str]) -> float:
    """Of the true numbers, those that were read exactly, wherever in the table."""
    true = [numbers_in(html) for html in truths]
    shared = sum((own & other).total() for own, other in zip(found, true, strict=True))
    return shared / sum(numbers.total() for numbers in true)


def scores(predicted: list[str], truths: list[str]) -> dict[str, float]:
    each = [teds(html, truth) for html, truth in zip(predicted, truths, strict=True)]
    return {
        "s_teds": fmean(score["s_teds"] for score in each),
        "exact_structure": fmean(score["s_teds"] == 1 for score in each),
        "teds": fmean(score["teds"] for score in each),
        "numbers": share_of_numbers(list(map(numbers_in, predicted)), truths),
    }
