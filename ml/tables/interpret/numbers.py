"""Which cells of a table are numbers. `1.234` alone could be two, so its column decides."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from ml.tables.amounts import MINUS, YEAR, Amount, Mark, is_amount, is_nil, read_amount
from ml.tables.cells import Cell, CellGrid, quarters_of

_DIGIT, _FULL_HEIGHT = re.compile(r"\d"), re.compile(r"[\dA-Z]")
_CODE = re.compile(r"0\d[\d. ]*")
_THOUSANDS, _ONE_MORE_DIGIT = (
    re.compile(rf"(?<![\d.,])[1-9]\d{{0,2}},\d{{{n}}}(?![\d.,])") for n in (3, 4)
)
_TWO = "it may be two numbers"
_DASH = f"[{MINUS}—―]"
_SPACED_DASH = re.compile(rf"^{_DASH}\s+[\d.,]|[\d.,]\s+{_DASH}$")
_TWO_LINES = 1.75  # times the height of a digit
_WIDE = 1.25  # times the height of a digit, for each character
_ALIKE = 0.7  # of the bare numbers below a percentage
_PERCENT = re.compile(r"%|per ?cent|prozent|pour ?cent|por ?c(?:i?ento)", re.IGNORECASE)


@dataclass
class Numbers:
    """Each is keyed by its cell."""

    amounts: dict[Cell, Amount] = field(default_factory=dict)
    flags: dict[Cell, str] = field(default_factory=dict)
    """Why a cell that looks like a number stays text."""
    guesses: dict[Cell, str] = field(default_factory=dict)
    """Why a cell's value may be another than the one that it is given."""


def find_numbers(table: CellGrid, body: Mapping[Cell, str]) -> Numbers:
    """Its document decides where neither a column nor the table shows its decimal mark."""
    columns = _columns(body)
    usual = _shown_mark([text for own in columns for text in own.values()]) or table.usual_mark
    numbers = Numbers(flags=dict.fromkeys(_fused(table, body), _TWO))
    for texts in columns:
        texts = {cell: text for cell, text in texts.items() if cell not in numbers.flags}
        mark = _shown_mark(texts.values()) or _commoner_mark(texts.values()) or usual
        _read_column(texts, mark, numbers)
    _carry_percent_signs(table, numbers)
    return numbers


def decimal_mark(bodies: Iterable[Mapping[Cell, str]]) -> Mark | None:
    """The one that most numbers of these tables show beyond doubt."""
    columns = [column for body in bodies for column in _columns(body)]
    return _shown_mark([text for column in columns for text in column.values()])


def _columns(body: Mapping[Cell, str]) -> list[dict[Cell, str]]:
    """The texts that are numbers by either mark, less those that are codes."""
    columns: dict[int, dict[Cell, str]] = defaultdict(dict)
    for cell, text in body.items():
        columns[cell.column][cell] = text
    return [_without_codes(_with_whole_powers(texts)) for texts in columns.values()]


def _with_whole_powers(texts: Mapping[Cell, str]) -> Mapping[Cell, str]:
    """`10³` is a power beside others. Alone it may be 10 with a footnote, but `10⁻³` may not."""
    powers = [text for text in texts.values() if "10^" in text]
    if len(powers) < 2 and not any(re.search(rf"\^[{MINUS}]", text) for text in powers):
        return texts
    return {cell: re.sub(r"^10\^", "1×10^", text) for cell, text in texts.items()}


def _without_codes(texts: Mapping[Cell, str]) -> dict[Cell, str]:
    """Beside `007`, `123` is a code too, and beside `01.02`, `15.03` is a date."""
    shapes = {_shape(text) for text in texts.values() if _CODE.fullmatch(text)}
    amounts = {cell: text for cell, text in texts.items() if is_amount(text)}
    return {c: t for c, t in amounts.items() if _shape(t) not in shapes} if shapes else amounts


def _shape(text: str) -> str:
    return _DIGIT.sub("0", text)


def _shown_mark(texts: Collection[str]) -> Mark | None:
    """Among `8,483`s, `5,6301` is sooner one of them with a footnote's mark than a fraction."""
    longer = [text for text in texts if _ONE_MORE_DIGIT.search(text)]
    if 0 < len(longer) <= sum(_THOUSANDS.search(text) is not None for text in texts):
        texts = [text for text in texts if text not in longer]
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
            numbers.flags[cell] = _TWO
        else:
            numbers.amounts[cell] = amounts[cell]


def _fused(table: CellGrid, body: Mapping[Cell, str]) -> list[Cell]:
    """The cells that hold two numbers, or a number and the dash of an empty row or column."""
    is_sideways = quarters_of(table) % 2
    sizes = {
        cell: (box[2] - box[0], box[3] - box[1])[:: -1 if is_sideways else 1]
        for cell in table.cells
        if (box := cell.text_box) and _FULL_HEIGHT.search(cell.text)
    }
    digit = sorted(height for _, height in sizes.values())[len(sizes) // 4] if sizes else 0
    spaced = sum(_SPACED_DASH.search(cell.text) is not None for cell in body)
    spaces_its_signs = spaced > 1 and not any(re.fullmatch(_DASH, cell.text) for cell in body)

    def is_fused(cell: Cell) -> bool:
        text = " ".join(body[cell].split())
        if not _DIGIT.search(text) or len(text) > 60:
            return False
        width, height = sizes.get(cell, (0, 0))
        each = width / len(text)
        is_stacked = "\n" in cell.text.strip() or height > max(_TWO_LINES * digit, 3 * each)
        if not is_amount(text):
            return _are_several(text, is_stacked)
        if body[cell] != cell.text.strip() or text.lower().rstrip(".)").endswith(("cr", "dr")):
            return False  # a mark, an exponent or a `Cr` makes it taller
        is_wide = each > _WIDE * digit
        if _SPACED_DASH.search(text) and not is_stacked:
            return (is_wide or cell not in sizes) and not spaces_its_signs
        return is_stacked or (is_wide and re.fullmatch(r"[\d.,]+( [\d.,]+)+", text) is not None)

    return list(filter(is_fused, body))


def _are_several(text: str, is_stacked: bool) -> bool:
    """On one line, `10 - 20` is a range, `12 (3.4)` has its share, and `030 1234` is a code."""
    words = text.split(" ")
    for cut in range(1, len(words)):
        first, rest = " ".join(words[:cut]), " ".join(words[cut:])
        if (
            is_amount(first)
            and "(" not in first
            and not is_stacked
            and re.match(rf"\(|{_DASH} ", rest)
        ):
            return False
        is_number = is_amount(first) or is_nil(first)
        if is_number and (is_amount(rest) or is_nil(rest) or _are_several(rest, True)):
            return True
    return False


def _carry_percent_signs(table: CellGrid, numbers: Numbers) -> None:
    """A statement prints `%` at a column's top and at its foot, and means it for all between."""
    columns: dict[int, list[Cell]] = defaultdict(list)
    for cell in table.cells:
        for column in range(cell.column, cell.column + cell.colspan):
            columns[column].append(cell)
    for cells in columns.values():
        is_said = any(
            _PERCENT.search(c.text)
            for c in cells
            if c.row < max(1, table.header_rows) and c not in numbers.amounts
        )
        for signed, bare, is_closed in _below_percentages(cells, numbers.amounts, is_said):
            own = [numbers.amounts[cell] for cell in bare]
            alike = sum(len(a.decimals) == len(signed.decimals) and not a.is_grouped for a in own)
            if alike < _ALIKE * len(own) and not (is_said and not any(a.is_grouped for a in own)):
                continue
            for cell, amount in zip(bare, own, strict=True):
                numbers.amounts[cell] = replace(amount, implied="%")
                if not (is_said or (is_closed and alike == len(own) > 1)):
                    numbers.guesses[cell] = "Taken as a percentage, as the number above it is"


def _below_percentages(
    cells: list[Cell], amounts: Mapping[Cell, Amount], is_said: bool
) -> list[tuple[Amount, list[Cell], bool]]:
    """Each percentage that sets a unit, the bare numbers that have it, and whether one ends them.

    One sets none if it stands among other numbers, as a margin does below a profit.
    """
    found = []
    units = [amounts[cell] for cell in cells if cell in amounts and amounts[cell].unit]
    signed = units[0] if is_said and {amount.unit for amount in units} == {"%"} else None
    bare: list[Cell] = []
    may_set = True
    for cell in cells:
        if (amount := amounts.get(cell)) is None:
            may_set |= not cell.text or cell.colspan > 1  # a section begins
        elif not amount.unit:
            bare += [cell] if signed else []
            may_set = False
        else:
            if signed and bare:
                found.append((signed, bare, amount.unit == "%"))
            signed = amount if amount.unit == "%" and (may_set or signed) else None
            bare, may_set = [], False
    return [*found, (signed, bare, False)] if signed and bare else found
