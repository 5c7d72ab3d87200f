"""A spreadsheet's value as its number format displays it (ECMA-376, part 1, 18.8.31).

A workbook does not store its author's decimal separator or short date. Where one of them shows, the
American one is used and noted.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction
from typing import Any

from ml.reading.parsing import BadRecord, Notes

_TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|e[+-]|([ymdhs])\1*|.', re.I | re.S
)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?[\d.]+)\]")
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<>": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_LONGEST_CODE = 255  # as in Excel
# Other digits than ours, another calendar, or a year of an era.
_OTHER_SYSTEM = re.compile(
    r"\[(dbnum|natnum|~|\$[^-]*-((?!0*(10[01]|1)?[\da-f]{4}\])[\da-f]{5,}\]|.*,))", re.I
)
_DIGITS = ("0", "#", "?")
_ERA_CODES = set("abegr上")
_SYSTEM_DATES = {"mm-dd-yy": "m/d/yyyy", "m/d/yy h:mm": "m/d/yyyy h:mm"}
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"


def display(value: Any, code: str, notes: Notes, decimal: str | None = None) -> str:
    if value is None or isinstance(value, bool):
        return "" if value is None else str(value).upper()
    if isinstance(value, date | time) and code in _SYSTEM_DATES:
        notes.add("a date has the computer's own short format, and is read as month/day/year")
        code = _SYSTEM_DATES[code]
    if len(code) > _LONGEST_CODE:
        raise BadRecord(f"its number format is above the limit of {_LONGEST_CODE} characters")
    sections: list[list[str]] = [[]]
    for match in _TOKEN.finditer(code):
        if match[0] == ";":
            sections.append([])
        else:
            sections[-1].append(match[0])
    if isinstance(value, str):
        if "@" not in sections[-1]:
            return value
        shown = "".join(value if token == "@" else _literal(token) for token in sections[-1])
        return value if shown.strip() == value.strip() else shown.strip()
    if isinstance(value, date | time | timedelta):
        _require_known(sections[0], code, _ERA_CODES)
        return " ".join(_moment(value, sections[0], code).split())
    tokens, negative = _section(value, sections)
    shows_number = any(token in _DIGITS or token.lower() == "general" for token in tokens)
    _require_known(tokens, code, set() if shows_number else _ERA_CODES)
    # A spreadsheet keeps 15 digits, and rounds halves away from zero.
    text = " ".join(_number(abs(Decimal(f"{value:.15g}")), tokens).split())
    if decimal is None and re.search("[\1\2]", text):
        notes.add("numbers are read as 1,234.5; if the image has 1.234,5, set decimal: ','")
    text = text.translate({1: ",", 2: "."} if decimal == "," else {1: ".", 2: ","})
    return f"-{text}" if negative and re.search("[1-9]", text) else text


def _require_known(tokens: list[str], code: str, unknown: set[str]) -> None:
    if any(token.lower() in unknown or _OTHER_SYSTEM.match(token) for token in tokens):
        raise BadRecord(f"the number format {code} is not supported; store the cell as text")


def _section(value: float, sections: list[list[str]]) -> tuple[list[str], bool]:
    """The section for this value, and whether it still needs a minus sign."""
    sections = [s for s in sections[:3] if "@" not in s] or [["General"]]
    conditions = [next(filter(None, map(_CONDITION.fullmatch, s)), None) for s in sections]
    if any(conditions):
        for tokens, test in zip(sections, conditions, strict=True):
            if not test or _COMPARISONS[test[1]](value, float(test[2])):
                only_negatives = test and test[1] == "<" and float(test[2]) <= 0
                return tokens, value < 0 and not only_negatives
        return ["General"], value < 0
    if value < 0 and len(sections) > 1:
        return sections[1], False
    return sections[2 if value == 0 and len(sections) > 2 else 0], value < 0


def _number(value: Decimal, tokens: list[str]) -> str:
    """With \\1 for the decimal separator and \\2 between thousands, to keep them from literals."""
    lowered = [token.lower() for token in tokens]
    if "general" in lowered:
        return "".join(_general(value) if t.lower() == "general" else _literal(t) for t in tokens)
    if not any(token in _DIGITS for token in tokens):
        return "".join(map(_literal, tokens))
    value *= 100 ** tokens.count("%")
    if tokens.count("/") == 1 and tokens[tokens.index("/") - 1] in _DIGITS and "." not in tokens:
        after = tokens[tokens.index("/") + 1 :][:1]
        if after and after[0] in "#?0123456789":
            return _fraction(value, tokens)
    if mark := next((n for n, token in enumerate(lowered) if token in ("e+", "e-")), 0):
        step = max(1, sum(token in _DIGITS for token in _parts(tokens[:mark])[0]))
        power = value.adjusted() // step * step if value else 0
        places = sum(token in _DIGITS for token in _parts(tokens[:mark])[1])
        if _rounded(value.scaleb(-power), places) >= 10**step:
            power += step
        plus = "+" if lowered[mark] == "e+" else ""
        sign = "-" if power < 0 else plus
        exponent = _number(Decimal(abs(power)), tokens[mark + 1 :])
        return _number(value.scaleb(-power), tokens[:mark]) + tokens[mark][0] + sign + exponent

    shape = "".join("0" if t in _DIGITS else t if t in ",." else "x" for t in tokens)
    value /= 1000 ** sum(map(len, re.findall(r"(?<=0),+(?![0,])", shape)))
    kept = [t for n, t in enumerate(tokens) if t != "," or not re.search("0,*$", shape[:n])]
    whole, fraction = _parts(kept)
    places = sum(token in _DIGITS for token in fraction)
    integer, _, decimals = f"{_rounded(value, places):f}".partition(".")
    text = _fill_whole(integer.lstrip("0"), whole, grouped="0,0" in shape.partition(".")[0])
    digits = list(decimals.rstrip("0"))
    after = [_next_digit(digits, t, 0) if t in _DIGITS else _literal(t) for t in fraction]
    return text + ("\1" if "." in kept else "") + "".join(after)


def _parts(tokens: list[str]) -> tuple[list[str], list[str]]:
    point = tokens.index(".") if "." in tokens else len(tokens)
    return tokens[:point], tokens[point + 1 :]


def _rounded(value: Decimal, places: int) -> Decimal:
    return value.scaleb(places).to_integral_value(ROUND_HALF_UP).scaleb(-places)


def _next_digit(digits: list[str], placeholder: str, end: int) -> str:
    padding = "0" if placeholder == "0" else ""
    return digits.pop(end) if digits else padding


def _fill_whole(integer: str, tokens: list[str], grouped: bool) -> str:
    """From the right. The first placeholder takes all the digits that are left."""
    if not any(token in _DIGITS for token in tokens):
        tokens = [*tokens, "#"]
    first = next(n for n, token in enumerate(tokens) if token in _DIGITS)
    digits = list(integer)
    pieces = []
    written = 0
    for place, token in reversed(list(enumerate(tokens))):
        if token not in _DIGITS:
            pieces.append(_literal(token))
            continue
        for _ in range(max(1, len(digits)) if place == first else 1):
            if digit := _next_digit(digits, token, -1):
                ends_group = grouped and written > 0 and written % 3 == 0
                pieces.append(digit + "\2" if ends_group else digit)
                written += 1
    return "".join(reversed(pieces))


def _general(value: Decimal) -> str:
    """As in a column that is wide enough: at most 11 characters."""
    if value and not -10 < value.adjusted() < 11:
        return _number(value, [*"0.#####", "E+", *"00"]).replace("\1E", "E")
    places = max(0, 9 - max(0, value.adjusted()))
    return f"{_rounded(value, places).normalize():f}".replace(".", "\1")


def _fraction(value: Decimal, tokens: list[str]) -> str:
    places = [n for n, token in enumerate(tokens) if token in _DIGITS or token.isdigit()]
    before, after = tokens[: places[0]], tokens[places[-1] + 1 :]
    code = "".join(map(_literal, tokens[places[0] : places[-1] + 1]))
    parts = re.fullmatch(r"(?:([#0?,]+)([ -]))?([#0?]+)/([#0?]{1,7}|[1-9]\d*)", code)
    if parts is None:
        raise BadRecord(
            f"the number format {''.join(tokens)} is not supported; store the cell as text"
        )
    integer, gap, above, below = parts.groups()
    if below[0] in _DIGITS:
        top, bottom = Fraction(value).limit_denominator(10 ** len(below) - 1).as_integer_ratio()
    else:
        top, bottom = int(_rounded(value * int(below), 0)), int(below)
    whole, top = divmod(top, bottom) if integer else (0, top)
    zeros = below.count("0") if below[0] in _DIGITS else 0
    text = f"{top:0{above.count('0')}}/{bottom:0{zeros}}"
    if integer:
        units = _number(Decimal(whole), list(integer))
        text = f"{units}{gap if units else ''}{text}" if top else units or "0"
    return "".join([*map(_literal, before), text, *map(_literal, after)])


def _moment(value: date | time | timedelta, tokens: list[str], code: str) -> str:
    origin = datetime(1899, 12, 30)
    if isinstance(value, timedelta):
        moment = origin + value
    elif isinstance(value, time):
        moment = datetime.combine(origin, value)
    else:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    lowered = [token.lower() for token in tokens]
    places = lowered.count("0")
    moment += timedelta(seconds=0.5 / 10**places)
    hour = (moment.hour + 11) % 12 + 1 if {"am/pm", "a/p"} & set(lowered) else moment.hour
    fields = [n for n, token in enumerate(lowered) if token.lstrip("[")[:1] in tuple("ymdhs")]
    kinds = "".join(lowered[n].lstrip("[")[0] for n in fields)
    language = re.search(r"\[\$-([\w-]+)\]", code)
    english = not language or re.search(r"^en|[048c]09$|f[48]00$|sys", language[1].lower())
    fractions = iter(f"{moment.microsecond:06}")
    pieces = []
    for place, token in enumerate(lowered):
        kind = token[0]
        at = fields.index(place) if place in fields else 0
        if elapsed := re.fullmatch(r"\[(h+|m+|s+)\]", token):
            unit = timedelta(seconds={"h": 3600, "m": 60, "s": 1}[token[1]])
            piece = f"{(moment - origin) // unit:0{len(elapsed[1])}}"
        elif kind in "md" and len(token) > 2:
            if not english:
                raise BadRecord(
                    f"the format {code} has names in another language; store it as text"
                )
            names, number = (
                (_MONTHS, moment.month - 1) if kind == "m" else (_DAYS, moment.weekday())
            )
            letters = {3: 3, 5: 1}.get(len(token))  # mmm is Jan, mmmm January, and mmmmm J
            piece = names.split()[number][:letters]
        elif kind in "mdhs":
            is_minute = kinds[at - 1 : at] == "h" or kinds[at + 1 : at + 2] == "s"
            month = moment.minute if is_minute else moment.month
            number = {"m": month, "d": moment.day, "h": hour, "s": moment.second}[kind]
            piece = f"{number:0{min(2, len(token))}}"
        elif kind == "y":
            year = f"{moment.year:04}"
            piece = year[-2:] if len(token) < 3 else year
        elif token in ("am/pm", "a/p"):
            morning, afternoon = tokens[place].upper().split("/")
            piece = afternoon if moment.hour >= 12 else morning
        else:
            piece = next(fractions, "0") if token == "0" else _literal(tokens[place])
        pieces.append(piece)
    return "".join(pieces)


def _literal(token: str) -> str:
    if len(token) == 1:
        return token
    if token[0] == "[":  # a colour, a condition, or a currency with its language
        return token[2:-1].partition("-")[0] if token[1] == "$" else ""
    return {'"': token[1:-1], "\\": token[1:], "_": "", "*": " "}.get(token[0], token)
