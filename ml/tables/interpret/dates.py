"""Which cells are dates. `03/04/2026` could be two, so its column decides, then its document."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from typing import NamedTuple

from ml.tables.cells import Cell, DateOrder

_LANGUAGES = (
    "january february march april may june july august september october november december",
    "januar februar marz april mai juni juli august september oktober november dezember",
    "janvier fevrier mars avril mai juin juillet aout septembre octobre novembre decembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "janeiro fevereiro marco abril maio junho julho agosto setembro outubro novembro dezembro",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "januari februari maart april mei juni juli augustus september oktober november december",
)
_SHORT_FORMS = {"mrz": 3, "mrt": 3}
_DAY, _NAME = r"(?P<d>\d\d?)(?:st|nd|rd|th|er|º)?", r"(?P<m>[^\W\d]{3,10})\.?"
_GAP, _YEAR = r"(?: de |[.,]? ?|[-/])", r"(?P<y>[12]\d{3}|\d\d)"
_UNMISTAKABLE = [
    re.compile(pattern)
    for pattern in (
        r"(?P<y>[12]\d{3})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)",
        r"(?P<y>[12]\d{3}) ?[年년] ?(?P<m>\d\d?) ?[月월] ?(?P<d>\d\d?) ?[日일]",
        rf"{_DAY}{_GAP}{_NAME}{_GAP}{_YEAR}",
        rf"{_NAME}[ -]{_DAY}(?:, ?|[ -])(?P<y>[12]\d{{3}})",
    )
]
# With a short year, only 01.02.26 is a date: 1.2.26 numbers a clause.
_NUMERIC = re.compile(
    rf"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)(?P<a>\d\d?)([-/]|\. ?)(?P<b>\d\d?)\2{_YEAR}"
)
_IN_PROSE = re.compile(r"(?<![\d./-])\d\d?([-/.])\d\d?\1[12]\d{3}(?![\d/-])")
_CENTURY_TURNS = 69  # as in POSIX
_LONGEST = 30


class Day(NamedTuple):
    value: date
    pattern: str
    """As it is printed, in a spreadsheet's codes such as `dd/mm/yyyy`. Empty if they cannot say."""


@dataclass
class Dates:
    days: dict[Cell, Day] = field(default_factory=dict)
    flags: dict[Cell, str] = field(default_factory=dict)
    """Why a cell that looks like a date stays text."""


def find_dates(texts: Mapping[Cell, str], usual: DateOrder | None) -> Dates:
    """`usual` decides where neither a column nor its table shows which comes first."""
    dates = Dates()
    columns = _numeric_columns(texts)
    usual = usual or date_order([texts])
    for cell, text in texts.items():
        if 6 <= len(text) <= _LONGEST and (day := _unmistakable(text)):
            dates.days[cell] = day
    for column in columns:
        shown = _shown_orders(column.values())
        order = next(iter(shown), usual) if len(shown) < 2 else None
        for cell, readings in column.items():
            if order in readings:
                dates.days[cell] = readings[order]
            elif not readings:
                dates.flags[cell] = "there is no such date"
            elif shown:
                dates.flags[cell] = "its column has dates with the day first, and with the month"
            elif all(_is_the_same_day(each) for each in column.values() if each):
                dates.days[cell] = readings["day"]
            else:
                dates.flags[cell] = "nothing shows whether the day or the month comes first"
    return dates


def date_order(tables: Iterable[Mapping[Cell, str]], prose: str = "") -> DateOrder | None:
    """The one that a document's dates show, in its tables and around them, if they agree."""
    readings = [own for texts in tables for c in _numeric_columns(texts) for own in c.values()]
    readings += (_readings(found[0]) or {} for found in _IN_PROSE.finditer(prose))
    shown = _shown_orders(readings)
    return shown.pop() if len(shown) == 1 else None


def _numeric_columns(texts: Mapping[Cell, str]) -> list[dict[Cell, dict[DateOrder, Day]]]:
    """Less those in which many are no dates at all, as among a bank's codes like 20-45-77."""
    columns: dict[int, dict[Cell, dict[DateOrder, Day]]] = defaultdict(dict)
    for cell, text in texts.items():
        if (readings := _readings(text)) is not None:
            columns[cell.column][cell] = readings
    return [own for own in columns.values() if 5 * sum(not r for r in own.values()) <= len(own)]


def _shown_orders(readings: Iterable[Mapping[DateOrder, Day]]) -> set[DateOrder]:
    return {order for own in readings if len(own) == 1 for order in own}


def _is_the_same_day(readings: Mapping[DateOrder, Day]) -> bool:
    return readings["day"].value == readings["month"].value


def _readings(text: str) -> dict[DateOrder, Day] | None:
    """By what comes first. None unless it has the form of a date in figures."""
    if not (found := _NUMERIC.fullmatch(text)):
        return None
    both: dict[DateOrder, Day | None] = {
        "day": _day(found, "a", "b"),
        "month": _day(found, "b", "a"),
    }
    return {order: day for order, day in both.items() if day}


def _unmistakable(text: str) -> Day | None:
    matches = (pattern.fullmatch(" ".join(text.split())) for pattern in _UNMISTAKABLE)
    return next((_day(found, "d", "m") for found in matches if found), None)


def _day(found: re.Match[str], day: str, month: str) -> Day | None:
    """`day` and `month` name its groups."""
    year, name = int(found["y"]), found[month]
    if year < 100:
        year += 2000 if year < _CENTURY_TURNS else 1900
    try:
        value = date(year, int(name) if name.isdecimal() else _month(name), int(found[day]))
    except ValueError:
        return None
    english = _LANGUAGES[0].split()[value.month - 1].title()
    codes = {
        "y": "y" * len(found["y"]),
        day: "d" * len(found[day]),
        month: "m" * len(name)
        if name.isdecimal()
        else {english: "mmmm", english[:3]: "mmm"}.get(name, ""),
    }
    pattern, end = "", 0
    for group in sorted(codes, key=found.start):
        between = found.string[end : found.start(group)]
        pattern += "".join(f"\\{letter}" for letter in between) + codes[group]
        end = found.end(group)
    return Day(value, pattern if codes[month] else "")


@cache
def _months() -> dict[str, int]:
    """By each name and each start of one. `jui` is no month, since it starts two."""
    numbers = defaultdict(set)
    for language in _LANGUAGES:
        for number, name in enumerate(language.split(), 1):
            for length in (3, 4, 5, len(name)):
                numbers[name[:length]].add(number)
    return {name: own.pop() for name, own in numbers.items() if len(own) == 1} | _SHORT_FORMS


def _month(name: str) -> int:
    plain = unicodedata.normalize("NFKD", name.lower()).encode("ascii", "ignore").decode()
    return _months().get(plain, 0)
