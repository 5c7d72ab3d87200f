"""Whether a label says what the reader sees in its cells."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from ml.recipes.table.synthetic.line_text import CHARACTERS
from ml.tables.cells import Cell
from ml.tables.grid.reader import Reading
from ml.tables.table import Table
from ml.tables.tokens import UNREADABLE

_SLIPS = 0.3  # the share of a cell's letters that may be misread
_FEW = 3  # letters, such as a footnote's mark, that one side may have and the other lack
_CONFIRMED = 0.8  # the share of the cells that must read as their labels say
_CONTRADICTED = 0.05  # the share of the cells that may clearly read otherwise, short of that

_Misfit = tuple[int, Cell, str]  # the letters that differ, the cell, and what is read in it


@dataclass(frozen=True)
class ReadBack:
    agreement: float
    """The share of the filled cells that read as the label says."""
    slips: int
    """The letters that differ, in all the cells."""
    crowded: int
    """The cells of the first and the last row that hold more than their labels, as of a caption."""
    problem: str | None
    wrong: list[Cell]

    @property
    def confirms(self) -> bool:
        """If this is false and there is no `problem`, the reader cannot judge the image."""
        return self.problem is None and self.agreement >= _CONFIRMED


def letters_of(text: str) -> str:
    """Without what dot leaders, spaces, accents or a sign set apart would change."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text))).casefold()


def read_back(label: Table, readings: Sequence[Reading | None]) -> ReadBack:
    """`readings` has an entry for each of the label's cells, which is None if it has no ink."""
    filled = agreeing = slips = crowded = 0
    misplaced: list[_Misfit] = []
    contradicted: list[_Misfit] = []
    with_more_digits: list[_Misfit] = []
    for cell, reading in zip(label.cells, readings, strict=True):
        seen = reading.text if reading else ""
        due, found = letters_of(cell.text), letters_of(seen)
        is_outer = cell.row == 0 or cell.row + cell.rowspan == label.rows
        if is_outer and (UNREADABLE in seen or len(found) > len(due) + _FEW):
            crowded += 1
        if not due and not found:
            continue
        distance = Levenshtein.distance(due, found)
        filled += 1
        slips += distance
        is_familiar = all(c in CHARACTERS for c in cell.text if c.isalpha())
        spare_digits = sum(map(str.isdigit, found)) - sum(map(str.isdigit, due))
        if is_familiar and spare_digits > 1:  # letters of another script may read as digits
            with_more_digits.append((distance, cell, seen))
        is_judged = UNREADABLE not in seen and (is_familiar or not reading)
        if is_judged and abs(len(found) - len(due)) > max(_FEW, _SLIPS * len(due)):
            misplaced.append((distance, cell, seen))
        elif distance <= _SLIPS * len(due):
            agreeing += 1
        elif is_judged and (not reading or reading.is_legible):
            contradicted.append((distance, cell, seen))
    agreement = agreeing / max(filled, 1)
    is_another = agreement < _CONFIRMED and len(contradicted) > _CONTRADICTED * filled
    problem = None
    misplaced += _in_doubled_rows(label, with_more_digits)
    if misplaced or is_another:
        _, cell, seen = max(misplaced or contradicted, key=lambda item: item[0])
        problem = (
            f"its text does not fit the image: row {cell.row + 1}, column {cell.column + 1} "
            f"says '{cell.text:.40}' where the image reads '{seen:.40}'"
        )
    wrong = list(dict.fromkeys(cell for _, cell, _ in misplaced + contradicted))
    return ReadBack(agreement, slips, crowded, problem, wrong)


def _in_doubled_rows(label: Table, with_more_digits: Sequence[_Misfit]) -> list[_Misfit]:
    """A row of short numbers that the label lacks adds a little to most cells of its neighbour."""
    filled = Counter(cell.row for cell in label.cells if cell.text)
    longer = Counter(cell.row for _, cell, _ in with_more_digits)
    doubled = {row for row, count in longer.items() if count >= max(2, filled[row] / 2)}
    return [
        (distance, cell, seen) for distance, cell, seen in with_more_digits if cell.row in doubled
    ]
