"""`--schema`: the columns that a user wants, and the rows of those tables that have them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from rapidfuzz import fuzz
from ruamel.yaml import YAML, YAMLError

from ml.errors import InputError
from ml.reading.parsing import BadRecord, decode_text, quoted
from ml.tables.amounts import CURRENCY, YEAR, is_amount, is_nil
from ml.tables.cells import Cell
from ml.tables.interpret.meaning import interpret
from ml.tables.table import Table
from ml.tables.words.fields import read_limited

Value = str | Decimal | date | int | None
ADDED = ("source", "page", "doubt")
"""The columns after the user's own."""

_MOST_BYTES = 100_000
_DEEPEST_HEADER = 4
_ALIKE = 90  # per cent of a header's letters, since a scan's may be misread
_UNIT = re.compile(rf"[(\[][^()\[\]]*[)\]]|\b((in|en) )?({CURRENCY})(?!\w)")


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class Column(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    headers: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    """The first that a table has is taken, and else the column's own name."""
    type: Literal["text", "number", "date"] = "text"
    required: bool = True


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    columns: Annotated[
        dict[str, Annotated[Column, BeforeValidator(lambda own: own or {})]], Field(min_length=1)
    ]

    @property
    def types(self) -> dict[str, str]:
        """Of all the result's columns."""
        own: dict[str, str] = {name: column.type for name, column in self.columns.items()}
        return own | dict(zip(ADDED, ("text", "page", "text"), strict=True))

    def rows_of(self, tables: Sequence[Table]) -> list[list[Value]]:
        """Each ends with its page and its doubt. Raises `BadRecord` if no table matches."""
        headed = [own for table in tables if (own := self._headed(table))]
        if not headed:
            raise BadRecord(self._why_none(tables))
        return [row for table in headed for row in self._rows(table)]

    def _headed(self, table: Table) -> Table | None:
        """If it matches. The headers that it is known by say better where its header ends."""
        for depth in range(1, min(table.rows, max(table.header_rows, _DEEPEST_HEADER)) + 1):
            places = self._places(table, depth)
            if places and not self._missing(places):
                while depth < table.header_rows and not _has_figures(table, depth):
                    if len(self._places(table, depth + 1)) < len(places):
                        break
                    depth += 1
                return table if depth == table.header_rows else replace(table, header_rows=depth)
        return None

    def _missing(self, places: dict[str, int]) -> list[str]:
        return [name for name, own in self.columns.items() if own.required and name not in places]

    def _places(self, table: Table, depth: int) -> dict[str, int]:
        """The closest headers go first, and each column of the table serves once."""
        matches = [
            (distance, rank, place, name)
            for place, texts in enumerate(_headers(table, depth))
            for name, column in self.columns.items()
            for rank, header in enumerate((*column.headers, name))
            if (distance := _distance(header, texts)) is not None
        ]
        places: dict[str, int] = {}
        for *_, place, name in sorted(matches):
            if name not in places and place not in places.values():
                places[name] = place
        return places

    def _rows(self, table: Table) -> Iterator[list[Value]]:
        places = self._places(table, table.header_rows)
        slots = {(c.row + n, c.column): c for c in table.cells if c.text for n in range(c.rowspan)}
        spans = {name: _under_one_header(table, place) for name, place in places.items()}
        for row in _items(table):
            values, doubts, page = [], {}, None
            for name, column in self.columns.items():
                cells = [slots[row, n] for n in spans.get(name, ()) if (row, n) in slots]
                # A name holds for each row that it spans. A number stands once, so sums stay right.
                cells = [cell for cell in cells if cell.row == row or column.type != "number"]
                value, doubts[name] = _joined([_value(table, c, column.type) for c in cells])
                values.append(value)
                page = table.page_of(replace(cells[0], row=row)) if cells else page
            if page:
                said = [f"{name}: {own}" for name, own in doubts.items() if own]
                doubt = " ".join([*said, *(f"The table: {own}." for own in table.warnings)])
                yield [*values, page, doubt or None]

    def _why_none(self, tables: Sequence[Table]) -> str:
        if not tables:
            return "no table was found in it"
        depths = [max(1, table.header_rows) for table in tables]
        lacks = [self._missing(self._places(*own)) for own in zip(tables, depths, strict=True)]
        best = min(range(len(tables)), key=lambda n: (len(lacks[n]), -tables[n].columns))
        headers = [" ".join(texts) for texts in _headers(tables[best], depths[best]) if texts]
        return (
            f"no table matches the schema. The closest, on page {tables[best].parts[0].page}, "
            f"lacks {quoted(lacks[best] or list(self.columns))}; its headers are "
            + ", ".join(f"{header!r:.40}" for header in headers[:12])
        )


def load_schema(file: Path) -> Schema:
    """Raises `InputError`. Every value is text first, so a header may be `No` or `2024`."""
    try:
        with file.open("rb") as opened:
            data = read_limited(opened, _MOST_BYTES)
        text = decode_text(data, set()).replace("\xa0", " ")  # as copied from a web page
        values = YAML(typ="base", pure=True).load(text)
        if not isinstance(values, dict):
            raise BadRecord("it should have `columns`, with an entry for each")
        schema = Schema.model_validate(values)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        problem = "is no key of a schema" if first["type"] == "extra_forbidden" else first["msg"]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"{file}: {place}: {problem.removeprefix('Input ')}") from None
    except (BadRecord, YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f":{mark.line + 1}" if mark else ""
        raise InputError(f"{file}{line}: {getattr(error, 'problem', None) or error}") from None
    if taken := [name for name in schema.columns if name in ADDED]:
        raise InputError(f"{file}: columns.{taken[0]}: that column is added; choose another name")
    return schema


def _headers(table: Table, depth: int) -> list[list[str]]:
    """For each column, from the top."""
    headers: list[list[str]] = [[] for _ in range(table.columns)]
    for cell, bare in interpret(table).bare.items():
        for column in range(cell.column, cell.column + cell.colspan) if cell.row < depth else ():
            headers[column].append(bare.text)
    return headers


def _under_one_header(table: Table, column: int) -> range:
    """The columns that the lowest header over this one spans."""
    headers = (cell for cell in table.cells if cell.row < table.header_rows and cell.text)
    spans = (range(cell.column, cell.column + cell.colspan) for cell in headers)
    return [span for span in spans if column in span][-1]


def _joined(parts: list[tuple[Value, str | None]]) -> tuple[Value, str | None]:
    """Of the cells under one header. Texts are joined, and of other values the first counts."""
    values = [value for value, _ in parts if value is not None]
    doubts = [doubt for _, doubt in parts if doubt][:1]
    if values and isinstance(values[0], str):
        values = [" ".join(map(str, values))]
    doubts += [f"{value} is left out: its header has several values." for value in values[1:]]
    return next(iter(values), None), " ".join(doubts) or None


def _distance(header: str, texts: Sequence[str]) -> int | None:
    """None if they are not that header. "Amount" is "Amount (EUR)", but never "VAT amount"."""
    wanted = _letters(header)
    whole = " ".join(texts)
    for distance, text in enumerate((whole, *texts[::-1])):
        if text and wanted in (_letters(text), _letters(_UNIT.sub("", text))):
            return 2 * min(distance, 2) + (wanted != _letters(text))
    own = _letters(_UNIT.sub("", whole))
    is_misread = len(own) == len(wanted) and re.sub(r"\D", "", own) == re.sub(r"\D", "", wanted)
    return 6 if is_misread and own and fuzz.ratio(own, wanted) >= _ALIKE else None


def _letters(text: str) -> str:
    """Without case, accents, spaces and punctuation. A sign such as # is all of some headers."""
    plain = unicodedata.normalize("NFKD", text.casefold())
    return "".join(c for c in plain if c.isalnum() or c == "%") or plain.strip()


def _has_figures(table: Table, row: int) -> bool:
    return any(
        is_amount(c.text) and not YEAR.fullmatch(c.text) for c in table.cells if c.row == row
    )


def _items(table: Table) -> list[int]:
    """Its data rows, less those between its closing totals that are unlike the others: the tax."""
    roles = interpret(table).roles
    filled: list[set[int]] = [set() for _ in roles]
    for cell in interpret(table).body:
        if any(map(str.isalnum, cell.text)):  # as against a rule that is typed
            filled[cell.row].add(cell.column)
    rows = [row for row, role in enumerate(roles) if role == "data" and filled[row]]
    totals = [row for row, role in enumerate(roles) if role.endswith("total")]
    first = next((row for row in totals if rows and row > rows[0]), None)
    if first is None:
        return rows
    usual = min(len(filled[row]) for row in rows if row < first)
    while first < rows[-1] < totals[-1] and len(filled[rows[-1]]) < usual:
        rows.pop()
    return rows


def _value(table: Table, cell: Cell, kind: str) -> tuple[Value, str | None]:
    """Also any doubt. A text that is not of its column's type is quoted there, and so not lost."""
    meaning = interpret(table)
    value, doubt = meaning.values.get(cell), meaning.doubts.get(cell)
    if kind == "text":
        return meaning.bare[cell].text, None if cell in meaning.flags else doubt
    if isinstance(value, Decimal if kind == "number" else date):
        return value, doubt
    if is_nil(cell.text):
        return None, doubt
    if reason := meaning.flags.get(cell):
        return None, f"{cell.text!r} is left out: {reason}."
    if kind == "number" and (count := meaning.counts.get(cell)):
        is_proven = cell in meaning.proven
        return count.value, None if is_proven else f"{cell.text!r} is taken without its unit."
    return None, f"{cell.text!r} is no {kind}."
