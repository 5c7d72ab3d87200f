"""What only a whole file says of its numbers: their decimal mark, and which rows are totals."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

from ml.reading.parsing import BadRecord
from ml.reading.values import readings

TOTAL_NAMES = (
    r"(grand |sub-? ?|zwischen|gesamt)?(tota(l|ls|le|al|ux)|sum(me|ma|a)?|somme|gesamt"
    r"|insgesamt|ergebnis|average|razem|celkem|toplam|итого|всего|合計|合计|总计|합계)"
)
TOTAL = re.compile(rf"(?<!\w){TOTAL_NAMES}(?!\w):?", re.IGNORECASE)
_REMARK = re.compile(r"(sources?|notes?|quellen?|fuente) ?:", re.IGNORECASE)
_SIGNS = " $€£¥%"
_Figures = dict[int, tuple[float, float]]


class DecimalMarks:
    """Rewrites a file's numbers with the mark that the recipe expects.

    `1,5` means one thing. `1.200` goes by the other numbers in its column, or else in its file, or
    else by the `decimal` setting. Without any, a point is decimal, except between semicolons.
    """

    def __init__(
        self,
        expected: Mapping[str, str | None],
        records: Callable[[], Iterable[Any]],
        delimiter: str = ",",
    ) -> None:
        self._expected, self._records, self._delimiter = expected, records, delimiter

    def rewritten(self, record: dict[str, Any]) -> dict[str, Any] | BadRecord:
        for column, expected in self._expected.items():
            text = record.get(column, "")
            marks = list(readings(text))
            if marks in ([], [expected or "."]):
                continue
            if len(marks) > 1:
                marks = self._shown.get(column) or self._shown.get(None) or []
            if not (marks or expected or "," in text or self._delimiter == ";"):
                continue
            if len(marks) == 1 and marks != [expected]:
                whole, mark, decimals = text.strip().partition(marks[0])
                record[column] = re.sub("[.,]", "", whole) + (mark and (expected or ".")) + decimals
            elif not expected:
                return BadRecord(
                    f"the mark in {text!r:.40} under '{column}' could be decimal or part "
                    'thousands; set `decimal` to "," or "."'
                )
        return record

    @cached_property
    def _shown(self) -> dict[str | None, list[str]]:
        """The marks of each column, and under None of all. A rare one is a slip of the finger."""
        counts: dict[str | None, Counter[str]] = defaultdict(Counter)
        for record in self._records():
            for column, value in record.items() if isinstance(record, dict) else ():
                # Between commas, an unused "1,2" is more likely a list.
                is_figure = column in self._expected or self._delimiter != ","
                if is_figure and len(marks := list(readings(value))) == 1:
                    counts[column][marks[0]] += 1
                    counts[None][marks[0]] += 1
        return {
            column: [mark for mark, count in own.items() if 10 * count > own.total()]
            for column, own in counts.items()
        }


def find_totals(rows: Iterable[tuple[int, list[str]]]) -> dict[int, list[str]]:
    """The rows that sum up others, by their lines. They hold figures, and at most a name.

    Any row with a total's name counts if it adds up. The last needs only the name or the sums.
    Remarks at the file's end come with them.
    """
    totals: dict[int, list[str]] = {}
    last: dict[int, list[str]] = {}
    part, whole = _Sums(), _Sums()
    names = set()
    for line, row in rows:
        figures = {place: found for place, text in enumerate(row) if (found := _figure(text))}
        words = [text for place, text in enumerate(row) if text and place not in figures]
        name = words[0] if len(words) == 1 and TOTAL.search(words[0]) else ""
        # A name that recurs, such as that of a shop, is a value like any other.
        is_named = bool(TOTAL.fullmatch(name)) and name not in names
        if not (figures or is_named):
            is_below = last or (totals and not part.rows)
            if len(words) == 1 < len(row) and (is_below or _REMARK.match(words[0])):
                last[line] = row
            elif words:
                last = {}
            continue
        fitting = max(part.fitting(figures), whole.fitting(figures)) if len(words) < 2 else 0
        if name and name not in names and fitting:
            totals[line], last, part = row, {}, _Sums()
            continue
        is_odd = "" in row or any(place not in whole.counts for place in figures)
        is_summed = fitting == len(figures) and fitting + is_odd > 1 and whole.rows > 2
        is_total = is_summed or (is_named and whole.rows and (is_odd or len(figures) > 1))
        last = {line: row} if is_total else {}
        names.add(name)
        part.add(figures)
        whole.add(figures)
    return totals | last


class _Sums:
    """Of each column, under both decimal marks."""

    def __init__(self) -> None:
        self.rows = 0
        self.counts: Counter[int] = Counter()
        self._sums: dict[int, list[float]] = defaultdict(lambda: [0.0, 0.0])

    def add(self, figures: _Figures) -> None:
        self.rows += 1
        for place, (by_point, by_comma) in figures.items():
            self.counts[place] += bool(by_point)
            self._sums[place][0] += by_point
            self._sums[place][1] += by_comma

    def fitting(self, figures: _Figures) -> int:
        """How many of these are the sum of their column, but for rounding."""
        return sum(
            self.counts[place] > 1 and any(map(is_close, both, self._sums[place]))
            for place, both in figures.items()
        )


def is_close(figure: float, total: float) -> bool:
    return math.isclose(figure, total, rel_tol=1e-3, abs_tol=0.006)


def _figure(text: str) -> tuple[float, float] | None:
    """Its value if the decimal mark is a point, and if it is a comma."""
    text = text.strip(_SIGNS)
    if text.removeprefix("-").isdecimal():
        return float(text), float(text)
    values = list(readings(text).values())
    return (values[0], values[-1]) if values else None
