"""A table in an XLSX file, as a spreadsheet program displays it."""

from __future__ import annotations

import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from itertools import groupby
from typing import Any, NamedTuple

import openpyxl
from openpyxl.cell.rich_text import CellRichText
from openpyxl.utils import range_boundaries

from ml.reading.parsing import BadRecord, Notes, quoted
from ml.recipes.table.formats.extent import (
    Bounds,
    Entry,
    find_table,
    note_left_out,
    with_touching_rows,
)
from ml.recipes.table.formats.grids import require_size
from ml.recipes.table.formats.number_formats import display
from ml.tables.cells import Cell
from ml.tables.exports.workbook import ABOUT, AS_PRINTED, IMPLIED_PERCENT, INDEX
from ml.tables.limits import MAX_LABEL_BYTES, MAX_SLOTS, MAX_UNPACKED_BYTES
from ml.tables.table import Table
from ml.tables.tokens import Marks, tag_runs

_RANGE = re.compile(rb"""<(?:\w+:)?(?:mergeCell|hyperlink)\s[^<>]*?\bref=["']([^"']*)""")
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>/]")
_CELL = re.compile(rb"<(?:\w+:)?c[\s>/]")
# As in LibreOffice, _x0041_ is no escape: no program writes one for a plain letter.
_ESCAPE = re.compile(r"_x((?!00[3-7C-Fc-f])[0-9A-Fa-f]{4}|005[Ff]|0078)_")
_MOST_TAGS = 2_000_000
_LAST_COLUMN, _LAST_ROW = 2**14, 2**20  # of a sheet
# openpyxl has these two wrong.
_BUILT_IN_FORMATS = {
    44: r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)',
    47: "mm:ss.0",
}
_REGIONAL_FORMATS = {*range(27, 37), *range(50, 82)}
_HIDDEN = "hidden rows and columns are not part of the label"


def parse_xlsx(data: bytes, notes: Notes, decimal: str | None = None) -> Table:
    with _opened(data) as book:
        sheets = _sheets_with_tables(book, notes)
        if len(sheets) > 1:
            names = ", ".join(sheet.title for sheet in sheets)
            raise BadRecord(
                f"it has several sheets with data ({names}); keep one, or hide the others"
            )
        return _table(sheets[0], notes, decimal, ends_at_borders=True)


class Sheet(NamedTuple):
    title: str
    footer: str
    """Where `extract` names the table's pages."""


def parse_sheets(data: bytes, notes: Notes, decimal: str | None = None) -> dict[Sheet, Table]:
    """A table for each sheet."""
    tables = {}
    with _opened(data) as book:
        for sheet in _sheets_with_tables(book, notes):
            try:
                tables[Sheet(sheet.title, sheet.oddFooter.center.text or "")] = _table(
                    sheet, notes, decimal
                )
            except BadRecord as error:
                raise BadRecord(f"the sheet '{sheet.title}': {error}") from None
    return tables


@contextmanager
def _opened(data: bytes) -> Iterator[Any]:
    try:
        has_formulas = _inspect(data)
        data = _with_escapes_kept(data)
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), data_only=True, rich_text=True)
            formulas = openpyxl.load_workbook(io.BytesIO(data)) if has_formulas else None
        _require_short(book)
        if formulas:
            _require_results(book, formulas)
        yield book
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
        parts = [archive.read(name) for name in archive.namelist() if "/media/" not in name]
        if sum(xml.count(b"<") for xml in parts) > _MOST_TAGS:
            raise BadRecord(f"it has more XML tags than the limit of {_MOST_TAGS:,}")
        for xml in parts:
            if b"<!ENTITY" in xml:
                raise BadRecord("it declares XML entities, which are not expanded")
            ranges = (_bounds(reference.decode()) for reference in _RANGE.findall(xml))
            merged = sum((x1 - x0 + 1) * (y1 - y0 + 1) for x0, y0, x1, y1 in ranges)
            if max(merged, len(_CELL.findall(xml)) // 4) > MAX_SLOTS:
                raise BadRecord(f"it has more cells than the limit of {MAX_SLOTS:,}")
            has_formulas |= bool(_FORMULA.search(xml))
    return has_formulas


def _with_escapes_kept(data: bytes) -> bytes:
    """openpyxl deletes each x005F_, and so turns text that looks like an escape into one."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    if not any(b"x005F_" in part for part in parts.values()):
        return data
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            kept = part.replace(b"_x005F_", b"_x005f_").replace(b"x005F_", b"_x0078_005F_")
            archive.writestr(name, kept if name.endswith(".xml") else part)
    return file.getvalue()


def _require_results(book: Any, formulas: Any) -> None:
    for sheet in _visible(book):
        for cell in _cells(formulas[sheet.title]):
            result = sheet[cell.coordinate]
            if cell.data_type == "f" and result.value is None and result.data_type == "n":
                raise BadRecord(
                    f"the formula in {cell.coordinate} has no saved result; open the file in a "
                    "spreadsheet program and save it"
                )


def _sheets_with_tables(book: Any, notes: Notes) -> list[Any]:
    """A sheet with text in one column alone, beside a sheet with more, holds notes."""
    columns = {
        sheet: {cell.column for cell in _cells(sheet) if _text(cell).strip()}
        for sheet in _visible(book)
        if tuple(cell.value for cell in _cells(sheet)[: len(INDEX)]) != INDEX
    }
    if not columns:
        raise BadRecord("it has no sheet besides its index")
    filled = [sheet for sheet in columns if columns[sheet]]
    tables = [sheet for sheet in filled if len(columns[sheet]) > 1] or filled
    if others := [sheet.title for sheet in filled if sheet not in tables]:
        notes.add(f"sheets of a single column are left out: {quoted(others)}")
    return tables or [next(iter(columns))]


def _table(sheet: Any, notes: Notes, decimal: str | None, ends_at_borders: bool = False) -> Table:
    merges = [merged.bounds for merged in sheet.merged_cells.ranges]
    covered = {(x, y) for a, b, c, d in merges for x in range(a, c + 1) for y in range(b, d + 1)}
    x0, y0, x1, y1 = _extent(sheet, merges, covered, notes, ends_at_borders)
    require_size(max(0, y1 - y0 + 1), max(0, x1 - x0 + 1))
    hidden_xs, hidden_ys = _hidden(sheet)
    shown_xs = [x for x in range(x0, x1 + 1) if x not in hidden_xs]
    shown_ys = [y for y in range(y0, y1 + 1) if y not in hidden_ys]
    if len(shown_xs) * len(shown_ys) < (x1 - x0 + 1) * (y1 - y0 + 1):
        notes.add(_HIDDEN)
    require_size(len(shown_ys), len(shown_xs))
    columns = {x: place for place, x in enumerate(shown_xs)}
    rows = {y: place for place, y in enumerate(shown_ys)}

    singles = [(x, y, x, y) for y in rows for x in columns if (x, y) not in covered]
    printed = _as_printed(sheet.parent, decimal)
    cells = []
    for left, top, right, bottom in (*merges, *singles):
        across = [columns[x] for x in range(left, right + 1) if x in columns]
        down = [rows[y] for y in range(top, bottom + 1) if y in rows]
        if across and down:
            text, marks = _content(sheet.cell(top, left), notes, decimal)
            if not isinstance(sheet.cell(top, left).value, str):
                text, marks = printed.get(text, (text, marks))
            cells.append(Cell(down[0], across[0], len(down), len(across), text, marks))
    header_end = _header_end(sheet)
    return Table(len(rows), len(columns), tuple(cells), sum(y <= header_end for y in rows))


def _as_printed(book: Any, decimal: str | None) -> dict[str, tuple[str, Marks]]:
    """By what a cell shows. A value that a person has corrected shows something else."""
    parts = {
        own.name: own.value for own in book.custom_doc_props if own.name.startswith(AS_PRINTED)
    }
    printed = {}
    for value, code, text, marks in json.loads("".join(parts[n] for n in sorted(parts)) or "[]"):
        value = date.fromisoformat(value) if isinstance(value, str) else value
        printed[_shown_value(value, code, Notes(), decimal)] = text, tuple(map(tuple, marks))
    return printed


def _extent(
    sheet: Any,
    merges: list[Bounds],
    covered: set[tuple[int, int]],
    notes: Notes,
    ends_at_borders: bool,
) -> Bounds:
    """An Excel table's range. Else the table is looked for, in the print area if there is one."""
    entries, blanks = [], []
    for bounds in merges:
        cell = sheet.cell(bounds[1], bounds[0])
        entries.append(Entry(*bounds, _text(cell), _has_border(cell), may_span=True))
    for cell in _cells(sheet):
        x, y = cell.column, cell.row
        if (x, y) not in covered:
            entry = Entry(x, y, x, y, _text(cell), _has_border(cell))
            if entry.text.strip() or entry.is_ruled:
                entries.append(entry)
            elif entry.text:
                blanks.append(entry._replace(text=f"the spaces in {cell.coordinate}"))
    entries = _shown(entries, sheet, notes)
    if len(sheet.tables) > 1:
        raise BadRecord(f"it has several Excel tables ({', '.join(sheet.tables)}); keep one")
    if area := re.fullmatch(r"[^,]*!(\$[A-Z]+\$\d+:\$[A-Z]+\$\d+)", sheet.print_area or ""):
        printed = _within(entries, _bounds(area[1]))
        if unprinted := [entry.text for entry in entries if not _within([entry], _bounds(area[1]))]:
            notes.add(f"cells outside the print area are left out: {quoted(unprinted)}")
        entries = printed
    if not entries:
        raise BadRecord("it has no cells")
    ranges = [Entry(*_bounds(table.ref), "") for table in sheet.tables.values()]
    if ranges and (not area or _within(ranges, _bounds(area[1])) == ranges):
        bounds = with_touching_rows(ranges[0][:4], entries)
        blanks += entries
    else:
        bounds = find_table(entries, notes, ends_at_borders)
    note_left_out({entry for entry in blanks if not _within([entry], bounds)}, notes)
    return bounds


def _hidden(sheet: Any) -> tuple[dict[int, int], dict[int, int]]:
    """The hidden columns and rows, each with the last of those hidden next to it."""
    columns = sheet.column_dimensions.values()
    groups = {(d.min, min(d.max, _LAST_COLUMN)) for d in columns if d.hidden}
    xs = {x for first, last in groups for x in range(first, last + 1)}
    ys = {y for y, dimension in sheet.row_dimensions.items() if dimension.hidden}

    def run_ends(places: set[int]) -> dict[int, int]:
        ends: dict[int, int] = {}
        for place in sorted(places, reverse=True):
            ends[place] = ends.get(place + 1, place)
        return ends

    return run_ends(xs), run_ends(ys)


def _shown(entries: list[Entry], sheet: Any, notes: Notes) -> list[Entry]:
    """Each reaches over what is hidden after it, which would else pass for a gap in the table."""
    xs, ys = _hidden(sheet)
    moved = (
        e._replace(left=xs.get(e.left, e.left - 1) + 1, top=ys.get(e.top, e.top - 1) + 1)
        for e in entries
    )
    shown = [e for e in moved if e.left <= e.right and e.top <= e.bottom]
    if len(shown) < len(entries):
        notes.add(_HIDDEN)
    last_x = max((e.right for e in shown), default=0)
    last_y = max((e.bottom for e in shown), default=0)
    return [
        e._replace(
            right=min(xs.get(e.right + 1, e.right), last_x),
            bottom=min(ys.get(e.bottom + 1, e.bottom), last_y),
        )
        for e in shown
    ]


def _within(entries: list[Entry], bounds: Bounds) -> list[Entry]:
    """Those that reach into these bounds, cut to them."""
    x0, y0, x1, y1 = bounds
    cut = (
        e._replace(
            left=max(e.left, x0),
            top=max(e.top, y0),
            right=min(e.right, x1),
            bottom=min(e.bottom, y1),
        )
        for e in entries
    )
    return [entry for entry in cut if entry.left <= entry.right and entry.top <= entry.bottom]


def _text(cell: Any) -> str:
    return "" if cell.value is None else str(cell.value)


def _require_short(book: Any) -> None:
    """A workbook stores a text once, however many cells show it."""
    total = 0
    for cell in (cell for sheet in _visible(book) for cell in _cells(sheet)):
        total += len(_text(cell))
        if total > MAX_LABEL_BYTES:
            raise BadRecord(f"its text is above the limit of {MAX_LABEL_BYTES:,} characters")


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
        return tag_runs((_unescaped("".join(map(str, run))), styles) for styles, run in runs)
    try:
        value = _unescaped(value) if isinstance(value, str) else value
        return _shown_value(value, _number_format(cell), notes, decimal), ()
    except BadRecord as error:
        raise BadRecord(f"{cell.coordinate}: {error}") from None


def _shown_value(value: Any, code: str, notes: Notes, decimal: str | None) -> str:
    shown = display(value, code, notes, decimal)
    return (
        shown.replace("%", "") if IMPLIED_PERCENT in code and not isinstance(value, str) else shown
    )


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)


def _number_format(cell: Any) -> str:
    number = cell._style.numFmtId if cell.has_style else 0
    if number in _REGIONAL_FORMATS and cell.data_type == "n" and cell.value is not None:
        raise BadRecord(
            f"the built-in number format {number} depends on the computer's region; give the "
            "cell an explicit format, or store it as text"
        )
    return str(_BUILT_IN_FORMATS.get(number, cell.number_format))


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
    return x0 or 1, y0 or 1, x1 or _LAST_COLUMN, y1 or _LAST_ROW


def _visible(book: Any) -> list[Any]:
    return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _cells(sheet: Any) -> list[Any]:
    """Those in the file. `iter_rows` would also make every empty one up to the furthest."""
    return [cell for cell in sheet._cells.values() if not _is_about_the_table(cell)]


def _is_about_the_table(cell: Any) -> bool:
    return isinstance(cell.value, str) and getattr(cell.font.color, "rgb", None) == ABOUT
