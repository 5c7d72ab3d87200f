"""Whole pages: how many tables `extract` gets wholly right, as PDFs and as scans, and why not.

Usage: pages.py MODEL PDFS TRUTH NEW [PEER_PYTHON]

PDFS holds one page in each file. TRUTH is JSON as {name: [{"box": …, "html": …}]}. Each tool is one
whole process on one core. PEER_PYTHON belongs to an environment of its own, made with:
pip install pymupdf4llm
"""

from __future__ import annotations

import json
import os
import re
import resource
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import pypdfium2
from documents import adjacency, spans_of
from measuring import PROGRAM, new_folder, report

from ml.recipes.table.formats.markup import parse_html
from ml.recipes.table.metrics.pages import placed_texts
from ml.tables.boxes import overlap, scaled

SCAN = 200 / 72  # pixels to a point
SURE = 0.9
PEER = """
import json, sys, pymupdf4llm
pages = [pymupdf4llm.to_markdown(f, use_ocr=False, table_output="html") for f in sys.argv[1:]]
print("\\n" + json.dumps(pages))
"""

Pages = list[list[dict[str, Any]]]
"""For each page its tables, each with its `html`."""


def timed(*command: object) -> tuple[str, float]:
    """What it prints, and the processor seconds of all its processes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.check_output(list(map(str, command)), text=True, stderr=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return output, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def ours(model: str, files: list[Path], out: Path) -> tuple[Pages, float]:
    _, seconds = timed(
        PROGRAM, "extract", *files, "--model", model, "--format", "json", "--out", out
    )
    return [json.loads((out / f"{f.stem}.json").read_bytes())["tables"] for f in files], seconds


def peer(python: str, files: list[Path]) -> tuple[Pages, float]:
    output, seconds = timed(python, "-c", PEER, *files)
    pages = json.loads(output.splitlines()[-1])
    return [[{"html": t} for t in re.findall(r"(?s)<table.*?</table>", p)] for p in pages], seconds


def grid(table: dict[str, Any]) -> Any:
    return parse_html(table["html"].encode(), set())


def failure(true: dict[str, Any], found: list[dict[str, Any]], scale: float) -> str:
    """The first thing that went wrong."""
    overlaps = [overlap(own["parts"][0]["box"], scaled(true["box"], scale)) for own in found]
    if not any(overlaps):
        return "missed"
    wanted = placed_texts(grid(true))
    given = placed_texts(grid(found[overlaps.index(max(overlaps))]))
    letters = [Counter("".join(texts.values())) for texts in (wanted, given)]
    if max(map(Counter.total, letters)) > 1.05 * (letters[0] & letters[1]).total():
        return "extent"
    for axis, name in ((1, "columns"), (0, "rows")):
        if len({place[axis] for place in wanted}) != len({place[axis] for place in given}):
            return name
    return "text"


def scores(truth: Pages, found: Pages, seconds: float, scale: float | None) -> dict[str, Any]:
    """A tool without a `scale` gives no boxes or confidences."""
    wrong, sure = [], []
    for true, own in zip(truth, found, strict=True):
        wanted, given = ([placed_texts(grid(t)) for t in tables] for tables in (true, own))
        wrong += [(t, own) for t, texts in zip(true, wanted, strict=True) if texts not in given]
        for table, texts in zip(own, given, strict=True):
            if scale and table["confidence"] >= SURE and not table["warnings"]:
                sure.append(texts in wanted)
    spans = [
        [[spans_of(grid(t)) for t in page] for page, true in zip(pages, truth, strict=True) if true]
        for pages in (found, truth)
    ]
    figures = {
        "wholly_right": 1 - len(wrong) / sum(map(len, truth)),
        "f1": adjacency(*spans)["f1"],
        "false_pages": sum(bool(own) for own, true in zip(found, truth, strict=True) if not true),
        "pages_a_second": len(truth) / seconds,
    }
    if not scale:
        return figures
    return figures | {
        "sure": len(sure) / max(1, sum(map(len, found))),
        "right_of_those": sum(sure) / max(1, len(sure)),
        "failures": dict(Counter(failure(true, own, scale) for true, own in wrong).most_common()),
    }


def main(model: str, pdfs: str, truth_file: str, new: str, python: str | None = None) -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    os.environ["OMP_NUM_THREADS"] = "1"
    folder, by_name = new_folder(new), json.loads(Path(truth_file).read_bytes())
    files, truth = [Path(pdfs, f"{name}.pdf") for name in by_name], list(by_name.values())
    scans = [folder / f"{name}.png" for name in by_name]
    for file, scan in zip(files, scans, strict=True):
        picture = pypdfium2.PdfDocument(file)[0].render(SCAN, grayscale=True).to_pil()
        picture.save(scan, compress_level=1)
    report(
        tables=sum(map(len, truth)),
        pages_without=truth.count([]),
        pdfs=scores(truth, *ours(model, files, folder / "pdfs"), 1),
        scans=scores(truth, *ours(model, scans, folder / "scans"), SCAN),
        peer=python and scores(truth, *peer(python, files), None),
    )


if __name__ == "__main__":
    if len(sys.argv) not in (5, 6):
        sys.exit(__doc__)
    main(*sys.argv[1:])
