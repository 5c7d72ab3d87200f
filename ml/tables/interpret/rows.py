"""What each row is: by its name, its type and its indentation, and then by the sums."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import median, pstdev
from typing import Literal

import numpy as np

from ml.reading.figures import TOTAL
from ml.tables.amounts import YEAR
from ml.tables.boxes import Box, turned
from ml.tables.cells import Cell, CellGrid, quarters_of
from ml.tables.interpret.figures import Figures
from ml.tables.interpret.sums import BOLD, HINTED, NAMED, Cue, Sum

Role = Literal["header", "section", "data", "subtotal", "total"]

_ALSO_TOTAL = re.compile(
    r"\b(gesamt|totaal|totale?s|\w+summe\b|[üu]bertrag|carried forward)|[合小总總][計计]$", re.I
)
_SUBTOTAL = re.compile(r"sub-? ?tot|zwischen|sous-total|[üu]bertrag|forward", re.IGNORECASE)
_RESULT = re.compile(
    r"^(=|net|gross|all|overall|netto|brutto)|\b(net$|balance|profit|saldo|solde|ending|end of|due)"
    r"|^(operating|pre-?tax) (income|loss|earnings)|(income|loss|earnings)\)? before|margin\b"
    r"|\((loss|deficit)\)$",
    re.IGNORECASE,
)
_SHARE_OF = re.compile(r"(%|\b(of|to|du|do|del)) (the )?$", re.IGNORECASE)
_DATED = re.compile(r"([^\W\d][\w-]{3,}),? .{0,60}\b((19|20)\d\d|beginning|end)\b")
_INDENT = 0.45  # of the height of a row's name
_DEEPEST = 7


@dataclass(frozen=True)
class Outline:
    """The rows below the header, before any arithmetic."""

    names: list[str]
    cues: list[Cue]
    with_figures: list[int]
    sections: set[int]
    headers: set[int]
    """Besides the table's own header rows."""

    def is_only_named_total(self, row: int) -> bool:
        name = self.names[row].strip(" :.*")
        return bool(TOTAL.fullmatch(name) or _ALSO_TOTAL.fullmatch(name))


def outline_of(table: CellGrid, texts: Mapping[Cell, str], figures: Figures) -> Outline:
    filled: list[list[Cell]] = [[] for _ in range(table.rows)]
    for cell, text in texts.items():
        if text:
            filled[cell.row].append(cell)
    has_figures = figures.steps.sum(axis=1) > 0
    with_figures = [
        row
        for row, cells in enumerate(filled)
        if has_figures[row] and not _are_years([texts[cell] for cell in cells])
    ]
    numeric = set(with_figures)
    words = [[c for c in cells if any(map(str.isalpha, texts[c]))] for cells in filled]
    names = [" ".join(texts[cell] for cell in cells) for cells in words]
    levels = _indents(table, [cells[0] for cells in filled if cells and cells[0].column == 0])
    bold = {row for row, cells in enumerate(filled) if cells and all(map(_is_bold, cells[:2]))}
    if 2 * len(bold & numeric) > len(numeric) + 1:
        bold = set()
    spanned = {c.row + n for c in table.cells if c.text for n in range(1, c.rowspan)}
    sections = {
        row
        for row, cells in enumerate(filled)
        if table.columns > 1 and row not in numeric and row not in spanned and len(cells) == 1
        if cells[0].colspan > 1 or (cells[0].column == 0 and (numeric or row in bold))
    }
    nameless = {row for row in numeric if not names[row] and filled[row][0].column > 0} - spanned
    cues = []
    openings: set[str] = set()
    for row, name in enumerate(names):
        hint = max((hint_of(texts[cell]) for cell in words[row]), default=0.0)
        hint += BOLD * (row in bold) + BOLD * (row in nameless and 2 * len(nameless) < len(numeric))
        hint += HINTED * (with_figures[-1:] == [row])
        # "Outstanding at 1 January" is closed by "Outstanding at 31 December".
        if row in numeric and (dated := _DATED.match(name)):
            hint += HINTED * (dated[1] in openings)
            openings.add(dated[1])
        cues.append(Cue(hint, levels.get(row, 0), row - 1 in sections, with_figures[-1:] == [row]))
    is_numeric = 2 * (figures.steps[with_figures] > 0).sum(axis=0) > len(with_figures)
    years = set(np.flatnonzero(has_figures).tolist()) - numeric
    has_amounts = any(not YEAR.fullmatch(texts[filled[row][-1]]) for row in numeric)
    headers = {row for row in years if has_amounts and YEAR.fullmatch(texts[filled[row][-1]])}
    if (
        numeric
        and not (table.header_rows or 0 in numeric)
        and any(is_numeric[c.column] for c in words[0])
    ):
        headers.add(0)
    return Outline(names, cues, with_figures, sections, headers - sections)


def hint_of(name: str) -> float:
    """The evidence in a row's or a column's name that it is a total."""
    if len(name) > 120:
        return 0.0
    if found := TOTAL.search(name) or _ALSO_TOTAL.search(name):
        is_outer = found.start() == 0 or found.end() >= len(name) - 1
        is_share = _SHARE_OF.search(name[: found.start()])
        if is_share:
            return -NAMED
        if found[0].lower() != "average":
            return NAMED if is_outer else HINTED
    return HINTED if _RESULT.search(name) else 0.0


def roles_of(
    table: CellGrid, outline: Outline, sums: Sequence[Sum], balances: Collection[int]
) -> list[Role]:
    """`balances` are the rows that only state a running balance."""
    parts = {row for found in sums for row in found.parts}
    totals = {found.total for found in sums} | {*balances}
    totals |= {row for row in outline.with_figures if outline.is_only_named_total(row)}
    last = max(outline.with_figures, default=0)
    roles: list[Role] = []
    for row in range(table.rows):
        if row < table.header_rows or row in outline.headers:
            roles.append("header")
        elif row in totals:
            goes_on = _SUBTOTAL.search(outline.names[row]) or (row in balances and row < last)
            roles.append("subtotal" if row in parts or goes_on else "total")
        else:
            roles.append("section" if row in outline.sections else "data")
    return roles


def levels_of(outline: Outline, roles: Sequence[Role], sums: Sequence[Sum]) -> list[int]:
    """As the rows are indented. Where none is, those of a section are one level down."""
    levels = [cue.level for cue in outline.cues]
    if not any(levels):
        depth = 0
        for row, role in enumerate(roles):
            depth = depth if role == "data" else int(role == "section")
            levels[row] = depth if role == "data" else 0
    for found in sums:  # many a statement indents its totals furthest
        above = max(0, min(levels[part] for part in found.parts) - 1)
        levels[found.total] = min(levels[found.total], above)
    return levels


def _are_years(texts: Sequence[str]) -> bool:
    """As in a header that stands among the rows."""
    numbers = [text for text in texts if not any(map(str.isalpha, text))]
    if len(numbers) < 2 or not all(map(YEAR.fullmatch, numbers)):
        return False
    return 0 < max(map(int, numbers)) - min(map(int, numbers)) < len(numbers)


def _is_bold(cell: Cell) -> bool:
    return cell.is_bold or cell.marks[:1] == ((0, "<b>"),)


def _indents(table: CellGrid, names: Sequence[Cell]) -> dict[int, int]:
    """By row. Names that are centred or set to the right have none."""
    quarters = quarters_of(table)
    pages: dict[int, dict[int, Box]] = {}
    for cell in names:
        if cell.text_box and (cell.colspan == 1 or _starts_left(cell, quarters)):
            page = pages.setdefault(table.page_of(cell) if table.parts else 0, {})
            page[cell.row] = turned(cell.text_box, (0, 0), quarters)
    levels = {}
    for boxes in pages.values():
        step = _INDENT * min(box[3] - box[1] for box in boxes.values())
        step = max(step, _INDENT / 2 * median(box[3] - box[1] for box in boxes.values()))
        lefts = [box[0] for box in boxes.values()]
        middles, rights = zip(*(((b[0] + b[2]) / 2, b[2]) for b in boxes.values()), strict=True)
        if min(pstdev(middles), pstdev(rights)) < pstdev(lefts) / 2:
            continue
        level, edge = 0, min(lefts)
        for row in sorted(boxes, key=lambda row: boxes[row][0]):
            if boxes[row][0] > edge + step:
                level, edge = level + 1, boxes[row][0]
            levels[row] = min(level, _DEEPEST)
    return levels


def _starts_left(cell: Cell, quarters: int) -> bool:
    if not (cell.box and cell.text_box):
        return False
    box, text = (turned(own, (0, 0), quarters) for own in (cell.box, cell.text_box))
    return text[0] - box[0] < (box[2] - box[0]) / 8
