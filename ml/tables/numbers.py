"""Which cells of a table are numbers. `1.234` alone could be two, so its column decides."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from ml.tables.amounts import YEAR, Amount, Mark, is_amount, read_amount
from ml.tables.cells import Cell, CellGrid
from ml.tables.tokens import style_runs

_CODE = re.compile(r"0\d[\d. ]*")


@dataclass
class Numbers:
    """Each is keyed by its cell."""

    amounts: dict[Cell, Amount] = field(default_factory=dict)
    flags: dict[Cell, str] = field(default_factory=dict)
    """Why a cell that looks like a number stays text."""


def find_numbers(table: CellGrid, usual: Mark = ".") -> Numbers:
    """`usual` decides where neither a column nor its table shows its decimal mark."""
    columns = _columns(table)
    usual = decimal_mark([table]) or usual
    numbers = Numbers()
    for texts in columns:
        mark = _shown_mark(texts.values()) or _commoner_mark(texts.values()) or usual
        _read_column(texts, mark, numbers)
    return numbers


def decimal_mark(tables: Iterable[CellGrid]) -> Mark | None:
    """The one that most of their numbers show beyond doubt."""
    columns = [column for table in tables for column in _columns(table)]
    return _shown_mark(text for column in columns for text in column.values())


def _columns(table: CellGrid) -> list[dict[Cell, str]]:
    """The texts below the header that are numbers by either mark, less those that are codes."""
    columns: dict[int, dict[Cell, str]] = defaultdict(dict)
    for cell in table.cells:
        runs = style_runs(cell.text, cell.marks)
        is_level = not any({"sup", "sub"} & set(styles) for _, styles in runs)
        if cell.row >= table.header_rows and is_level:
            columns[cell.column][cell] = cell.text.strip()
    return [_without_codes(texts) for texts in columns.values()]


def _without_codes(texts: Mapping[Cell, str]) -> dict[Cell, str]:
    """Beside `007`, `123` is a code too, and beside `01.02`, `15.03` is a date."""
    shapes = {_shape(text) for text in texts.values() if _CODE.fullmatch(text)}
    return {
        cell: text for cell, text in texts.items() if _shape(text) not in shapes and is_amount(text)
    }


def _shape(text: str) -> str:
    return re.sub(r"\d", "0", text)


def _shown_mark(texts: Iterable[str]) -> Mark | None:
    votes = sum(bool(read_amount(text, ".")) - bool(read_amount(text, ",")) for text in texts)
    if votes == 0:
        return None
    return "." if votes > 0 else ","


def _commoner_mark(texts: Collection[str]) -> Mark | None:
    """In a column with both `42,600` and `60.000`, the commoner separator is for thousands."""
    points, commas = (sum(mark in text for text in texts) for mark in ".,")
    if not points or not commas or points == commas:
        return None
    return "." if commas > points else ","


def _read_column(texts: Mapping[Cell, str], mark: Mark, numbers: Numbers) -> None:
    other: Mark = "," if mark == "." else "."
    amounts = {cell: amount for cell, text in texts.items() if (amount := read_amount(text, mark))}
    thousandths = {cell for cell, amount in amounts.items() if len(amount.decimals) == 3}
    is_mixed = any(other in amount.whole for amount in amounts.values()) and all(
        read_amount(texts[cell], other) for cell in thousandths
    )
    wholes = [amount.whole for amount in amounts.values() if not YEAR.fullmatch(amount.whole)]
    is_unspaced = any(len(whole) > 3 and " " not in whole for whole in wholes)
    for cell in texts:
        if cell not in amounts:
            numbers.flags[cell] = f"the rest of its column has {mark!r} before the decimals"
        elif is_mixed and cell in thousandths:
            numbers.flags[cell] = (
                f"its {mark!r} may mark thousands, as {other!r} does in its column"
            )
        elif is_unspaced and " " in amounts[cell].whole:
            numbers.flags[cell] = "it may be two numbers"
        else:
            numbers.amounts[cell] = amounts[cell]
