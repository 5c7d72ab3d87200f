"""CSV, for labels and records alike: which delimiter a file has, where its header is, its rows."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from ml.reading.parsing import BadRecord, Notes

DELIMITERS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
_LINES_ABOVE_HEADER, _LINES_SAMPLED = 20, 1000

Rows = Iterator[tuple[int, list[str] | BadRecord]]
"""Each row by its first line. Blank lines are none."""


def read_rows(text: str, columns: Sequence[str], notes: Notes) -> tuple[Rows, str]:
    """The rows from the header on, and their delimiter. `columns` help to find both."""
    csv.field_size_limit(2**31 - 1)
    lines, candidates = text.split("\n"), list(DELIMITERS)
    if declared := re.fullmatch(r'"?sep=([^"])"?', lines[0], re.IGNORECASE):  # Excel's convention
        lines[0], candidates = "", [declared[1]]
    start, delimiter = _by_columns(lines, candidates, columns)
    delimiter = delimiter or _by_shape(lines[:_LINES_SAMPLED], candidates, notes)
    if any(line.strip(f" {delimiter}") for line in lines[:start]):
        notes.add(f"its header is on line {start + 1}, and the lines above it are not read")
    return _rows(lines, delimiter, start), delimiter


def folded(column: str) -> str:
    return unicodedata.normalize("NFKC", column).strip().casefold()


def _by_columns(
    lines: list[str], candidates: list[str], columns: Sequence[str]
) -> tuple[int, str | None]:
    """The first line, and the delimiter, that give most of the wanted columns."""
    wanted = set(map(folded, columns))
    best, choice = (0, 1, 0), (0, None if len(candidates) > 1 else candidates[0])
    for start, line in enumerate(lines[:_LINES_ABOVE_HEADER] if wanted else ()):
        for delimiter in candidates:
            fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            rank = len(wanted.intersection(map(folded, fields))), -start, len(fields)
            if rank > best:
                best, choice = rank, (start, delimiter)
    return choice


def _by_shape(lines: list[str], candidates: list[str], notes: Notes) -> str:
    """The delimiter that gives most rows the same number of fields."""
    bare = re.sub(r'"[^"]*"', "q", "\n".join(lines))
    filled = [line for line in bare.split("\n") if line.strip()]
    fits = {d: _share_of_one_width(lines, d) for d in candidates if d in bare}
    if not (fits and filled):
        return ","
    commas_are_in_numbers = not re.search(r"(?<!\d),|,(?!\d)", bare)
    rivals = [d for d in fits if d != "," and 2 * sum(d in line for line in filled) >= len(filled)]
    if commas_are_in_numbers and rivals:
        fits.pop(",", None)  # rows such as 1,5;2,5 fit commas as well
    best = [delimiter for delimiter, fit in fits.items() if fit == max(fits.values())]
    is_doubtful = fits[best[0]] < 0.5 or (best == [","] and commas_are_in_numbers)
    if is_doubtful and not any(delimiter in filled[0] for delimiter in fits):
        notes.add("it has no delimiter in its first line, so it is read as a single column")
        return "\t"
    if len(best) > 1 and "\t" not in best and fits[best[0]]:
        best.reverse()
        raise BadRecord(
            f"its fields could be parted by {' or by '.join(DELIMITERS[d] for d in best)}; say "
            f"which with a first line such as sep={best[0]}"
        )
    return "\t" if "\t" in best else best[0]


def _share_of_one_width(lines: list[str], delimiter: str) -> float:
    widths: Counter[int] = Counter()
    try:
        for _, row in _rows(lines, delimiter):
            widths[len(row) if isinstance(row, list) else 0] += 1
    except BadRecord:  # not yet the file's fault: the sample may end inside quotes
        widths[0] += 1
    return max((n / widths.total() for width, n in widths.items() if width > 1), default=0)


def _rows(lines: list[str], delimiter: str, start: int = 0) -> Rows:
    """A fault in one line takes its row's place. One in several lines could hide many rows."""
    ended = (f"{line}\n" for line in islice(lines, start, None))
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    while (line := start + reader.line_num + 1) <= len(lines):
        try:
            fields = [field.strip() for field in next(reader)]
        except csv.Error as error:
            fault = BadRecord(f"not valid CSV ({error}); look at its quotes", line)
            if start + reader.line_num > line:
                raise fault from None
            yield line, fault
            continue
        if len(fields) > 1 or lines[line - 1].strip():
            yield line, fields
