"""A table in an XLSX file, as a spreadsheet program displays it."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import openpyxl
from openpyxl.cell.rich_text import CellRichText
from openpyxl.utils import range_boundaries
from openpyxl.utils.escape import unescape

from ml.reading.parsing import BadRecord, Notes
from ml.recipes.table.core.limits import MAX_SLOTS, MAX_UNPACKED_BYTES
from ml.recipes.table.core.table import Cell, Table
from ml.recipes.table.core.tokens import Marks, tag_runs
from ml.recipes.table.formats.number_formats import display
from ml.recipes.table.formats.placing import require_size

_RANGE = re.compile(rb"""<(?:\w+:)?(?:mergeCell|hyperlink)\s[^<>]*?\bref=["']([^"']*)""")
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>/]")
Bounds = tuple[int, int, int, int]
"""The first column and row, and the last, from 1."""


def parse_xlsx(data: bytes, notes: Notes, decimal: str | None = None) -> Table:
    try:
        has_formulas = _inspect(data)
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), data_only=True, rich_text=True)
            formulas = openpyxl.load_workbook(io.BytesIO(data)) if has_formulas else None
        if formulas:
            _require_results(book, formulas)
        return _table(_only_sheet(book), notes, decimal)
    except BadRecord:
        raise
    except zipfile.BadZipFile:
        raise BadRecord("it is no XLSX file, or is torn, or has a password") from None
    except Exception as error:  # openpyxl meets a damaged part with any kind of error
        raise BadRecord(f"it cannot be read as XLSX: {error!s:.200}") from None


def _inspect(data: bytes) -> bool:
    """Refuses what openpyxl would spend minutes on, and says whether there are formulas."""
    has_formulas = False
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise BadRecord(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")
        for xml in (archive.read(name) for name in archive.namelist() if name.endswith(".xml")):
            if b"<!ENTITY" in xml:
                raise BadRecord("it declares XML entities, which are not expanded")
            ranges = (_bounds(reference.decode()) for reference in _RANGE.findall(xml))
            merged = sum((x1 - x0 + 1) * (y1 - y0 + 1) for x0, y0, x1, y1 in ranges)
            if max(merged, xml.count(b"<c ") // 4) > MAX_SLOTS:
                raise BadRecord(f"it has more cells than the limit of {MAX_SLOTS:,}")
            has_formulas |= bool(_FORMULA.search(xml))
    return has_formulas


def _require_results(book: Any, formulas: Any) -> None:
    for sheet in _visible(book):
        for cell in _cells(formulas[sheet.title]):
            result = sheet[cell.coordinate]
            if cell.data_type == "f" and result.value is None and result.data_type == "n":
                raise BadRecord(
                    f"the formula in {cell.coordinate} has no saved result; open the file in a "
                    "spreadsheet program and save it"
                )


def _only_sheet(book: Any) -> Any:
    filled = [s for s in _visible(book) if any(cell.value is not None for cell in _cells(s))]
    if len(filled) > 1:
        names = ", ".join(sheet.title for sheet in filled)
        raise BadRecord(f"it has several sheets with data ({names}); keep one, or hide the others")
    return (filled or _visible(book))[0]


def _table(sheet: Any, notes: Notes, decimal: str | None) -> Table:
    merges = [merged.bounds for merged in sheet.merged_cells.ranges]
    x0, y0, x1, y1 = _extent(sheet, merges, notes)
    require_size(max(0, y1 - y0 + 1), max(0, x1 - x0 + 1))
    hidden_columns = [d for d in sheet.column_dimensions.values() if d.hidden]
    shown_xs = [
        x for x in range(x0, x1 + 1) if not any(d.min <= x <= d.max for d in hidden_columns)
    ]
    shown_ys = [y for y in range(y0, y1 + 1) if not sheet.row_dimensions[y].hidden]
    if len(shown_xs) * len(shown_ys) < (x1 - x0 + 1) * (y1 - y0 + 1):
        notes.add("hidden rows and columns are not part of the label")
    require_size(len(shown_ys), len(shown_xs))
    columns, rows = ({place: n for n, place in enumerate(shown)} for shown in (shown_xs, shown_ys))

    covered = {(x, y) for a, b, c, d in merges for x in range(a, c + 1) for y in range(b, d + 1)}
    singles = [(x, y, x, y) for y in rows for x in columns if (x, y) not in covered]
    cells = []
    for left, top, right, bottom in (*merges, *singles):
        across = [columns[x] for x in range(left, right + 1) if x in columns]
        down = [rows[y] for y in range(top, bottom + 1) if y in rows]
        if across and down:
            text, marks = _content(sheet.cell(top, left), notes, decimal)
            cells.append(Cell(down[0], across[0], len(down), len(across), text, marks))
    header_end = _header_end(sheet)
    return Table(len(rows), len(columns), tuple(cells), sum(y <= header_end for y in rows))


def _extent(sheet: Any, merges: list[Bounds], notes: Notes) -> Bounds:
    """All that has a value, borders or a merge, within the print area if there is one."""
    used = [
        (cell.column, cell.row, cell.column, cell.row)
        for cell in _cells(sheet)
        if cell.value not in (None, "") or _has_border(cell)
    ]
    if not used + merges:
        raise BadRecord("it has no cells")
    lefts, tops, rights, bottoms = zip(*used, *merges, strict=True)
    x0, y0, x1, y1 = min(lefts), min(tops), max(rights), max(bottoms)
    if area := re.fullmatch(r"[^,]*!(\$[A-Z]+\$\d+:\$[A-Z]+\$\d+)", sheet.print_area or ""):
        a, b, c, d = _bounds(area[1])
        if x0 < a or y0 < b or x1 > c or y1 > d:
            notes.add("cells outside the print area are not part of the label")
        return max(a, x0), max(b, y0), min(c, x1), min(d, y1)
    return x0, y0, x1, y1


def _header_end(sheet: Any) -> int:
    """The last row that is repeated in print, or frozen, or the header of an Excel table."""
    if sheet.print_title_rows:
        return int(sheet.print_title_rows.rpartition(":")[2].lstrip("$"))
    pane = sheet.sheet_view.pane
    if pane and pane.ySplit and pane.state in ("frozen", "frozenSplit"):
        return int(pane.ySplit)
    return min((_bounds(t.ref)[1] for t in sheet.tables.values() if t.headerRowCount), default=0)


def _content(cell: Any, notes: Notes, decimal: str | None) -> tuple[str, Marks]:
    value = cell.value
    if isinstance(value, CellRichText):
        runs = groupby(value, lambda run: _styles(getattr(run, "font", None)))
        return tag_runs((unescape("".join(map(str, run))), styles) for styles, run in runs)
    try:
        value = unescape(value) if isinstance(value, str) else value
        return display(value, cell.number_format, notes, decimal), ()
    except BadRecord as error:
        raise BadRecord(f"{cell.coordinate}: {error}") from None


def _styles(font: Any) -> tuple[str, ...]:
    if font is None:
        return ()
    place = font.vertAlign
    flags = {"b": font.b, "i": font.i, "sup": place == "superscript", "sub": place == "subscript"}
    return tuple(style for style, is_set in flags.items() if is_set)


def _has_border(cell: Any) -> bool:
    """On two opposite sides: a rule along the table's edge may belong to the cell outside it."""
    border = cell.border
    left, right, top, bottom = (
        bool(side and side.style) for side in (border.left, border.right, border.top, border.bottom)
    )
    return (left and right) or (top and bottom)


def _bounds(reference: str) -> Bounds:
    x0, y0, x1, y1 = range_boundaries(reference.replace("$", ""))
    return x0 or 1, y0 or 1, x1 or 2**14, y1 or 2**20


def _visible(book: Any) -> list[Any]:
    return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _cells(sheet: Any) -> Iterator[Any]:
    """Those in the file. `iter_rows` would also make every empty one up to the furthest."""
    return iter(list(sheet._cells.values()))
