"""CSV that a spreadsheet program reads back safely, whichever separator its region uses.

One that expects semicolons does not see the quotes around a field between commas. So it starts a
cell after each semicolon or line break in a field, and runs that cell on over the commas.
"""

from __future__ import annotations

import codecs
import csv
import io
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryFile

_SEPARATOR = re.compile(r"(?<=[;|\t\r\n])")
_STARTS_A_FORMULA = re.compile(r'[\s"]*[=+\-@＝＋－＠]')
_SIGNED_NUMBER = re.compile(
    r"\s*[-+](?:[$€£¥]? ?[.,]?\d[\d.,' \xa0]*(?:[eE][-+]?\d+)?[%$€£¥]?|-*)[\s;]*"
)
_RUNS_ON = re.compile(r"(?:^|[;\t\r\n]) *[-+][^;\t\r\n,]*+,[^;\t\r\n(|!]*+[(|!]")


def defused(text: str) -> str:
    """Text that would run as a formula gets a leading quote, also after a separator in it."""
    text = "'" * _is_formula(text) + text  # as a whole, -1;x is no number
    safe = "".join("'" * _is_formula(piece) + piece for piece in _SEPARATOR.split(text))
    return f"'{safe}" if safe.startswith(("\t", "\r")) else safe


def _is_formula(text: str) -> bool:
    return bool(_STARTS_A_FORMULA.match(text)) and not _SIGNED_NUMBER.fullmatch(text)


def csv_text(rows: Iterable[Sequence[str]]) -> str:
    """Of defused fields. Quotes keep a signed number from making a formula with those after it."""
    file = io.StringIO()
    plain, quoting = csv.writer(file), csv.writer(file, quoting=csv.QUOTE_ALL)
    for row in rows:
        (quoting if _RUNS_ON.search(",".join(row)) else plain).writerow(row)
    return file.getvalue()


def as_csv_file(text: str) -> bytes:
    """Excel reads UTF-8 only after a byte-order mark, which plain ASCII can do without."""
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")


def write_csv_file(file: Path, rows: Iterable[Sequence[str]]) -> None:
    """The same for more rows than memory holds."""
    is_ascii = True
    with TemporaryFile() as body, file.open("wb") as whole:
        for row in rows:
            line = csv_text([row])
            is_ascii &= line.isascii()
            body.write(line.encode(errors="backslashreplace"))
        body.seek(0)
        whole.write(b"" if is_ascii else codecs.BOM_UTF8)
        shutil.copyfileobj(body, whole)
