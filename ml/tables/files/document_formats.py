"""A document's tables in each format. Files are keyed by what follows the document's name."""

import html
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import ImageDraw

from ml.reading.spreadsheets import as_csv_file
from ml.tables.boxes import scaled
from ml.tables.exports import text as as_text
from ml.tables.exports.parquet import to_parquet
from ml.tables.exports.pictures import as_png, mark_cells
from ml.tables.exports.typed import typed_fields
from ml.tables.exports.workbook import to_xlsx
from ml.tables.interpret.meaning import interpret
from ml.tables.pages.document import open_document
from ml.tables.table import Table

NUMBERED = {"csv": "-table-", "parquet": "-table-", "png": "-page-"}
"""The formats with several files, and what stands before each one's number."""
TEXT_FORMATS = ["csv", "html", "md", "json"]
BYTE_ORDER_MARK = "\ufeff".encode()
_PICTURE = 1.4  # times an overview


@dataclass(frozen=True)
class Extraction:
    tables: Sequence[Table]
    model: str
    source: Path | bytes
    password: str | None
    still_working: Callable[[], None]


def title_of(table: Table, number: int) -> str:
    first, last = table.parts[0].page, table.parts[-1].page
    pages = f"page {first}" if first == last else f"pages {first}-{last}"
    return f"Table {number}, {pages}"


def as_one_text(contents: Iterable[bytes]) -> bytes:
    """Of a document's files in a text format. An empty line parts its tables in CSV."""
    return b"\r\n".join(each.removeprefix(BYTE_ORDER_MARK) for each in contents)


def _titled(found: Extraction) -> dict[str, Table]:
    return {title_of(table, number): table for number, table in enumerate(found.tables, 1)}


def _xlsx(found: Extraction) -> dict[str, bytes]:
    return {".xlsx": to_xlsx(_titled(found), typed=True)}


def _csv(found: Extraction) -> dict[str, bytes]:
    return {
        f"{NUMBERED['csv']}{number}.csv": as_csv_file(table.to_csv(typed=True))
        for number, table in enumerate(found.tables, 1)
    }


def _parquet(found: Extraction) -> dict[str, bytes]:
    return {
        f"{NUMBERED['parquet']}{number}.parquet": to_parquet(table)
        for number, table in enumerate(found.tables, 1)
    }


def _html(found: Extraction) -> dict[str, bytes]:
    def paragraphs(*texts: str | None) -> str:
        return "".join(f"<p>{html.escape(text)}</p>" for text in texts if text)

    sections = (
        f"<h2>{place}</h2>{paragraphs(table.title, table.unit)}"
        f"{as_text.with_warnings(table)}{paragraphs(*table.notes)}"
        for place, table in _titled(found).items()
    )
    return {".html": as_text.as_page("".join(sections)).encode()}


def _markdown(found: Extraction) -> dict[str, bytes]:
    def paragraphs(*texts: str | None) -> list[str]:
        return [f"{as_text.markdown_paragraph(text)}\n" for text in texts if text]

    blocks = []
    for place, table in _titled(found).items():
        above, below = paragraphs(table.title, table.unit), paragraphs(*table.notes)
        blocks += [f"## {place}\n", *above, table.to_markdown(), *below]
    return {".md": "\n".join(blocks).encode()}


def _json(found: Extraction) -> dict[str, bytes]:
    values = {"model": found.model, "tables": [_as_json(table) for table in found.tables]}
    return {
        ".json": f"{json.dumps(values, ensure_ascii=False)}\n".encode(errors="backslashreplace")
    }


def _as_json(table: Table) -> dict[str, Any]:
    fields = typed_fields(table)
    del fields["unplaced"]
    for own, cell in zip(fields["cells"], table.cells, strict=True):
        own["page"] = table.page_of(cell)
    parts = [{"page": part.page, "box": part.box} for part in table.parts]
    return {"parts": parts, "html": table.to_html(), "confidence": table.confidence, **fields}


def _png(found: Extraction) -> dict[str, bytes]:
    doubts = [interpret(table).doubts for table in found.tables]
    files = {}
    with open_document(found.source, found.password) as document:
        for number in sorted({part.page for table in found.tables for part in table.parts}):
            found.still_working()
            page = document.page(number)
            scale = _PICTURE * page.overview_scale
            picture = page.render(scale, page.window(scale), in_colour=True).convert("RGB")
            for table, doubted in zip(found.tables, doubts, strict=True):
                for part in (part for part in table.parts if part.page == number):
                    cells = [cell for cell in table.cells if table.page_of(cell) == number]
                    mark_cells(picture, cells, table.header_rows, doubted, scale)
                    ImageDraw.Draw(picture).rectangle(scaled(part.box, scale), None, "purple", 2)
            files[f"{NUMBERED['png']}{number}.png"] = as_png(picture)
    return files


WRITERS: dict[str, Callable[[Extraction], dict[str, bytes]]] = {
    "xlsx": _xlsx,
    "csv": _csv,
    "parquet": _parquet,
    "html": _html,
    "md": _markdown,
    "json": _json,
    "png": _png,
}
