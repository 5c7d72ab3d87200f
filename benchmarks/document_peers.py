"""One other tool's tables for some PDFs. `documents.py` runs this in the peers' environment."""

import json
import sys
import time
from functools import partial
from typing import Any


def without_spans(rows: Any) -> list[Any]:
    return [(r, c, 1, 1, text or "") for r, row in enumerate(rows) for c, text in enumerate(row)]


def camelot(file: str, flavor: str) -> list[Any]:
    from camelot import read_pdf

    return [without_spans(table.data) for table in read_pdf(file, pages="all", flavor=flavor)]


def pdfplumber(file: str) -> list[Any]:
    from pdfplumber import open as open_pdf

    with open_pdf(file) as pdf:
        return [without_spans(table) for page in pdf.pages for table in page.extract_tables()]


def img2table(file: str) -> list[Any]:
    from img2table.document import PDF

    pages = PDF(file).extract_tables(borderless_tables=True)
    return [merged(table.content.values()) for tables in pages.values() for table in tables]


def merged(rows: Any) -> list[Any]:
    """img2table repeats a merged cell in each of its slots."""
    cells: dict[Any, Any] = {}
    for r, row in enumerate(rows):
        for c, cell in enumerate(row):
            box = cell.bbox.x1, cell.bbox.y1, cell.bbox.x2, cell.bbox.y2
            top, left, *_ = cells.get(box, (r, c))
            cells[box] = top, left, r - top + 1, c - left + 1, cell.value or ""
    return list(cells.values())


TOOLS: dict[str, Any] = {
    "camelot auto": partial(camelot, flavor="auto"),
    "camelot lattice": partial(camelot, flavor="lattice"),
    "img2table": img2table,
    "pdfplumber": pdfplumber,
}

if __name__ == "__main__":
    tool, files = TOOLS[sys.argv[1]], sys.argv[2:]
    tool(files[0])  # imports and compiles
    started = time.process_time()
    tables = [tool(file) for file in files]
    print(json.dumps({"seconds": time.process_time() - started, "tables": tables}))
