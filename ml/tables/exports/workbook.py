"""XLSX. Text is stored as text, so nothing turns into a formula, a date or another number."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.comments import Comment
from openpyxl.packaging.custom import StringProperty
from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
from openpyxl.utils import get_column_letter, quote_sheetname
from openpyxl.worksheet.hyperlink import Hyperlink

from ml.tables.amounts import MINUS, Amount
from ml.tables.cells import Cell, CellGrid
from ml.tables.exports.typed import plain
from ml.tables.interpret.footnotes import RAISED
from ml.tables.interpret.meaning import interpret
from ml.tables.tokens import style_runs

_LONGEST = 32_767
_MOST_ROWS = 2**20 - 1  # of a sheet, below its header
_WIDEST_COLUMN, _WIDEST_ENTRY = 60, 40
_LONGEST_NAME, _LONGEST_PROPERTY = 31, 250
IMPLIED_PERCENT = '%""'
"""In a number format: a percentage whose page prints no sign. A label leaves it out again."""
_SHADED = PatternFill("solid", fgColor="FFF2B3")
_SIGN = re.compile(f"[{MINUS}+()]")
# What XML cannot hold, and the start of text that only looks like the escape for that.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
OF_A_DOCUMENT = "Tables that Trainwright found in a document"
"""A workbook's subject, by which it is known as a label whatever its sheets are renamed to."""
ABOUT = "FF3F4041"
"""The colour of the title, unit and notes below a table. Each program keeps it, so it tells them
from a label's cells."""
INDEX = ("Sheet", "Title", "Section", "Unit", "Place", "Rows", "Checks")
AS_PRINTED = "As printed "
"""With a number, the name of the properties that together hold a JSON list. It has the value, the
number format, and the text and tags of each cell that no format can show as it is printed."""
_font = partial(Font, name="Calibri", size=11)
_BOLD = _font(bold=True)


def to_xlsx(tables: Mapping[str, CellGrid], typed: bool) -> bytes:
    """A sheet for each, named after its title. The keys say where they are: "Table 2, page 3"."""
    book: Any = Workbook()
    book.remove(book.worksheets[0])
    if any(table.parts for table in tables.values()):
        book.properties.subject = OF_A_DOCUMENT
    names = _sheet_names(tables)
    if len(tables) > 1:
        _write_index(book.create_sheet("Index"), tables, names)
    printed: list[Any] = []
    for (place, table), name in zip(tables.items(), names, strict=True):
        sheet = book.create_sheet(name)
        _write_text(sheet, table)
        if table.parts:
            sheet.oddFooter.center.text = place
        if typed:
            printed += _write_values(sheet, table)
            _write_rows_and_doubts(sheet, table)
            _write_context(sheet, table)
    listed = json.dumps(list(dict.fromkeys(printed)), separators=(",", ":"), default=str)
    listed = listed.replace(" ", "\\u0020")  # or a space at a property's end would be lost
    for start in range(0, len(listed) if printed else 0, _LONGEST_PROPERTY):
        value = listed[start : start + _LONGEST_PROPERTY]
        book.custom_doc_props.append(StringProperty(f"{AS_PRINTED}{start:08}", value))
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def write_rows(types: dict[str, str], rows: Iterable[list[Any]], file: Path) -> None:
    """Rows whose last field is a doubt. Those past a sheet's end go on in another sheet."""
    book = Workbook(write_only=True)

    def add(sheet: Any, values: Iterable[Any], **style: Any) -> None:
        cells: list[Any] = []
        for value in values:
            is_text = isinstance(value, str)
            cells.append(WriteOnlyCell(sheet, _escaped(value)[:_LONGEST] if is_text else value))
            for name, own in (style | ({"data_type": "s"} if is_text else {})).items():
                setattr(cells[-1], name, own)
        sheet.append(cells)

    def new_sheet() -> Any:
        sheet = book.create_sheet("Rows")
        sheet.freeze_panes = "A2"
        for number, kind in enumerate(types.values(), 1):
            sheet.column_dimensions[get_column_letter(number)].width = 40 if kind == "text" else 14
        add(sheet, types, font=_BOLD)
        return sheet

    sheet = new_sheet()
    for number, row in enumerate(rows):
        if number and number % _MOST_ROWS == 0:
            sheet = new_sheet()
        add(sheet, row, **({"fill": _SHADED} if row[-1] else {}))
    book.save(file)


def _sheet_names(tables: Mapping[str, CellGrid]) -> list[str]:
    """As Excel allows them. "Page 2" in a name would say where a label's table is."""
    names, taken = [], {"index", "history"}
    for place, table in tables.items():
        words = re.sub(r"[][:*?/\\\x00-\x1f\ufffe\uffff]|_(?=x)", " ", table.title or "")
        words = re.sub(r"(?i)\bpages? (?=\d)", "p. ", " ".join(words.split()))
        if len(words) > _LONGEST_NAME:  # such as "(unaudited)"
            words = re.sub(r"( \([^()]*\))+$", "", words)
        base = words.strip("' ") or place
        name, count = _shortened(base, _LONGEST_NAME), 1
        while name.casefold() in taken:
            count += 1
            name = f"{_shortened(base, _LONGEST_NAME - len(f' ({count})'))} ({count})"
        names.append(name)
        taken.add(name.casefold())
    return names


def _shortened(text: str, most: int) -> str:
    """Excel counts in UTF-16. The middle goes, since titles often differ only at their end."""
    if len(text.encode("utf-16-le")) <= 2 * most:
        return text
    text = re.sub("[\U00010000-\U0010ffff]", "", text).strip("' ") or "Table"
    start = (most - 1) // 2
    return text if len(text) <= most else f"{text[:start]}…{text[start + 1 - most :]}"


def _write_index(sheet: Any, tables: Mapping[str, CellGrid], names: Sequence[str]) -> None:
    for cell in _write_row(sheet, 1, INDEX):
        cell.font = _BOLD
    for row, ((place, table), name) in enumerate(zip(tables.items(), names, strict=True), 2):
        holding = [finding.check.holds for finding in interpret(table).findings]
        checks = f"{sum(holding):,} of {len(holding):,} hold" if holding else ""
        texts = name, table.title, table.section, table.unit, place, f"{table.rows:,}", checks
        link, *_, verdict = _write_row(sheet, row, texts)
        link.hyperlink = Hyperlink(link.coordinate, location=f"{quote_sheetname(name)}!A1")
        link.font = _font(color="0563C1", underline="single")
        if not all(holding):
            verdict.fill = _SHADED
    for column in sheet.columns:
        longest = max(len(cell.value or "") for cell in column)
        sheet.column_dimensions[column[0].column_letter].width = min(_WIDEST_ENTRY, longest + 4)
        for cell in column:
            cell.alignment = Alignment(vertical="top", wrap_text=True)
    sheet.freeze_panes = "A2"


def _write_context(sheet: Any, table: CellGrid) -> None:
    """Below the table, which programs expect to start in A1."""
    texts = filter(None, (table.title, table.unit, *table.notes))
    for row, text in enumerate(texts, table.rows + 2):
        _write_row(sheet, row, [text])[0].font = _font(color=ABOUT)


def _write_row(sheet: Any, row: int, texts: Iterable[str | None]) -> list[Any]:
    cells = []
    for column, text in enumerate(texts, 1):
        cell = sheet.cell(row, column)
        if text:
            cell.value = _escaped(text)[:_LONGEST]
            cell.data_type = "s"
        cells.append(cell)
    return cells


def _write_text(sheet: Any, table: CellGrid) -> None:
    rule = Side("thin")
    widths = [8] * table.columns
    for cell in table.cells:
        top, left = cell.row + 1, cell.column + 1
        target = sheet.cell(top, left)
        if cell.text:
            target.value = _value(cell)
            target.data_type = "s"  # after the value, which openpyxl may have taken for a formula
        target.number_format = "@"
        target.border = Border(rule, rule, rule, rule)
        target.alignment = Alignment(vertical="top", wrap_text=True)
        if cell.row < table.header_rows:
            target.font = _BOLD
        if cell.colspan == 1:
            widths[cell.column] = min(_WIDEST_COLUMN, max(widths[cell.column], len(cell.text) + 2))
        if cell.rowspan * cell.colspan > 1:
            sheet.merge_cells(None, top, left, top + cell.rowspan - 1, left + cell.colspan - 1)
    for number, width in enumerate(widths, 1):
        sheet.column_dimensions[get_column_letter(number)].width = width
    if table.header_rows:
        sheet.print_title_rows = f"1:{table.header_rows}"


def _write_values(sheet: Any, table: CellGrid) -> list[Any]:
    """Returns the entries for `AS_PRINTED`."""
    meaning = interpret(table)
    right = Alignment(horizontal="right", vertical="top")
    printed = []
    for cell in table.cells:
        target = sheet.cell(cell.row + 1, cell.column + 1)
        if not cell.text:  # or a number that is typed in later would be text
            target.number_format = "General"
            continue
        marks = _raised(meaning.bare[cell].marks)
        if amount := meaning.numbers.amounts.get(cell):
            target.value = plain(amount.value)
            target.number_format = _as_printed(amount, marks)
            differs = amount.power is not None
        elif day := meaning.dates.days.get(cell):
            target.value = day.value
            english = "[$-409]" if "mmm" in day.pattern else ""
            pattern = english + (day.pattern or r"yyyy\-mm\-dd")
            target.number_format = f'{pattern}"{marks}"' if marks else pattern
            differs = not day.pattern
            column = sheet.column_dimensions[target.column_letter]
            column.width = max(column.width, len("2026-03-31") + 2)
        if cell in meaning.values and (marks or differs):
            printed.append((target.value, target.number_format, cell.text, cell.marks))
        if cell in meaning.values or cell in meaning.flags or cell in meaning.gaps:
            target.alignment = right
    return printed


def _raised(marks: Sequence[str]) -> str:
    """As a number format can show footnote marks."""
    return " ".join("".join(RAISED.get(c, c) for c in mark.lower()) for mark in marks)


def _write_rows_and_doubts(sheet: Any, table: CellGrid) -> None:
    meaning = interpret(table)
    for cell in table.cells:
        target = sheet.cell(cell.row + 1, cell.column + 1)
        if meaning.roles[cell.row] in ("subtotal", "total"):
            target.font = _BOLD
        if cell.column == 0 and (level := meaning.levels[cell.row]):
            target.alignment = Alignment("left", "top", wrap_text=True, indent=level)
    for cell, doubt in meaning.doubts.items():
        target = sheet.cell(cell.row + 1, cell.column + 1)
        target.fill = _SHADED
        target.comment = Comment(_escaped(doubt), "Trainwright", width=260)
    if table.warnings and table.cells:
        corner = sheet.cell(1, 1)
        notes = [*table.warnings, *([corner.comment.text] if corner.comment else [])]
        corner.comment = Comment(_escaped("\n".join(notes)), "Trainwright", 160, 320)


def _as_printed(amount: Amount, marks: str) -> str:
    """The number format that shows it as printed. If a person changes its sign, that shows too."""
    if re.search(r",\d\d,", amount.whole):  # lakhs, which no region but India groups so
        digits = re.sub(r"\d", "#", amount.whole[:-1]).replace(",", r"\,") + "0"
    elif amount.is_grouped:
        digits = "#,##0"
    elif amount.whole:
        digits = "0"
    else:
        digits = "#"
    if amount.decimals:
        digits += "." + "0" * len(amount.decimals)
    if amount.power is not None:
        digits = f"0.{'0' * len((amount.whole + amount.decimals)[1:])}".rstrip(".") + "E+00"
    if amount.implied:
        digits += IMPLIED_PERCENT

    def section(before: str, after: str) -> str:
        quoted = (re.sub(r"[^%]+", r'"\g<0>"', text) for text in (before, after + marks))
        return digits.join(quoted)

    printed = section(amount.before, amount.after)
    if side := re.search("[CcDd](?=[Rr]\\.?\\)?$)", amount.after):
        swapped = side[0].translate(str.maketrans("CcDd", "DdCc"))
        after = amount.after[: side.start()] + swapped + amount.after[side.end() :]
        other = section(amount.before, after)
        if (side[0] in "Dd") == amount.is_negative:
            return f"{other};{printed}" if amount.is_negative else f"{printed};{other}"
    unsigned = section(*(_SIGN.sub("", text) for text in (amount.before, amount.after)))
    if amount.is_negative:
        return f"{unsigned};{printed}"
    return printed if printed == unsigned else f"{printed};-{unsigned}"


def _value(cell: Cell) -> str | CellRichText:
    if len(_escaped(cell.text)) > _LONGEST:  # openpyxl would cut it short
        raise ValueError(f"a cell of an XLSX file holds at most {_LONGEST:,} characters")
    if not cell.marks:
        return _escaped(cell.text)
    blocks = []
    for text, styles in style_runs(cell.text, cell.marks):
        place: Any = None
        if "sup" in styles:
            place = "superscript"
        elif "sub" in styles:
            place = "subscript"
        font = InlineFont(b="b" in styles, i="i" in styles, vertAlign=place)
        # openpyxl does not protect a run of white space alone, and Excel then refuses the file.
        safe = _escaped(text) if text.strip() else "".join(f"_x{ord(c):04X}_" for c in text)
        blocks.append(TextBlock(font, safe))
    return CellRichText(blocks)


def _escaped(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
