"""A record's values, which mean the same whether a file holds them as text or as numbers."""

from __future__ import annotations

import math
import numbers
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from typing import Any

from ml.reading.parsing import BadRecord, composed, parse_json

_NO_NUMBER = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "\\n"}
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_PLAIN = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([, '’]\d{3})+(\.\d*)?")
_POINTED = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))")
_SEPARATED = re.compile(r"[-+−]?[\d\s'’]*+[.,][\d\s'’.,]*+(e[-+]?\d+)?", re.IGNORECASE)
_SWAPPED = str.maketrans(",.", ".,")


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or type(value).__name__ in ("NAType", "NaTType") or _is_nan(value)


def as_number(value: Any, column: str, decimal: str | None = None) -> float:
    """NaN if it is missing. Without `decimal`, a comma is read only where it can mean one thing."""
    if is_missing(value):
        return math.nan
    if isinstance(value, numbers.Real | Decimal):
        value = str(int(value) if isinstance(value, bool) else value)
        decimal = None  # Python writes a point, whatever the file's text has
    if not isinstance(value, str):
        raise BadRecord(f"'{column}' should be a number, not {value!r:.40}")
    text = unicodedata.normalize("NFKC", value).strip().lower().replace("−", "-")
    if text in _NO_NUMBER:
        return math.nan
    text = text.translate(_SWAPPED) if decimal == "," else text
    if _PLAIN.fullmatch(text):
        return float(text)
    is_unclear = decimal is None and text.count(",") == 1 and "." not in text
    if _GROUPED.fullmatch(text) and not is_unclear:
        return float(re.sub("[, '’]", "", text))
    hint = '; set `decimal` to "," or "."' if decimal is None and "," in text else ""
    raise BadRecord(f"'{column}' should be a number, not {value!r:.40}{hint}")


def readings(value: Any) -> dict[str, float]:
    """What a text means under each decimal mark that makes it a number."""
    if isinstance(value, str) and _POINTED.fullmatch(value):  # most are, and this is quick
        return {".": float(value)}
    found = {}
    if isinstance(value, str) and _SEPARATED.fullmatch(value.strip()):
        for mark in ".,":
            with suppress(BadRecord):
                found[mark] = as_number(value, "", mark)
    return found


def as_flag(value: Any, column: str) -> bool | None:
    name = as_name(float(value) if isinstance(value, Decimal) else value, column).lower()
    if name in _NO_NUMBER:
        return None
    if name not in _FLAGS:
        raise BadRecord(f"'{column}' should be 0 or 1, true or false, not {value!r:.40}")
    return _FLAGS[name]


def as_name(value: Any, column: str) -> str:
    """A category or a class; empty if it is missing. 7, 7.0 and "7" are one name, "007" another."""
    if isinstance(value, bool):
        return str(value).lower()
    name = unicodedata.normalize("NFC", as_text(value, column)).strip()
    if name.lower() in ("true", "false"):
        return name.lower()
    whole = re.fullmatch(r"(-?\d+)\.0+", name)
    return whole[1] if whole else name


def as_text(value: Any, column: str) -> str:
    if isinstance(value, list | tuple | dict | bytes):
        raise BadRecord(f"'{column}' should be text, not {value!r:.40}")
    text = "" if is_missing(value) else str(value)
    try:
        text.encode()
    except UnicodeError:
        raise BadRecord(f"'{column}' holds half of a Unicode character") from None
    return composed(text)


def as_list(value: Any, column: str) -> list[Any]:
    """In a CSV file it is written as JSON."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = parse_json(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple):
        raise BadRecord(f"'{column}' should be a list such as [1, 2], not {value!r:.40}")
    return list(value)


def _is_nan(value: Any) -> bool:
    return isinstance(value, numbers.Real) and value != value
