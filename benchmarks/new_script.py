"""Unlabelled PDFs in Cyrillic teach `ready` to read scans of other such documents.

Usage: new_script.py NEW

The documents are drawn here: tables of Russian words, and made-up ones, beside amounts. The scans
have other tables, and only made-up words that no PDF has.
"""

from __future__ import annotations

import io
import json
import random
import sys
from statistics import fmean

import pypdfium2
from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from measuring import new_folder, report, step_seconds, trainwright
from PIL import Image, ImageFilter

from trainwright import load_model

PDFS, PAGES, SCANS, ROWS = 10, 3, 20, 24
FONTS = "DejaVu Sans", "DejaVu Serif", "STIXGeneral"
WORDS = [
    *("выручка", "расходы", "прибыль", "налог", "аренда", "зарплата", "оборудование", "доставка"),
    *("материалы", "услуги", "счёт", "итого", "склад", "отдел", "договор", "поставщик", "ремонт"),
    *("электроэнергия", "связь", "реклама", "топливо", "страхование"),
]
CONSONANTS, VOWELS = "ббввггджзккллммннппррссттфхцчшщ", "аааеееиииооооууыэюя"


def word(rng: random.Random, is_for_a_scan: bool) -> str:
    """Made-up words are parted between the PDFs and the scans by their letters' sum."""
    while is_for_a_scan or rng.random() < 0.7:
        syllables = (rng.choice(CONSONANTS) + rng.choice(VOWELS) for _ in range(rng.randint(2, 4)))
        made_up = "".join(syllables) + rng.choice(["", "", "й", "ть", "н", "в"])
        if (sum(map(ord, made_up)) % 3 == 0) == is_for_a_scan:
            return made_up
    return rng.choice(WORDS)


def invent(rng: random.Random, is_for_a_scan: bool) -> list[list[str]]:
    def name(words: int) -> str:
        return " ".join(word(rng, is_for_a_scan) for _ in range(words)).capitalize()

    def amount() -> str:
        return f"{rng.uniform(0, 90_000):,.2f}".replace(",", " ").replace(".", ",")

    body = [[name(rng.randint(1, 2)), name(1), name(1), amount()] for _ in range(ROWS)]
    return [[name(1) for _ in range(4)], *body]


def draw(tables: list[list[list[str]]], font: str) -> bytes:
    file = io.BytesIO()
    with rc_context({"pdf.fonttype": 42, "font.family": font}), PdfPages(file) as pages:
        for rows in tables:
            figure = Figure((8.27, 11.69))
            axes = figure.add_axes((0.08, 0.3, 0.84, 0.6), frameon=False, xticks=[], yticks=[])
            widths = [0.37, 0.23, 0.23, 0.17]
            table = axes.table(rows, cellLoc="left", colWidths=widths, bbox=(0, 0, 1, 1))
            table.auto_set_font_size(False)
            table.set_fontsize(10)
            pages.savefig(figure)
    return file.getvalue()


def scan(document: bytes, rng: random.Random) -> bytes:
    page = pypdfium2.PdfDocument(document)[0].render(150 / 72).to_pil().convert("L")
    page = page.rotate(rng.uniform(-1, 1), Image.Resampling.BICUBIC, fillcolor=255)
    page.filter(ImageFilter.GaussianBlur(0.5)).save(file := io.BytesIO(), "JPEG", quality=60)
    return file.getvalue()


def cells_right(model: str, scans: list[tuple[bytes, list[list[str]]]]) -> dict[str, float]:
    loaded, outcomes = load_model(model), []
    for image, rows in scans:
        read = {(c.row, c.column): c.text for table in loaded.extract(image) for c in table.cells}
        outcomes += [
            (text[0].isalpha(), read.get((row, column)) == text)
            for row, texts in enumerate(rows)
            for column, text in enumerate(texts)
        ]
    words = [is_right for is_word, is_right in outcomes if is_word]
    return {"cells": fmean(is_right for _, is_right in outcomes), "cells_of_words": fmean(words)}


def main(folder: str) -> None:
    work, rng = new_folder(folder), random.Random(0)
    (work / "pdfs").mkdir()
    for number in range(PDFS):
        document = draw([invent(rng, False) for _ in range(PAGES)], FONTS[number % len(FONTS)])
        (work / "pdfs" / f"{number}.pdf").write_bytes(document)
    tables = [invent(rng, True) for _ in range(SCANS)]
    scans = [(scan(draw([t], FONTS[n % len(FONTS)]), rng), t) for n, t in enumerate(tables)]
    settings = {
        "recipe": "table",
        "options": {"init_from": "ready"},
        "sources": {"tables": {"synthetic": 200}, "images": {"path": "pdfs"}},
        "steps": {"structure": {"train": {"max_steps": 0}}},
    }
    (work / "cyrillic.yaml").write_text(json.dumps(settings))
    run = trainwright(work / "home", "run", work / "cyrillic.yaml", "--select", "model", "--json")
    report(
        minutes=run.seconds / 60,
        step_seconds=step_seconds(run),
        before=cells_right("ready", scans),
        after=cells_right(run.json["steps"]["model"]["path"], scans),
    )


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
