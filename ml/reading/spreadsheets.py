"""CSV that a spreadsheet program reads back safely."""

from __future__ import annotations

import re

_STARTS_A_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_SIGNED_NUMBER = re.compile(
    r"\s*[-+](?:[$€£¥]? ?[.,]?\d[\d.,' \xa0]*(?:[eE][-+]?\d+)?[%$€£¥]?|-*)\s*"
)


def defused(text: str) -> str:
    """Text that would run as a formula gets a leading quote."""
    risky = _STARTS_A_FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text)
    return f"'{text}" if risky else text


def as_csv_file(text: str) -> bytes:
    """Excel reads UTF-8 only after a byte-order mark, which plain ASCII can do without."""
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")
