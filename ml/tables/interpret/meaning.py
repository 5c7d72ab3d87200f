"""The stage "interpret": all that a table's text means, worked out once for each table."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import cached_property

import numpy as np

from ml.tables.amounts import Amount, Mark, is_nil, read_count
from ml.tables.cells import AnyGrid, Cell, CellGrid
from ml.tables.interpret.checks import Finding, check_balances, check_products, check_sums
from ml.tables.interpret.dates import Dates, date_order, find_dates
from ml.tables.interpret.figures import Figures
from ml.tables.interpret.footnotes import Bare, marks_of_notes, without_marks
from ml.tables.interpret.numbers import Numbers, decimal_mark, find_numbers
from ml.tables.interpret.rows import Outline, Role, hint_of, levels_of, outline_of, roles_of
from ml.tables.interpret.sums import NAMED, NEVER, Cue, Sum, find_sums
from ml.tables.tokens import UNREADABLE
from ml.tables.warnings import TableWarning

DOUBTFUL = 0.8
"""The confidence below which a cell with text is marked."""
_POINT_OR_THOUSANDS = re.compile(r"\d\.\d{3}(?!\d)")
_GIVES = {"sum": "its parts add up to", "balance": "the balance before it leads to"}


def interpret(table: CellGrid) -> "Meaning":
    if table._meaning is None:
        object.__setattr__(table, "_meaning", Meaning(replace(table)))
    return table._meaning


def with_conventions(tables: Sequence[AnyGrid], prose: str) -> list[AnyGrid]:
    """Each with the way in which their document writes numbers and dates."""
    texts = [Meaning(table).body for table in tables]
    mark = decimal_mark(texts) or _mark_that_adds_up(tables, texts)
    order = date_order(texts, prose)
    return [replace(table, usual_mark=mark, usual_order=order) for table in tables]


def _mark_that_adds_up(tables: Sequence[CellGrid], texts: Sequence[dict[Cell, str]]) -> Mark:
    """Below 500 and 678, `1.178` is their total. Where arithmetic says nothing, it is a point."""

    def checks_held(mark: Mark) -> int:
        meanings = (Meaning(replace(table, usual_mark=mark)) for table in tables)
        return sum(found.check.holds for own in meanings for found in own.findings)

    matters = any(_POINT_OR_THOUSANDS.search(text) for own in texts for text in own.values())
    return "," if matters and checks_held(",") > checks_held(".") else "."


@dataclass(frozen=True)
class Meaning:
    """Each part is worked out when it is first asked for."""

    table: CellGrid

    @cached_property
    def bare(self) -> dict[Cell, Bare]:
        explained = marks_of_notes(self.table.notes)
        return {cell: without_marks(cell, explained) for cell in self.table.cells if cell.text}

    @cached_property
    def body(self) -> dict[Cell, str]:
        """The texts below the header, without their footnote marks."""
        return {c: bare.text for c, bare in self.bare.items() if c.row >= self.table.header_rows}

    @cached_property
    def dates(self) -> Dates:
        return find_dates(self.body, self.table.usual_order)

    @cached_property
    def numbers(self) -> Numbers:
        return find_numbers(self.table, self.body)

    @cached_property
    def counts(self) -> dict[Cell, Amount]:
        """Such as "20 pcs". They have no value, but may be a quantity."""
        others = (c for c in self.body if c not in self.values and c not in self.flags)
        mark = self.table.usual_mark
        return {cell: own for cell in others if (own := read_count(self.body[cell], mark))}

    @cached_property
    def proven(self) -> set[Cell]:
        """Those in a check that holds."""
        return {cell for f in self.findings if f.check.holds for cell in self._cells_of(f)}

    @cached_property
    def values(self) -> dict[Cell, Decimal | date]:
        days = {cell: day.value for cell, day in self.dates.days.items()}
        return {**days, **{cell: amount.value for cell, amount in self.numbers.amounts.items()}}

    @cached_property
    def gaps(self) -> set[Cell]:
        """The dashes and the like in columns of values."""
        columns = {cell.column for cell in self.values}
        return {cell for cell in self.body if cell.column in columns and is_nil(cell.text)}

    @cached_property
    def flags(self) -> dict[Cell, str]:
        """Why a cell that looks like a value stays text."""
        return self.numbers.flags | self.dates.flags

    @cached_property
    def roles(self) -> list[Role]:
        stated = {r for found in self._balances for r in (found.check.row, found.operands[0][0])}
        counts = (self._figures.steps > 0).sum(axis=1)
        idle = {row for row in stated - self._payments if counts[row] == 1}
        return roles_of(self.table, self._outline, self._sums, idle)

    @cached_property
    def levels(self) -> list[int]:
        return levels_of(self._outline, self.roles, self._sums)

    @cached_property
    def findings(self) -> list[Finding]:
        named = {s.total for s in self._sums if self._outline.is_only_named_total(s.total)}
        findings = [*check_sums(self._figures, self._sums, named), *self._balances]
        items = [row for row in self._outline.with_figures if self.roles[row] == "data"]
        amounts = self.numbers.amounts | self.counts
        figures = Figures.of(self.table, self.body, amounts) if self.counts else self._figures
        findings += check_products(figures, items)
        if not self._balances:
            findings += check_sums(self._figures.transposed, self._sums_across(), across=True)
        return sorted(findings, key=lambda found: found.check[1:3])

    @cached_property
    def doubts(self) -> dict[Cell, str]:
        """The cells that a person should look at, and why."""
        proven = self.proven
        doubts = {}
        for cell in self.bare:
            if cell in self.flags:
                doubts[cell] = f"Kept as text: {self.flags[cell]}."
            elif cell in self.numbers.guesses:
                doubts[cell] = f"{self.numbers.guesses[cell]}."
            elif UNREADABLE in cell.text:
                doubts[cell] = f"{UNREADABLE} stands for what could not be read."
            elif cell.confidence is not None and cell.confidence < DOUBTFUL and cell not in proven:
                doubts[cell] = f"The model is {cell.confidence:.0%} sure of its place and its text."
        for found in self._failures:
            cells = self._cells_of(found)
            said = f"Does not add up: {self._complaint(found)}."
            # Another sum that holds clears a cell, but the result is always marked.
            doubts |= {cell: said for cell in cells if cell not in proven or cell is cells[0]}
        return doubts

    @property
    def warnings(self) -> list[TableWarning]:
        """At most one of each kind, which names the first case."""
        warnings = []
        if self.flags:
            cell = min(self.flags, key=lambda cell: (cell.row, cell.column))
            facts = {"text": cell.text, "row": cell.row + 1, "column": cell.column + 1}
            more = _more(len(self.flags), "as do")
            reason = self.flags[cell]
            warnings.append(
                TableWarning.of("kept_as_text", False, **facts, more=more, reason=reason)
            )
        if failures := self._failures:
            complaint, more = self._complaint(failures[0]), _more(len(failures), "and so for")
            warnings.append(TableWarning.of("does_not_add_up", complaint=complaint, more=more))
        return warnings

    @cached_property
    def _figures(self) -> Figures:
        return Figures.of(self.table, self.body, self.numbers.amounts)

    @cached_property
    def _outline(self) -> Outline:
        return outline_of(self.table, self.body, self._figures)

    @cached_property
    def _sums(self) -> list[Sum]:
        """A payment is no total, though it be to a firm of that name."""
        payments = self._payments
        cues = [Cue(NEVER) if row in payments else c for row, c in enumerate(self._outline.cues)]
        return find_sums(self._figures, cues, self._outline.with_figures)

    @cached_property
    def _balances(self) -> list[Finding]:
        """A row such as "Total for March" is tried as a payment, and as none."""
        outline = self._outline
        rows = [row for row in outline.with_figures if not outline.is_only_named_total(row)]
        unmarked = [row for row in rows if outline.cues[row].hint < NAMED]
        tries = (
            check_balances(self._figures, own)
            for own in dict.fromkeys((tuple(rows), tuple(unmarked)))
        )
        return max(tries, key=lambda own: sum(1 if f.check.holds else -1 for f in own))

    @cached_property
    def _payments(self) -> set[int]:
        return {row for found in self._balances for row, _ in found.operands[1:]}

    def _sums_across(self) -> list[Sum]:
        hints = [0.0] * self.table.columns
        for cell, bare in self.bare.items():
            if cell.row < self.table.header_rows and cell.colspan == 1:
                hints[cell.column] = max(hints[cell.column], hint_of(bare.text))
        columns = np.flatnonzero(self._figures.steps.any(axis=0)).tolist()
        if len(columns) < 3:
            return []
        return find_sums(self._figures.transposed, list(map(Cue, hints)), columns)

    @property
    def _failures(self) -> list[Finding]:
        return [found for found in self.findings if not found.check.holds]

    @cached_property
    def _slots(self) -> dict[tuple[int, int], Cell]:
        cells = (*self.numbers.amounts, *self.counts)
        return {(c.row, c.column + n): c for c in cells for n in range(c.colspan)}

    def _cells_of(self, found: Finding) -> list[Cell]:
        """The result comes first."""
        slots: Iterable[tuple[int, int]] = (found.check[1:3], *found.operands)
        return [self._slots[slot] for slot in slots]

    def _complaint(self, found: Finding) -> str:
        cell = self._slots[found.check[1:3]]
        amount = self.numbers.amounts.get(cell) or self.counts[cell]
        is_percent = self._figures.is_percent[found.check[1:3]]
        expected = f"{found.expected:,.{len(amount.decimals)}{'%' if is_percent else 'f'}}"
        gives = _GIVES.get(found.check.kind, "quantity times price is")
        place = f"row {cell.row + 1}, column {cell.column + 1}"
        return f"{place} has {self.body[cell]}, but {gives} {expected}"


def _more(count: int, joint: str) -> str:
    return f", {joint} {count - 1:,} more" if count > 1 else ""
