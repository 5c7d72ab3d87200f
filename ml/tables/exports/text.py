"""HTML, Markdown, CSV and pandas."""

from __future__ import annotations

import html
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from ml.reading.spreadsheets import csv_text, defused
from ml.tables.cells import Cell, CellGrid
from ml.tables.tokens import TAGS, style_runs

if TYPE_CHECKING:
    import pandas as pd


_PAGE = '<!DOCTYPE html>\n<html><head><meta charset="utf-8"></head><body>{}</body></html>\n'
_HTML = {"\r": "&#13;"}
_MARKDOWN = {c: f"\\{c}" for c in "\\`*_[]|~$"} | {"\n": "<br>", "\r": ""}


def to_html(table: CellGrid, attributes: Callable[[Cell], str] = lambda _: "") -> str:
    rows: list[list[str]] = [[] for _ in range(table.rows)]
    for cell in table.cells:
        spans = (("rowspan", cell.rowspan), ("colspan", cell.colspan))
        own = "".join(f' {name}="{span}"' for name, span in spans if span > 1) + attributes(cell)
        rows[cell.row].append(f"<td{own}>{_escaped(cell, _HTML)}</td>")
    lines = [f"<tr>{''.join(row)}</tr>" for row in rows]
    sections = (("thead", lines[: table.header_rows]), ("tbody", lines[table.header_rows :]))
    body = "".join(f"<{tag}>{''.join(part)}</{tag}>" for tag, part in sections if part)
    tidy = all(cell.text == " ".join(cell.text.split()) for cell in table.cells)
    own = "" if tidy else ' style="white-space:pre-wrap"'
    if table.warnings:
        own += f' data-warnings="{html.escape("; ".join(table.warnings))}"'
    return f"<table{own}>{body}</table>"


def to_page(table: CellGrid) -> str:
    return as_page(with_warnings(table))


def as_page(body: str) -> str:
    return _PAGE.format(body)


def with_warnings(table: CellGrid) -> str:
    notes = "".join(f"<p>Warning: {html.escape(warning)}</p>" for warning in table.warnings)
    return to_html(table) + notes


def to_markdown(table: CellGrid) -> str:
    """Markdown needs exactly one header row, so a table without any gets an empty one."""
    if not table.cells:
        return ""
    slots = first_slots(table, lambda cell: _escaped(cell, _MARKDOWN))
    header = slots.pop(0) if table.header_rows else [""] * table.columns
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * table.columns, *slots))


def markdown_paragraph(text: str) -> str:
    """Nothing in it starts a heading or a list."""
    return re.sub(r"^(\d*)([#+=.)-])", r"\1\\\2", _escaped(Cell(0, 0, text=text), _MARKDOWN))


def csv_field(cell: Cell) -> str:
    return defused(plain_text(cell))


def to_csv(table: CellGrid, write: Callable[[Cell], str] = csv_field) -> str:
    return csv_text(first_slots(table, write))


def to_frame(table: CellGrid) -> pd.DataFrame:
    """A heading names every column that it spans. A value stands once, so that sums stay right."""
    import pandas as pd

    slots = first_slots(table, plain_text)
    depth = table.header_rows
    for cell in table.cells:
        if cell.row < depth:
            for column in range(cell.column, cell.column + cell.colspan):
                slots[cell.row][column] = plain_text(cell)
    if depth > 1:
        names = pd.MultiIndex.from_arrays(slots[:depth])
    elif depth == 1:
        names = slots[0]
    else:
        names = None
    return pd.DataFrame(slots[depth:], columns=names, dtype=str)


def plain_text(cell: Cell) -> str:
    """Without styles. A superscript after a digit gets a ^, or 10³ would turn into 103."""
    text = ""
    for run, styles in style_runs(cell.text, cell.marks):
        is_power = "sup" in styles and text[-1:].isdigit() and re.match(r"[-−+]?\d", run)
        text += f"^{run}" if is_power else run
    return text


def first_slots(table: CellGrid, write: Callable[[Cell], str]) -> list[list[str]]:
    """A spanning cell's text stands in its top left slot, and its other slots are empty."""
    slots = [[""] * table.columns for _ in range(table.rows)]
    for cell in table.cells:
        slots[cell.row][cell.column] = write(cell)
    return slots


def _escaped(cell: Cell, more: dict[str, str]) -> str:
    """Its tags stay tags. A character is escaped as `more` says, or else as HTML."""
    return "".join(
        token if token in TAGS else more.get(token, html.escape(token, quote=False))
        for token in cell.tokens
    )
