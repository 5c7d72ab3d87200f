"""`extract`: its tables and speed beside other tools, its boxes, and how it scales.

Usage: documents.py MODEL icdar FOLDER [PEERS_PYTHON]   PDFs and their truth.json, on one core
       documents.py MODEL boxes FOLDER                  pages and their annotations.json
       documents.py MODEL cases FOLDER                  files, each with its NAME.truth.json
       documents.py MODEL scale PDF NEW                 that PDF's pages, repeated

PEERS_PYTHON belongs to an environment of its own, made with:
pip install camelot-py img2table pdfplumber
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections import Counter, defaultdict
from itertools import pairwise, product
from pathlib import Path
from statistics import fmean
from typing import Any

import pypdfium2
from measuring import new_folder, report, trainwright

Spans = list[tuple[int, int, int, int, str]]
"""A table's cells: row, column, rows, columns and text."""
PEERS = ("camelot auto", "camelot lattice", "img2table", "pdfplumber")


def relations(tables: list[Spans]) -> Counter[tuple[str, str, int]]:
    """Each cell with text, paired with the nearest such cell to its right, and below it."""
    found: Counter[tuple[str, str, int]] = Counter()
    for table in tables:
        cells = [cell for cell in table if cell[4].strip()]
        texts = ["".join(filter(str.isalnum, cell[4])).upper() for cell in cells]
        slots = {
            slot: number
            for number, (row, column, rows, columns, _) in enumerate(cells)
            for slot in product(range(row, row + rows), range(column, column + columns))
        }
        for axis in (0, 1):
            ordered = sorted(slots, key=lambda slot: (slot[axis], slot[1 - axis]))
            pairs = {(slots[a], slots[b]) for a, b in pairwise(ordered) if a[axis] == b[axis]}
            found.update((texts[a], texts[b], axis) for a, b in pairs if a != b)
    return found


def adjacency(found: list[list[Spans]], true: list[list[Spans]]) -> dict[str, float]:
    precisions, recalls = [], []
    for own, other in zip(map(relations, found), map(relations, true), strict=True):
        precisions.append((own & other).total() / max(1, own.total()))
        recalls.append((own & other).total() / other.total())
    precision, recall = fmean(precisions), fmean(recalls)
    f1 = 2 * precision * recall / (precision + recall)
    return {"f1": f1, "precision": precision, "recall": recall}


def spans_of(table: Any) -> Spans:
    return [(c.row, c.column, c.rowspan, c.colspan, c.text) for c in table.cells]


def icdar(model_name: str, folder: str, python: str | None = None) -> dict[str, Any]:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    os.environ["OMP_NUM_THREADS"] = "1"
    from ml.recipes.table.formats.markup import parse_html
    from trainwright import load_model

    truth = json.loads(Path(folder, "truth.json").read_bytes())
    files = [str(Path(folder, f"{name}.pdf")) for name in truth]
    true = [
        [spans_of(parse_html(table["html"].encode(), set())) for table in tables]
        for tables in truth.values()
    ]
    model = load_model(model_name)
    model.extract(files[0], pages=1)
    started = time.process_time()
    found = [list(map(spans_of, model.extract(file, join=False))) for file in files]
    runs = {"ours": {"seconds": time.process_time() - started, "tables": found}}
    for peer in PEERS if python else ():
        command = [str(python), str(Path(__file__).with_name("document_peers.py")), peer, *files]
        runs[peer] = json.loads(subprocess.check_output(command).splitlines()[-1])
    pages = sum(len(pypdfium2.PdfDocument(file)) for file in files)
    return {"pages": pages} | {
        name: {**adjacency(run["tables"], true), "pages_a_second": pages / run["seconds"]}
        for name, run in runs.items()
    }


def boxes(model_name: str, folder: str) -> dict[str, Any]:
    """By source, which is the first part of a page's name."""
    from ml.recipes.table.metrics.boxes import Matches, match
    from trainwright import load_model

    model = load_model(model_name)
    coco = json.loads(Path(folder, "annotations.json").read_bytes())
    true = defaultdict(list)
    for annotation in coco["annotations"]:
        x, y, width, height = annotation["bbox"]
        true[annotation["image_id"]].append((x, y, x + width, y + height))
    by_source = defaultdict(list)
    for image in coco["images"]:
        file = Path(folder, image["file_name"])
        found = [table.parts[0].box for table in model.extract(file)]
        by_source[file.stem.replace("_", "-").split("-")[0]].append(match(found, true[image["id"]]))
    empty = [page for pages in by_source.values() for page in pages if not page.true]
    return {
        "f1": {
            source: Matches(*map(sum, zip(*pages, strict=True))).f1
            for source, pages in by_source.items()
            if any(page.true for page in pages)
        },
        "pages_without_tables": len(empty),
        "of_those_given_one": fmean(page.found > 0 for page in empty),
    }


def cases(model_name: str, folder: str) -> dict[str, Any]:
    """A file is right if it gives just its true tables, wholly, and all its `values`."""
    from ml.recipes.table.formats.markup import parse_html
    from ml.recipes.table.metrics.pages import placed_texts
    from trainwright import load_model

    model, wrong = load_model(model_name), {}
    files = sorted(file for file in Path(folder).iterdir() if file.suffix != ".json")
    for file in files:
        truth, found = json.loads(file.with_suffix(".truth.json").read_bytes()), model.extract(file)
        true = [parse_html(html.encode(), set()) for html in truth["tables"]]
        values = Counter(table.value_of(cell) for table in found for cell in table.cells)
        if list(map(placed_texts, found)) != list(map(placed_texts, true)):
            wrong[file.name] = "tables"
        elif lacking := Counter(truth.get("values", {}).values()) - values:
            wrong[file.name] = f"lacks the values {list(lacking)}"
    return {"files": len(files), "right": len(files) - len(wrong), "wrong": wrong}


def scale(model_name: str, pdf: str, new: str) -> dict[str, Any]:
    folder, given = new_folder(new), pypdfium2.PdfDocument(pdf)
    cases = {"50 pages": [50], "500 pages": [500], "10 files of 50 pages": [50] * 10}
    figures = {}
    for case, lengths in cases.items():
        (folder / case).mkdir()
        for number, length in enumerate(lengths):
            document = pypdfium2.PdfDocument.new()
            for page in range(length):
                document.import_pages(given, [page % len(given)])
            document.save(folder / case / f"{number}.pdf")
        options = "--model", model_name, "--out", folder / "out" / case
        run = trainwright(folder / "home", "extract", folder / case, *options)
        figures[case] = {"seconds": run.seconds, "peak_gb": run.peak_gb}
    return figures


MEASURES: dict[str, Any] = {"icdar": icdar, "boxes": boxes, "cases": cases, "scale": scale}

if __name__ == "__main__":
    if len(sys.argv) < 4 or sys.argv[2] not in MEASURES:
        sys.exit(__doc__)
    report(**MEASURES[sys.argv[2]](sys.argv[1], *sys.argv[3:]))
