"""Finds the rows that are sums of others. On the transposed figures, it finds such columns.

Rows wait on a stack until a total takes them off and stands in their place, so totals nest. A sum
is believed by its evidence: the digits that agree, less those that would agree by chance among all
the sums that were tried. A name such as "Total", or bold type, is evidence too, in the same unit.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from ml.tables.interpret.figures import SLACK, Figures

# Evidence, in digits.
NAMED, BOLD, HINTED = 2.4, 1.0, 0.7
NEVER = -np.inf
_ENOUGH = 2.9
_SIGNED, _SCATTERED = 0.6, 1.6  # what it costs to subtract, and to pass over rows
_UNEXPECTED = 0.4  # for a row that nothing marks, among rows without totals
_AMISS, _AVERAGED = 0.7, 0.15  # for a column that does not add up
_LEEWAY = 1.25  # an average lies outside its parts where some are taken away

_REACH = 60  # rows, for a sum that nothing hints at
_FEW = 5  # rows, among which any signs are tried
_LONG_TRIES = 300  # at sums of more rows, or time would grow with the square of their number
_WEIGHED = 8  # candidates for each row


class Cue(NamedTuple):
    """What a row shows besides its figures."""

    hint: float = 0.0
    """The evidence that it is a total."""
    level: int = 0
    opens: bool = False
    """It is the first row of a section."""
    is_last: bool = False

    @property
    def is_marked(self) -> bool:
        """By more than its place."""
        return self.hint > HINTED * self.is_last


@dataclass(frozen=True)
class Sum:
    total: int
    parts: tuple[int, ...]
    signs: tuple[int, ...]
    is_expected: bool = True
    """More than its figures suggests it."""

    @property
    def turned(self) -> "Sum":
        """A difference, as the sum of the rows below its first."""
        total, *parts = (*self.parts, self.total)
        return Sum(total, tuple(parts), (1,) * len(parts), self.is_expected)


class Trial:
    """How a sum fares. Each array has an entry for each column."""

    def __init__(self, figures: Figures, found: Sum) -> None:
        parts, total = list(found.parts), found.total
        is_alike = figures.is_percent[parts] == figures.is_percent[total]
        values = figures.values[parts] * is_alike * np.array(found.signs)[:, None]
        sizes, own = np.abs(values), figures.values[total]
        is_there = sizes > 0
        self.terms = is_there.sum(axis=0)
        self.sums = values.sum(axis=0)
        self.sizes = sizes.sum(axis=0)
        self.is_tried = (figures.steps[total] > 0) & (self.terms > 0)
        self.is_tried &= ~figures.is_unknown[parts].any(axis=0)
        self.steps = np.maximum((figures.steps[parts] * is_there).max(axis=0), figures.steps[total])
        self.steps[self.steps == 0] = 1
        self.off = np.abs(self.sums - own) / self.steps
        """In steps of the last printed digit."""
        self.agrees = self.is_tried & (self.off <= _rounding(self.terms))
        self.is_amiss = self.is_tried & ~self.agrees
        low = np.where(is_there, values, np.inf).min(axis=0)
        leeway = np.where(own < self.sums / 2, _LEEWAY, 1)
        self.is_average = (low > 0) & (low <= own * leeway) & (own <= values.max(axis=0) * leeway)
        """The total lies among its parts, as a price or a rate does."""
        # By chance, a row is much like one of those above it, and round numbers agree often.
        unlike = np.where(is_there, np.abs(sizes - np.abs(self.sums)), np.inf).min(axis=0)
        grain = np.where(is_there, figures.grains[parts], np.inf).min(axis=0)
        spread = np.minimum(6 * unlike, 2 * self.sizes) / np.maximum(grain, self.steps)
        self.digits = np.log10(np.maximum(spread, 1))
        """The evidence, were it to agree exactly."""
        self._numbers = np.vstack([values, -own]) / self.steps

    @cached_property
    def is_one_digit_off(self) -> np.ndarray:
        """Another digit in one of its numbers would mend it."""
        if not self.is_amiss.any():
            return self.is_amiss
        numbers = np.round(self._numbers)
        wrong = numbers.sum(axis=0)
        place = 10 ** np.floor(np.log10(np.maximum(1.011 * np.abs(wrong), 1)))
        whole = np.round(wrong / place) * place
        is_round = np.abs(wrong - whole) <= (place > 10) * (self.terms > 2)
        mended = numbers - whole
        is_alike = np.abs(mended) // (10 * place) == np.abs(numbers) // (10 * place)
        is_alike &= (mended * numbers > 0) & (np.minimum(abs(numbers), abs(mended)) >= place)
        return self.is_amiss & is_round & is_alike.any(axis=0)

    @property
    def evidence(self) -> float:
        gained = (self.digits - np.log10(1 + 4 * self.off)).clip(0)[self.agrees].sum()
        lost = np.where(self.is_average, _AVERAGED, _AMISS)
        # One wrong digit is an accident, and several are another sum.
        near = lost + self.digits - np.log10(9 * np.maximum(self.digits, 1))
        return float(
            gained - lost[self.is_amiss].sum() + near[self.is_one_digit_off].max(initial=0)
        )


def _rounding(terms: np.ndarray) -> np.ndarray:
    """In steps. Each number may be half a step off, but many are never all off the same way."""
    return np.floor(np.minimum((terms + 1) / 2, 3.3 * np.sqrt((terms + 1) / 12)) + SLACK) + SLACK


def find_sums(figures: Figures, cues: Sequence[Cue], rows: Sequence[int]) -> list[Sum]:
    """Rows of percentages, such as a margin below a profit, are summed apart from the others."""
    is_share = (figures.is_percent | (figures.steps == 0)).all(axis=1)
    groups = [[row for row in rows if is_share[row] == kind] for kind in (False, True)]

    def search(cues: Sequence[Cue]) -> list[Sum]:
        return [found for group in groups for found in _Stack(figures, cues).sums(group)]

    sums = search(cues)
    # A row that is a sum by chance takes its parts from the true total.
    if unmarked := {found.total for found in sums if not found.is_expected}:
        others = search(
            [c._replace(hint=NEVER) if n in unmarked else c for n, c in enumerate(cues)]
        )
        sums = max(sums, others, key=lambda own: sum(Trial(figures, s).evidence for s in own))
    return [*sums, *_of_one_part(figures, cues, rows, sums)]


def _of_one_part(
    figures: Figures, cues: Sequence[Cue], rows: Sequence[int], sums: Sequence[Sum]
) -> Iterator[Sum]:
    """A row that looks like the totals that stand first, and that the next row repeats."""
    looks = {cues[found.total][:2] for found in sums if found.total < found.parts[0]}
    totals = {found.total for found in sums}
    for row, part in pairwise(rows) if looks else ():
        if cues[row][:2] in looks and cues[part][:2] not in looks and row not in totals:
            own = figures.values[row]
            if own.any() and (own == figures.values[part])[own != 0].all():
                yield Sum(row, (part,), (1,))


class _Stack:
    def __init__(self, figures: Figures, cues: Sequence[Cue]) -> None:
        self._figures, self._cues = figures, cues
        self._rows: list[int] = []
        self._long_tries = 0
        self._totals: set[int] = set()
        self._leaders: set[int] = set()
        """The totals that stand above their parts."""
        self._last_part: tuple[int, int] | None = None
        """Of a total that stood first, and the stack's height then. Its own parts may follow."""

    def sums(self, rows: Sequence[int]) -> Iterator[Sum]:
        for row, following in zip(rows, (*rows[1:], None), strict=False):
            found = self._best(row) if self._rows and self._cues[row].hint > NEVER else None
            if found is None or (following and self._is_a_part(found, following)):
                self._rows.append(row)
                continue
            if self._stands_first(found):
                found = found.turned
                self._leaders.add(found.total)
            taken = set(found.parts)
            first = bisect_left(self._rows, min(taken))
            self._rows[first:] = [other for other in self._rows[first:] if other not in taken]
            self._totals.add(found.total)
            if found.total == row:
                self._rows.append(row)
            self._last_part = None if found.total == row else (row, len(self._rows))
            yield found

    def _is_a_part(self, found: Sum, following: int) -> bool:
        """Where two totals are equal, the last part of one is the other less the rest."""
        if min(found.signs) > 0 or self._cues[found.total].hint > self._cues[following].hint:
            return False
        self._rows.append(found.total)
        later = self._best(following)
        self._rows.pop()
        if later is None or min(later.signs) < 0 or found.total not in later.parts:
            return False
        return not set(later.parts).isdisjoint(found.parts)

    def _stands_first(self, found: Sum) -> bool:
        """A difference is also a sum whose total stands above its parts."""
        if len(found.parts) < 2 or found.signs != (1, *[-1] * (len(found.parts) - 1)):
            return False
        first, second, last = (self._cues[row] for row in (*found.parts[:2], found.total))
        closes_a_sum = found.parts[0] in self._totals and found.parts[0] not in self._leaders
        if last.hint >= NAMED or (closes_a_sum and last.is_marked):
            return False
        if first.level < second.level == last.level or found.parts[0] not in self._rows:
            return True
        if second.level != last.level or closes_a_sum:
            return False
        return not last.is_marked and (first.hint >= BOLD or len(found.parts) > 2)

    def _best(self, row: int) -> Sum | None:
        hint = self._cues[row].hint
        best, most = None, _ENOUGH - hint
        for found, cost in self._candidates(row):
            first = found.parts[0]
            is_lead = first not in self._totals and self._stands_first(found)
            cue = self._cues[first if is_lead else row]
            is_expected = cue.is_marked or not self._totals.isdisjoint(found.parts)
            # Two groups of one sample have the same sum, and neither has a total.
            if not is_expected and min(found.signs) < 0 and max(found.signs[1:]) > 0:
                continue
            trial = Trial(self._figures, found.turned if is_lead else found)
            evidence = trial.evidence - cost + cue.hint - hint
            if not is_expected:
                evidence -= _UNEXPECTED * (1 + trial.is_amiss.sum() / max(1, trial.agrees.sum()))
            if evidence > most:
                best, most = replace(found, is_expected=is_expected or cue.is_last), evidence
        return best or (self._section(row) if hint >= NAMED else None)

    def _section(self, row: int) -> Sum | None:
        """What a row that is called a total should be the sum of, though it is not quite."""
        start = len(self._rows)
        while start and self._rows[start - 1] not in self._totals:
            start -= 1
            if self._cues[self._rows[start]].opens:
                break
        parts = [] if self._cues[row].opens else self._rows[start:]
        if not parts or any(self._cues[part].hint >= NAMED for part in parts):
            return None
        found = Sum(row, tuple(parts), (1,) * len(parts))
        trial = Trial(self._figures, found)
        # "Total nitrogen" is neither about the sum of the rows above it, nor their average.
        is_near = trial.is_tried & (trial.off * trial.steps < np.abs(trial.sums) / 2)
        is_average = trial.is_average[trial.is_tried].all()
        is_likely = len(parts) > 1 and (is_near.any() or (is_average and self._cues[row].is_last))
        return found if is_likely or trial.agrees.any() else None

    def _candidates(self, row: int) -> Iterator[tuple[Sum, float]]:
        """Those that agree in some columns, each with what it costs to have tried it."""
        figures, cues = self._figures, self._cues
        is_hinted = cues[row].hint > 0
        rows = self._rows[-_REACH:]
        signs, costs = _patterns(len(rows))
        own = figures.values[row]
        steps = np.maximum(figures.steps[rows].max(axis=0), figures.steps[row])
        off = np.abs(signs @ figures.values[rows] - own)
        agreeing = ((off <= 2.5 * steps) & (own != 0)).sum(axis=1)
        chosen = np.flatnonzero(agreeing >= max(1, np.count_nonzero(own) / 4))
        ranked = chosen[np.argsort(costs[chosen] - agreeing[chosen], kind="stable")][:_WEIGHED]
        if is_hinted and agreeing.max(initial=0) < 2:  # its only sum may have a wrong digit
            ranked = np.union1d(ranked, _nearly(off, steps, own, costs))
        for number in ranked:
            places = np.flatnonzero(signs[number])
            own_signs = tuple(signs[number, places].astype(int).tolist())
            yield Sum(row, tuple(rows[place] for place in places), own_signs), costs[number]
        if self._last_part and (rest := self._rows[self._last_part[1] :][:_REACH]):
            yield Sum(row, (self._last_part[0], *rest), (1, *[-1] * len(rest))), _SIGNED
        if is_hinted:
            yield from (
                (Sum(row, parts, (1,) * len(parts)), 0.0)
                for parts in self._groups(cues[row].is_last)
            )

    def _groups(self, is_last: bool) -> set[tuple[int, ...]]:
        """All rows and the last section, also without the rows that are indented: "of which"."""
        cues = self._cues
        self._long_tries += len(self._rows) > _REACH
        rows = self._rows if self._long_tries < _LONG_TRIES or is_last else self._rows[-_REACH:]
        starts = [n for n, row in enumerate(rows) if cues[row].opens][-1:]
        starts += [n + 1 for n, row in enumerate(rows[:-1]) if row in self._totals][-1:]
        groups = {tuple(rows[start:]) for start in (0, *starts)}
        groups |= {tuple(r for r in own if cues[r].level <= cues[own[0]].level) for own in groups}
        groups.add(tuple(row for row in rows if row in self._totals))
        return {group for group in groups if len(group) > 1}


def _nearly(off: np.ndarray, steps: np.ndarray, own: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The plainest candidates that one digit would mend."""
    units = np.round(off[:, own != 0] / steps[own != 0]).clip(1)
    chosen = np.flatnonzero((units % 10 ** np.floor(np.log10(units)) == 0).any(axis=1))
    return chosen[np.argsort(costs[chosen], kind="stable")][:3]


@cache
def _patterns(height: int) -> tuple[np.ndarray, np.ndarray]:
    """The signs of the stack's rows in each sum that is tried, and each sum's cost."""
    costs: dict[tuple[int, ...], float] = {}

    def add(signs: Sequence[int], cost: float) -> None:
        if len(signs) <= height:
            costs.setdefault((0,) * (height - len(signs)) + tuple(signs), cost)

    for count in range(2, height + 1):
        add([1] * count, 0)
        add([1] + [-1] * (count - 1), _SIGNED)
        add([1] * (count - 1) + [-1], _SIGNED)
    for count in range(2, _FEW + 1):
        for signs in product((1, -1), repeat=count):
            add(signs, _SIGNED + 0.3 * count)
    for count in range(2, min(height, 15)):
        add([1] * count + [0], _SCATTERED)
        add([1] + [0] * (count - 1) + [1], _SCATTERED)
        add([1] + [0] * (count - 1) + [-1], _SCATTERED)
    return np.array(list(costs), float).reshape(-1, height), np.array(list(costs.values()))
