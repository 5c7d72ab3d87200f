"""One amount as it is printed: its digits, and the signs around them."""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Literal

Mark = Literal[".", ","]
"""What stands before the decimals."""

_CODES = "USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|HKD|SGD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR"
CURRENCY = rf"[A-Z]{{0,2}}\$|[€£¥￥₹₩₽₺₪₫฿₴₦₱¢]|{_CODES}|kr\.?|zł|Kč|Ft|Fr\.|Rs\.?"
MINUS = "-−–‐‑‒－"
_AROUND = rf"(?:{CURRENCY}|[{MINUS}+()% ])*"
_SIDE = r"\(?(?:[CD][Rr]|[cd]r)\.?\)?"
_POWER = rf" ?[×x·⋅∙*] ?10\^[{MINUS}+]? ?[0-9][0-9]?|[eE][{MINUS}+][0-9][0-9]?"
_AMOUNT = re.compile(
    rf"({_AROUND})((?:[0-9][0-9.,'’ ]*|[.,][0-9]*)?[0-9])({_POWER})?({_AROUND}?)({_SIDE})?"
)
_UNIT = re.compile(f"{CURRENCY}|%")
_PLAIN = str.maketrans(MINUS, "-" * len(MINUS), " ")
_SIGNS = {"0": 1, "+0": 1, "-0": -1, "0-": -1, "(0)": -1}
_NIL = re.compile(rf"(?:{CURRENCY})? ?(?:[{MINUS}—―]{{1,3}}|[nN][/.][aA]\.?) ?(?:{CURRENCY}|%)?")
_COUNT = re.compile(r"([\d.,]*\d) ?[^\W\d_]{1,12}[.²³]?(?:\(\w+\))?")
YEAR = re.compile(r"(19|20)\d\d")
_LONGEST = 40
_MOST_DIGITS = 15
"""A spreadsheet would round a longer number, which is most likely a code."""


def _digits_with(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<by>[{other}'’ ])\d{{3}}(?:(?P=by)\d{{3}})*"
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if other == "," else ""
    return re.compile(rf"(?P<whole>0?|[1-9]\d*|{grouped}{indian})(?:[{mark}](?P<decimals>\d+))?")


_DIGITS = {".": _digits_with(".", ","), ",": _digits_with(",", ".")}


@dataclass(frozen=True)
class Amount:
    before: str
    whole: str
    """With the separators of its thousands."""
    decimals: str
    after: str
    is_negative: bool
    power: int | None = None
    """Of ten."""
    implied: str = ""
    """A unit that it has from its column, and that is not printed with it."""

    @cached_property
    def unit(self) -> str:
        return "".join(_UNIT.findall(self.before + self.after))

    @property
    def is_grouped(self) -> bool:
        return bool(self.whole) and not self.whole.isdigit()

    @cached_property
    def value(self) -> Decimal:
        """12% is 0.12, and 5 Dr is -5."""
        whole = "".join(filter(str.isdecimal, self.whole)) or "0"
        sign = "-" if self.is_negative else ""
        shift = len(self.decimals) - (self.power or 0)
        if "%" in self.before + self.after + self.implied:
            shift += 2
        return Decimal(f"{sign}{whole}{self.decimals}").scaleb(-shift)


@lru_cache(4096)
def read_amount(text: str, mark: Mark) -> Amount | None:
    """None unless the whole text is one amount, with that decimal mark."""
    text = " ".join(text.split())
    if len(text) > _LONGEST or not (parts := _AMOUNT.fullmatch(text)):
        return None
    before, digits, power, after, side = parts.groups("")
    signs, units = _UNIT.subn("", f"{before}0{after}")
    sign = _SIGNS.get(signs.translate(_PLAIN))
    number = _DIGITS[mark].fullmatch(digits)
    if not (sign and number) or units > 1 or sum(map(str.isdigit, digits)) > _MOST_DIGITS:
        return None
    exponent = int(re.split(r"[\^eE]", power)[-1].translate(_PLAIN)) if power else None
    is_negative = sign < 0 or "d" in side.lower()
    whole, decimals = number["whole"], number["decimals"] or ""
    return Amount(before, whole, decimals, after + side, is_negative, exponent)


def read_count(text: str, mark: Mark) -> Amount | None:
    """A number before a word, as in "20 pcs"."""
    found = _COUNT.fullmatch(text) if len(text) <= _LONGEST else None
    return read_amount(found[1], mark) if found else None


def is_amount(text: str) -> bool:
    """Whether the whole text is one amount, with either decimal mark."""
    return bool(read_amount(text, ".") or read_amount(text, ","))


def is_nil(text: str) -> bool:
    """A dash or n/a, which stands where there is no value."""
    return _NIL.fullmatch(" ".join(text.split())) is not None
