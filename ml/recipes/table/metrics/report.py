"""The evaluation as one HTML page that needs no other file."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader
from markupsafe import Markup
from PIL import Image, ImageDraw

from ml.recipes.table.metrics.pages import ShownPage, coincide, placed_texts
from ml.recipes.table.metrics.scores import TableScore, summarise, wrong_cells
from ml.tables.cells import Cell, box_of
from ml.tables.exports.pictures import mark_cells, overlay
from ml.tables.exports.text import to_html
from ml.tables.table import Table

RESULTS = "results.jsonl"
"""In an evaluation: each test table's name, source, scores and prediction."""
METRICS = {
    "teds": (
        "TEDS",
        "How alike the two tables are, in cells and text. One wrong digit hardly shows.",
    ),
    "s_teds": ("S-TEDS", "The same for the rows, columns and merged cells alone."),
    "exact_structure": ("Exact structure", "The share of tables whose whole grid is right."),
    "exact_cells": ("Exact cells", "The share of filled cells with the right place and text."),
    "exact_numbers": ("Exact numbers", "The same, for cells that hold a number."),
    "ap50": ("Box AP50", "How well the predicted boxes cover the true ones."),
}


@dataclass(frozen=True)
class Shown:
    name: str
    source: str
    image: Image.Image
    predicted: Table
    true: Table
    score: TableScore


def write_report(
    file: Path,
    title: str,
    model: str,
    by_source: Mapping[str, Sequence[TableScore]],
    before: Sequence[TableScore],
    worst: Sequence[Shown],
    totals: Mapping[str, float],
    pages: Sequence[ShownPage],
) -> None:
    scores = [score for part in by_source.values() for score in part]
    slices = {
        "All": scores,
        "All, by the starting model": before,
        "Without spans": [score for score in scores if not score.has_spans],
        "With spans": [score for score in scores if score.has_spans],
        "Up to 100 filled cells": [score for score in scores if len(score.cells) <= 100],
        "More than 100": [score for score in scores if len(score.cells) > 100],
    }
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = templates.get_template("report.html").render(
        heading=title,
        model=model,
        metrics=METRICS,
        groups={
            title: {name: summarise(part) for name, part in group.items() if part}
            for title, group in (("Slice", slices), ("Source", by_source))
        },
        worst=[(shown, *_panels(shown)) for shown in worst],
        totals=totals,
        pages=[(page, *_page_panels(page)) for page in pages],
    )
    file.write_text(page, "utf-8")


def _panels(shown: Shown) -> tuple[str, Markup, Markup]:
    wrong = wrong_cells(shown.predicted, shown.true)
    picture = overlay(shown.image, shown.predicted, wrong)
    missed = wrong_cells(shown.true, shown.predicted)
    return embedded(picture), marked(shown.predicted, wrong), marked(shown.true, missed)


def _page_panels(page: ShownPage) -> tuple[str, list[Markup], list[Markup]]:
    """Its picture with the found cells, and the found and the true tables that differ."""
    missed = [table for table, right in zip(page.true, page.score.right, strict=True) if not right]
    picture = page.image.convert("RGB")
    found, true = [], []
    for table in page.found:
        is_right = placed_texts(table) in map(placed_texts, page.true)
        wrong = set() if is_right else wrong_cells(table, _counterpart(table, missed))
        mark_cells(picture, table.cells, table.header_rows, wrong)
        found += [] if is_right else [marked(table, wrong)]
    for table in missed:
        ImageDraw.Draw(picture).rectangle(box_of(table), outline="black", width=3)
        true.append(marked(table, wrong_cells(table, _counterpart(table, page.found))))
    return embedded(picture), found, true


def _counterpart(table: Table, others: Sequence[Table]) -> Table:
    return next((other for other in others if coincide(table, other)), Table(0, 0, ()))


def embedded(picture: Image.Image) -> str:
    """As WebP in base64, for a `data:` address. A large picture is first shrunk, in place."""
    picture.thumbnail((1400, 2800))
    file = io.BytesIO()
    picture.convert("RGB").save(file, "WEBP", quality=85)
    return base64.b64encode(file.getvalue()).decode()


def marked(table: Table, wrong: set[Cell]) -> Markup:
    return Markup(to_html(table, lambda cell: ' class="wrong"' if cell in wrong else ""))
