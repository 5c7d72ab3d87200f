"""Holds a table to its own arithmetic: sums, running balances, and quantity times price."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, pairwise, permutations
from math import erfc, sqrt
from typing import Literal, NamedTuple

import numpy as np

from ml.tables.interpret.figures import SLACK, Figures
from ml.tables.interpret.sums import Sum, Trial

Slot = tuple[int, int]

_MOST = 0.65  # of the rows, for a rule to be the table's
_ENOUGH = 3.5  # digits that agree
_UNROUNDED = 0.1
"""The chance that rounding explains a small difference, below which a digit is wrong."""
_ROUNDED = 30.0  # times that chance, for each other sum that is a little off
_BEYOND_DOUBT = 3.5  # digits, for a sum that only its figures show to be held to them
_UNMISTAKABLE = 4.5  # digits, for a sum that one digit would mend, whatever the other columns say
_NEAR = 0.5  # of a sum. A total that is further off is of other rows
_WIDEST = 8  # columns of numbers, the last of which are searched for balances and products


class Check(NamedTuple):
    """Of the cell that holds the result. Rows and columns count from 0."""

    kind: Literal["sum", "balance", "product"]
    row: int
    column: int
    holds: bool


class Finding(NamedTuple):
    check: Check
    operands: Sequence[Slot]
    expected: float


def check_sums(
    figures: Figures, sums: Sequence[Sum], named: Collection[int] = (), across: bool = False
) -> Iterator[Finding]:
    """A column of prices or rates is not meant to add up, and has no checks.

    The rows that are `named` say no more than "Total".
    """
    tried = {found: Trial(figures, found) for found in sums}
    # A column is a total in most rows, or in none.
    sums = [
        s for s, own in tried.items() if not across or own.agrees.sum() > own.is_amiss.sum() * 1.5
    ]
    trials = [tried[found] for found in sums]
    if not trials:
        return
    adding = sum(trial.agrees * (trial.digits - 1).clip(0, 1) for trial in trials)
    amiss = np.sum([trial.is_amiss for trial in trials], axis=0)
    is_additive = (adding >= 1) & (amiss <= adding + 1)
    exact = {} if figures.are_rounded else _chances_of_exact(trials)
    for found, trial in zip(sums, trials, strict=True):
        is_share = figures.is_percent[found.total]  # and so worked out, and rounded
        holds = trial.agrees & (is_share | ~_is_no_rounding(trial, exact))
        is_due = _should_hold(trial, is_additive, is_share, found.total in named)
        if not (found.is_expected or trial.evidence > _BEYOND_DOUBT):
            is_due[:], holds = False, trial.agrees
        for column in np.flatnonzero(trial.agrees | is_due).tolist():
            slots = [(row, column) for row in found.parts if figures.steps[row, column]]
            result, *slots = (s[::-1] if across else s for s in ((found.total, column), *slots))
            check = Check("sum", result[0], result[1], bool(holds[column]))
            yield Finding(check, slots, float(trial.sums[column]))


def _should_hold(
    trial: Trial, is_additive: np.ndarray, is_share: np.ndarray, is_named: bool
) -> np.ndarray:
    """Where several columns are amiss, it is sooner the sum that is wrong than their numbers."""
    shown = trial.agrees & (trial.digits > 1)
    is_like = (
        (np.abs(np.log10(trial.sizes[shown][:_WIDEST, None] / trial.sizes.clip(SLACK**4))) < 1)
        & (trial.steps[shown][:_WIDEST, None] == trial.steps)
        & (is_share[shown][:_WIDEST, None] == is_share)
    ).any(axis=0)
    is_rate = trial.is_average | (is_share & ~(is_named & is_share[trial.is_tried].all()))
    is_suspect = trial.is_amiss & (is_additive | is_like | ~is_rate)
    is_sure = (trial.digits[shown] - 1).sum() >= 1
    is_telling = is_additive | is_like | is_named | (trial.digits > 1.8)
    is_a_slip = trial.is_one_digit_off & ((is_suspect & is_telling) | (trial.digits > 3.3))
    is_against = is_suspect if not trial.agrees.any() else is_additive | is_like
    if (trial.is_amiss & is_against).sum() > max(1, trial.agrees.sum() / 3):
        return is_a_slip & (trial.digits > np.where(is_sure & is_additive, 2, _UNMISTAKABLE))
    is_near = trial.off * trial.steps < _NEAR * np.abs(trial.sums)
    return is_a_slip | (is_suspect & ((is_sure & is_additive) | (is_named & is_near & ~is_share)))


def _chances_of_exact(trials: Sequence[Trial]) -> dict[float, float]:
    """By the last digit's worth: that rounded numbers would give as many exact sums as these."""
    terms, off, steps = (
        np.concatenate([getattr(trial, name)[trial.agrees] for trial in trials])
        for name in ("terms", "off", "steps")
    )
    chances = np.where((off < SLACK) & (terms > 1), 1.3 / np.sqrt(terms + 1), 1)
    return {
        step: chances[steps == step].prod()
        * _ROUNDED ** min(50, (off[steps == step] > SLACK).sum() - 1)
        for step in np.unique(steps[off > SLACK]).tolist()
    }


def _is_no_rounding(trial: Trial, exact: dict[float, float]) -> np.ndarray:
    """Where all other sums are exact, one that is off by one has a wrong digit."""
    unlikely = np.zeros(len(trial.off), bool)
    for column in np.flatnonzero(trial.agrees & (trial.off > SLACK)):
        spread = sqrt(trial.terms[column] / 6)
        chance = erfc(max(0, trial.off[column] - 0.5) / spread)
        unlikely[column] = chance * exact.get(trial.steps[column], np.inf) < _UNROUNDED
    return unlikely


def check_balances(figures: Figures, rows: Sequence[int]) -> list[Finding]:
    """A column in which each number is the one before, with its row's credit and debit."""
    best: list[Finding] = []
    columns = _columns_of_amounts(figures, rows)
    for column in columns:
        own = [row for row in rows if figures.steps[row, column]]
        others = [other for other in columns if other != column and abs(other - column) <= 3]
        for order in (own, own[::-1]) if len(own) > 2 else ():
            found = _running(figures, rows if order is own else rows[::-1], order, column, others)
            best = max(best, found, key=lambda each: sum(one.check.holds for one in each))
    return best


def _running(
    figures: Figures, rows: Sequence[int], own: list[int], column: int, others: list[int]
) -> list[Finding]:
    """Only the last of a day's rows may have a balance."""
    place = {row: number for number, row in enumerate(rows)}
    ends = [place[row] for row in own]
    moves = np.diff(figures.values[list(rows)].cumsum(axis=0)[ends], axis=0)
    balances, steps = figures.values[own, column], figures.steps[own[1:], column]
    change = np.diff(balances)
    ways: list[tuple[tuple[int, ...], np.ndarray]]
    ways = [((a,), sign * moves[:, a]) for a in others for sign in (1, -1)]
    ways += [((a, b), moves[:, a] - moves[:, b]) for a, b in permutations(others, 2)]
    ways += [((a, b), moves[:, a] + moves[:, b]) for a, b in combinations(others, 2)]
    # One column without signs may hold both credits and debits.
    ways += [((a,), np.copysign(moves[:, a], change)) for a in others]
    if not ways:
        return []
    # Cents are counted, and only whole numbers may be rounded.
    fits = np.abs([moved for _, moved in ways] - change) <= steps * ((steps >= 1) + SLACK)
    number = int((fits & (change != 0)).sum(axis=1).argmax())
    (used, moved), holds = ways[number], fits[number]
    is_moved = change != 0
    digits = np.log10(np.maximum(np.abs(change) / steps / 3, 1))[holds].sum()
    shown = (holds & is_moved).sum()
    # A wrong balance spoils two steps.
    least = max(2, is_moved.sum() / 2, min(_MOST * is_moved.sum(), is_moved.sum() - 2))
    if shown < least or digits < _ENOUGH + 1 + 3 * (~holds).sum() ** 0.5:
        return []
    findings = []
    for step, (before, row) in enumerate(pairwise(own)):
        between = rows[place[before] + 1 : place[row] + 1]
        if not any(figures.is_unknown[each, a] for each in between for a in used):
            slots = [(each, a) for each in between for a in used if figures.steps[each, a]]
            if slots or holds[step]:  # else another account begins
                check = Check("balance", row, column, bool(holds[step]))
                findings.append(
                    Finding(check, [(before, column), *slots], float(balances[step] + moved[step]))
                )
    return findings


def check_products(figures: Figures, rows: Sequence[int]) -> list[Finding]:
    """Two columns whose product is a later one, less any discount in per cent."""
    chosen = list(rows)
    values, steps = np.abs(figures.values[chosen]), figures.steps[chosen]
    is_there = steps > 0
    best: list[Finding] = []
    most = _ENOUGH
    columns = _columns_of_amounts(figures, rows)
    # The items' running number is no quantity.
    if len(columns) > 3 and (np.diff(values[is_there[:, columns[0]], columns[0]]) == 1).all():
        del columns[0]
    for a, b, result in combinations(columns, 3):
        is_tried = is_there[:, a] & is_there[:, b] & is_there[:, result]
        plain = values[:, a] * values[:, b]
        # A whole number is a count, and has no rounding.
        slack = sum(values[:, x] * steps[:, y] * (steps[:, y] < 1) for x, y in ((a, b), (b, a)))
        slack = (slack + steps[:, result]) * (0.5 + SLACK)
        holds = is_tried & (np.abs(plain - values[:, result]) <= slack)
        if not (holds & (plain > 0)).any():
            continue
        expected, is_excused = plain, np.zeros(len(chosen), bool)
        for other in sorted(set(range(a + 1, result)) - {b}):
            share = np.where(figures.is_percent[chosen, other], 1, 0.01) * values[:, other]
            for reduced in (plain * (1 - share), plain - values[:, other], plain * (1 + share)):
                fits = is_tried & ~holds & (np.abs(reduced - values[:, result]) <= slack)
                expected, holds = np.where(fits, reduced, expected), holds | fits
            is_excused |= figures.is_unknown[chosen, other] & ~holds
        is_tried &= ~is_excused
        digits = np.log10(np.maximum(values[holds, result] / slack[holds], 1)).sum()
        if digits > max(most, 2 * holds.sum()) and holds.sum() >= min(
            _MOST * is_tried.sum(), is_tried.sum() - 1
        ):
            most, best = digits, []
            for place in np.flatnonzero(is_tried).tolist():
                row = chosen[place]
                check = Check("product", row, result, bool(holds[place]))
                best.append(Finding(check, [(row, a), (row, b)], float(expected[place])))
    return best


def _columns_of_amounts(figures: Figures, rows: Sequence[int]) -> list[int]:
    is_amount = (figures.steps > 0) & ~figures.is_percent
    return np.flatnonzero(is_amount[list(rows)].any(axis=0)).tolist()[-_WIDEST:]
