"""XLSX. Every cell is stored as text, so nothing turns into a formula, a date or another number."""

from __future__ import annotations

import io
import re
from typing import TYPE_CHECKING, Any

from openpyxl import Workbook
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Alignment, Border, Font, Side
from openpyxl.utils import get_column_letter

from ml.recipes.table.core.tokens import style_runs

if TYPE_CHECKING:
    from ml.recipes.table.core.table import Cell, Table

_LONGEST = 32_767
_WIDEST_COLUMN = 60
# What XML cannot hold, and the x of text that only looks like the escape for that.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|x(?=005F)|(?<=_)x(?=[0-9A-Fa-f]{4})")


def to_xlsx(table: Table) -> bytes:
    book = Workbook()
    sheet: Any = book.active
    sheet.title = "Table"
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
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def _value(cell: Cell) -> str | CellRichText:
    if len(_escaped(cell.text)) > _LONGEST:  # openpyxl would cut it short
        raise ValueError(f"a cell of an XLSX file holds at most {_LONGEST:,} characters")
    if not cell.marks:
        return _escaped(cell.text)
    blocks = []
    for text, styles in style_runs(cell.text, cell.marks):
        place: Any = "superscript" if "sup" in styles else "subscript" if "sub" in styles else None
        font = InlineFont(b="b" in styles, i="i" in styles, vertAlign=place)
        # openpyxl does not protect a run of white space alone, and Excel then refuses the file.
        safe = _escaped(text) if text.strip() else "".join(f"_x{ord(c):04X}_" for c in text)
        blocks.append(TextBlock(font, safe))
    return CellRichText(blocks)


def _escaped(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
