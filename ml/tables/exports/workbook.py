"""XLSX. Text is stored as text, so nothing turns into a formula, a date or another number."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping
from typing import Any

from openpyxl import Workbook
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.comments import Comment
from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
from openpyxl.utils import get_column_letter

from ml.tables.amounts import MINUS, Amount, is_nil
from ml.tables.cells import Cell, CellGrid
from ml.tables.exports.typed import doubts_of, numbers_of, plain
from ml.tables.tokens import style_runs

_LONGEST = 32_767
_WIDEST_COLUMN = 60
IMPLIED_PERCENT = '%""'
"""In a number format: a percentage whose page prints no sign. A label leaves it out again."""
_DOUBT = "FFF2B3"
_SIGN = re.compile(f"[{MINUS}+()]")
# What XML cannot hold, and the start of text that only looks like the escape for that.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
OF_A_DOCUMENT = "Tables that Trainwright found in a document"
"""A workbook's subject, by which it is known as a label whatever its sheets are renamed to."""


def to_xlsx(tables: Mapping[str, CellGrid], typed: bool) -> bytes:
    """A sheet for each, by its title."""
    book = Workbook()
    book.remove(book.worksheets[0])
    if any(table.parts for table in tables.values()):
        book.properties.subject = OF_A_DOCUMENT
    for title, table in tables.items():
        sheet = book.create_sheet(title)
        _write_text(sheet, table)
        if typed:
            _write_numbers(sheet, table)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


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
            target.font = Font(name="Calibri", size=11, bold=True)
        if cell.colspan == 1:
            widths[cell.column] = min(_WIDEST_COLUMN, max(widths[cell.column], len(cell.text) + 2))
        if cell.rowspan * cell.colspan > 1:
            sheet.merge_cells(None, top, left, top + cell.rowspan - 1, left + cell.colspan - 1)
    for number, width in enumerate(widths, 1):
        sheet.column_dimensions[get_column_letter(number)].width = width
    if table.header_rows:
        sheet.print_title_rows = f"1:{table.header_rows}"


def _write_numbers(sheet: Any, table: CellGrid) -> None:
    numbers = numbers_of(table)
    numeric = {cell.column for cell in numbers.amounts}
    right = Alignment(horizontal="right", vertical="top")
    for cell in table.cells:
        target = sheet.cell(cell.row + 1, cell.column + 1)
        if amount := numbers.amounts.get(cell):
            target.value = plain(amount.value)
            target.number_format = _as_printed(amount)
        elif not cell.text:  # or a number that is typed in later would be text
            target.number_format = "General"
        if amount or cell in numbers.flags or (cell.column in numeric and is_nil(cell.text)):
            target.alignment = right
    for cell, doubt in doubts_of(table, numbers).items():
        target = sheet.cell(cell.row + 1, cell.column + 1)
        target.fill = PatternFill("solid", fgColor=_DOUBT)
        target.comment = Comment(doubt, "Trainwright", width=260)
    if table.warnings and table.cells:
        corner = sheet.cell(1, 1)
        notes = [*table.warnings, *([corner.comment.text] if corner.comment else [])]
        corner.comment = Comment(_escaped("\n".join(notes)), "Trainwright", 160, 320)


def _as_printed(amount: Amount) -> str:
    """The number format that shows it as printed. If a person changes its sign, that shows too."""
    if amount.is_grouped:
        digits = "#,##0"
    elif amount.whole:
        digits = "0"
    else:
        digits = "#"
    if amount.decimals:
        digits += "." + "0" * len(amount.decimals)

    if amount.implied:
        digits += IMPLIED_PERCENT

    def section(before: str, after: str) -> str:
        quoted = (re.sub(r"[^%]+", r'"\g<0>"', text) for text in (before, after))
        return digits.join(quoted)

    printed = section(amount.before, amount.after)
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
