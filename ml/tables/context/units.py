"""The unit that a table's numbers are in, where a text states one."""

import re

from ml.tables.amounts import CURRENCY

_SCALE = (
    r"(?:thousand|million|billion|trillion|lakh|lac|crore|millier|milliard)s?|tausend|millionen"
    r"|milliarden|tsd\.?|mio\.?|mrd\.?|miles(?= de )|millones|milhares|milhões|migliaia|milioni"
    r"|duizenden|miljoen(?:en)?|['’‘]000s?|000['’]?s"
)
_MONEY = (
    rf"(?:[A-Z]{{1,2}} ?)?[$€£¥₹]|(?-i:{CURRENCY})"
    r"|(?:u\.?s\.? )?dollars?|euros?|rupees|pounds sterling|yen"
)
_SHARE = r"per ?cent(?:ages?)?|prozent|pour ?cent(?:age)?|%"
_MEASURE = (
    r"years|months|weeks|days|hours|minutes|(?:metric )?ton(?:ne)?s|barrels|basis points|units"
    r"|square (?:feet|miles|(?:kilo)?met(?:er|re)s)|(?:kilo|centi|milli)?(?:met(?:er|re)|gram)s"
    r"|hectares|acres|lit(?:er|re)s|gallons|bushels|quintals|feet|inches|seconds"
    r"|(?-i:[pnµμmk]g|[nµμmck]m[²³23]?|m[²³23]|[µμmd][lL]|[µμm]?mol|[kMGT](?:Wh?|J|Hz|Pa)|kV|kcal"
    r"|°[CF]|ha|pp[mb]|lbs?|ft|mph|dB|psi|[kM]t|MT)"
)
_RATE = (
    rf"(?:{_MEASURE}|{_MONEY}|(?-i:[gtmlL]))(?: ?/ ?(?:{_MEASURE}|(?-i:[gtmlLhsda])|yr|min|year"
    r"|month|week|day|hour|ton(?:ne)?|unit|capita|share))+"
)
"""Such as kg/year, which is a unit wherever it stands."""
_SHORT = rf"(?:{_MONEY}) ?(?:m|mn|mm|bn|b|k|000)|(?-i:[TMk](?:EUR|€|CHF|USD|SEK))"
_IN = r"(?:in|en|em|i)"
_LEAD = r"(?:(?:all )?(?:amounts|figures|values|numbers|data|shares|angaben|beträge) (?:are )?)?"
_UNIT = re.compile(
    rf"(?<![\w$]){_LEAD}(?:(?:{_MONEY})(?: amounts| and shares)? ?)?(?:{_IN} )?(?:(?:{_MONEY}) ?)?"
    rf"(?:{_SCALE}|{_SHORT})(?!\w)|(?<![\w/])(?:{_IN} )?{_RATE}(?!\w)"
    rf"|(?<!\w){_LEAD}{_IN} (?:{_MONEY}|{_SHARE}|{_MEASURE})(?!\w)",
    re.IGNORECASE,
)
_BARE = re.compile(
    rf"{_MONEY}|{_MEASURE}|(?:as (?:a )?)?(?:{_SHARE})(?: (?:of|change).*)?", re.IGNORECASE
)
_NAMED = re.compile(r"(?:units?|einheit|unité|unidad|单位|單位|単位|단위) ?[:：] ?(.{1,40})", re.I)
_IN_BRACKETS = re.compile(r"[(\[（]([^()\[\]（）]{1,160})[)\]）]")
_TAIL = re.compile(rf"(?: (?:of|de|d['’]|di))? ?(?:{_MONEY})(?!\w)", re.IGNORECASE)
_AMOUNT = re.compile(r"\d[\d.,]* ?$|\bper $|\bone $")
_SAYS_IN = re.compile(rf"(?<!\w){_IN} ", re.IGNORECASE)


def as_unit(text: str) -> str | None:
    """If the whole text states one, as "(In millions, except per share amounts)" does."""
    rest = _IN_BRACKETS.sub("", text).strip(" ,.:")
    if not rest:
        return unit_in(text)
    if named := _NAMED.fullmatch(text):
        return named[1]
    found = _UNIT.match(text)
    after = text[found.end() :] if found else ""
    is_whole = found and (len(after) < 25 or re.search(r"\b(except|unless|sauf)\b", after, re.I))
    return text.rstrip(":") if is_whole and len(text) < 160 else None


def unit_in(text: str, is_prose: bool = False) -> str | None:
    """The last that it states. "$5 million" is an amount, and states none."""
    for inner in reversed(_IN_BRACKETS.findall(text)):
        if named := _NAMED.fullmatch(inner):
            return str(named[1])
        if _stated(inner) or (_BARE.fullmatch(inner) and not is_prose):
            return str(inner).strip()
    found = _stated(text)
    if not found or (is_prose and not _SAYS_IN.search(found[0])):
        return None
    if re.search(rf" ({_MEASURE})$", found[0]):  # outside brackets: "births in years of war"
        return None
    tail = _TAIL.match(text, found.end())
    return text[found.start() : (tail or found).end()].strip()


def _stated(text: str) -> re.Match[str] | None:
    matches = [
        found
        for found in _UNIT.finditer(text)
        if _SAYS_IN.search(found[0]) or not _AMOUNT.search(text[: found.start()][-20:])
    ]
    return matches[-1] if matches else None
