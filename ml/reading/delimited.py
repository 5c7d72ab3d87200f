"""CSV, for labels and records alike: which delimiter a file has, where its header is, its rows."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from ml.reading.parsing import BadRecord, Notes, quoted

DELIMITERS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
_LINES_ABOVE_HEADER, _LINES_SAMPLED = 20, 1000
_NUMBER_WITH_COMMAS = re.compile(
    r"[^\d,]*+(?<![^\W\d])"  # a sign or a currency, but not the Q of Q1
    r"(\d{1,3}(,\d{2,3})*,\d{3}(\.\d+)?|(\d+|\d{1,3}([.'\s]\d{3})+),\d+)"
    r"([^\d,.][^,]*)?"
)


class Misquoted(BadRecord):
    """One line whose quotes break the rules. Its other fields may still be sound."""

    def __init__(self, reason: str, line: int, text: str, delimiter: str) -> None:
        super().__init__(reason, line)
        self.fields = _fields(text, delimiter)
        self._text = text
        self._edge = re.escape(delimiter)

    def is_sound(self, field: str) -> bool:
        """Whether the line has it as one field, bare or in quotes."""
        bare, escaped = re.escape(field), re.escape(field.replace('"', '""'))
        whole = f'(^|{self._edge}) *+({bare}|" *+{escaped} *+") *+($|{self._edge})'
        return bool(re.search(whole, self._text))


Rows = Iterator[tuple[int, list[str] | Misquoted]]
"""Each row with the number of its first line. Blank lines are skipped."""


def read_rows(text: str, columns: Sequence[str], notes: Notes) -> tuple[Rows, str]:
    """The rows from the header on, and their delimiter. `columns` help to find both."""
    csv.field_size_limit(2**31 - 1)
    lines = text.split("\n")
    candidates = list(DELIMITERS)
    if declared := re.fullmatch(r'"?sep=([^"])"?', lines[0], re.IGNORECASE):  # Excel's convention
        lines[0] = ""
        candidates = [declared[1]]
    if lines[0].startswith("```"):  # as copied from a chat
        notes.add("its code fence (```) is left out")
        lines[0] = ""
        last = max((n for n, line in enumerate(lines) if line.strip()), default=0)
        lines[last] = lines[last].strip().removesuffix("```")
    start, delimiter = _by_columns(lines, candidates, columns)
    delimiter = delimiter or _by_shape(lines[:_LINES_SAMPLED], candidates, notes)
    if above := [text for line in lines[:start] if (text := line.strip(f" {delimiter}"))]:
        notes.add(
            f"its header is on line {start + 1}, and what is above is left out: {quoted(above)}"
        )
    return _rows(lines, delimiter, notes, start), delimiter


def folded(column: str) -> str:
    return unicodedata.normalize("NFKC", column).strip().casefold()


def _by_columns(
    lines: list[str], candidates: list[str], columns: Sequence[str]
) -> tuple[int, str | None]:
    """The first line, and the delimiter, that give most of the wanted columns."""
    wanted = set(map(folded, columns))
    best = (0, 1, 0)  # above the rank of any line that has no wanted column
    choice = (0, None if len(candidates) > 1 else candidates[0])
    for start, line in enumerate(lines[:_LINES_ABOVE_HEADER] if wanted else ()):
        for delimiter in candidates:
            fields = _fields(line, delimiter)
            rank = len(wanted.intersection(map(folded, fields))), -start, len(fields)
            if rank > best:
                best = rank
                choice = (start, delimiter)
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
    is_rare = 2 * sum(best[0] in line for line in filled) < len(filled)
    has_none_on_top = not any(delimiter in filled[0] for delimiter in fits)
    if best == [","] and commas_are_in_numbers and all(map(_is_one_value, filled)):
        is_one_column = has_none_on_top or is_rare
    else:
        is_in_prose = bare.count(best[0]) in (1, bare.count(f"{best[0]} "))
        is_one_column = has_none_on_top and is_rare and is_in_prose
    if is_one_column:
        notes.add(f"it is read as a single column; a first line sep={best[0]} would part it")
        return "\t"
    if len(best) > 1 and "\t" not in best and fits[best[0]]:
        best.reverse()
        raise BadRecord(
            f"its fields could be parted by {' or by '.join(DELIMITERS[d] for d in best)}; say "
            f"which with a first line such as sep={best[0]}"
        )
    return "\t" if "\t" in best else best[0]


def _is_one_value(line: str) -> bool:
    """Whether its commas, if any, could be those of one number. Two years are not one."""
    if re.fullmatch(r"\s*(19|20)\d\d,(19|20)\d\d\s*", line):
        return False
    return "," not in line or bool(_NUMBER_WITH_COMMAS.fullmatch(line))


def _share_of_one_width(lines: list[str], delimiter: str) -> float:
    widths: Counter[int] = Counter()
    try:
        for _, row in _rows(lines, delimiter, set()):
            widths[len(row) if isinstance(row, list) else 0] += 1
    except BadRecord:  # not yet the file's fault: the sample may end inside quotes
        widths[0] += 1
    return max((n / widths.total() for width, n in widths.items() if width > 1), default=0)


def _fields(line: str, delimiter: str) -> list[str]:
    """Of one line, whatever its quotes."""
    reader = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    return [field.strip() for field in next(reader)]


def _rows(lines: list[str], delimiter: str, notes: Notes, start: int = 0) -> Rows:
    """A fault in one line takes its row's place. One in several lines could hide many rows."""
    ended = (f"{line}\n" for line in islice(lines, start, None))
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    width = 0
    is_warned = False
    while (line := start + reader.line_num + 1) <= len(lines):
        try:
            fields = [field.strip() for field in next(reader)]
        except csv.Error as error:
            reason = f"not valid CSV ({error}); look at its quotes"
            if start + reader.line_num > line:
                raise BadRecord(reason, line) from None
            yield line, Misquoted(reason, line, lines[line - 1], delimiter)
            continue
        end = start + reader.line_num
        if end > line and not is_warned:
            widths = {text.count(delimiter) + 1 for text in lines[line - 1 : end] if text.strip()}
            if width > 1 and widths == {width}:
                is_warned = True
                notes.add(
                    "quotes join lines that each look like a row (if a quote is text, write it "
                    f'as "" in a field within quotes): lines {line} to {end}'
                )
        if len(fields) > 1 or lines[line - 1].strip():
            width = len(fields)
            yield line, fields
