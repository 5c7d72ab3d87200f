"""From what the layout network says of phrases and their pairs to tables, and to their cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ml.tables.networks import Network
from ml.tables.phrases.frames import (
    framed_pairs,
    go_on_with_columns,
    overlap,
    ruled_slots,
    stay_whole,
)
from ml.tables.phrases.graph import PhraseGraph

IN_TABLE, HEADER, WIDE, TALL = range(4)
"""What the network says of a phrase. The last two are whether its cell spans columns, or rows."""
ONE_COLUMN, ONE_ROW, ONE_TABLE = range(3)
"""And of a pair."""
_SUREST = 6.0
"""Log odds are cut off here, so that one pair cannot outvote many."""
_FINEST = 0.25  # ems: phrases whose middles are nearer than this are not parted
_OUTSIDE = -5.0  # log odds below which not even its frame brings a phrase into a table
_ONE_LINE = 1.6  # ems
_NEAR = 2.5  # ems around a table, in which a phrase may be a part that it lacks


class Placed(NamedTuple):
    """A table, as the phrases in it."""

    phrases: np.ndarray
    slots: np.ndarray
    """For each, the x0, y0, x1, y1 of its cell, in columns and rows that have text."""
    header_rows: int
    doubts: np.ndarray
    """For each, how far the network disagrees with its place. It is 0 at best."""
    doubt_of_extent: float
    is_ruled: bool
    """Its rules alone have decided its cells."""


@dataclass(frozen=True)
class LayoutNetworks:
    relate: Network
    pair: Network

    def tables_in(self, graph: PhraseGraph, is_one_table: bool = False) -> list[Placed]:
        seen = self.relate(
            features=graph.features,
            tokens=graph.tokens,
            places=graph.places,
            neighbours=graph.neighbours,
        )
        odds = seen["odds"].copy()
        if is_one_table:
            odds[:, IN_TABLE] = _SUREST

        def ask(pairs: np.ndarray) -> np.ndarray:
            if not pairs.size:
                return np.zeros((0, 3), np.float32)
            said = self.pair(states=seen["states"], places=graph.places, pairs=pairs)["links"]
            return said.clip(-_SUREST, _SUREST)

        framed = framed_pairs(graph)
        framed = framed[:, (odds[framed, IN_TABLE] > _OUTSIDE).all(axis=0)]
        frames = _joined(len(odds), framed)
        is_held = (
            np.bincount(frames, odds[:, IN_TABLE] > 0)[frames] > np.bincount(frames)[frames] / 2
        )
        is_held |= go_on_with_columns(graph, odds[:, IN_TABLE] > 0)
        inside = np.where(is_held, odds[:, IN_TABLE].clip(1), odds[:, IN_TABLE])
        chosen = np.flatnonzero(inside > 0)
        near = graph.near_pairs(chosen)
        together = np.full(near.shape[1], _SUREST) if is_one_table else ask(near)[:, ONE_TABLE]
        together = np.where(np.equal(*frames[near]), _SUREST, together)
        groups = _with_totals(graph, list(_groups(graph, chosen, near, together)))
        tables = []
        is_free = np.ones(len(odds), bool)
        for group in sorted(groups, key=len, reverse=True):
            own = _filled_in(graph, group[is_free[group]], is_free, inside)
            if len(own) < 2:
                continue
            is_free[own] = False
            spans = odds[own][:, [WIDE, TALL]] > 0
            ruled = ruled_slots(graph.boxes[own], graph.rooms[own])
            pairs = graph.table_pairs(own, spans.any(axis=1))
            links = ask(pairs)[:, :ONE_TABLE]
            pairs = own.searchsorted(pairs)
            is_ruled = stay_whole(ruled, pairs, links.min(axis=1)) and not overlap(ruled)
            if not is_ruled and stay_whole(ruled[:, ::2], pairs, links[:, ONE_COLUMN]):
                columns = _narrowed(ruled, graph.rooms[own], graph.middles[own, 0], spans[:, 0])
                spans[:, 0] = columns[:, 2] - columns[:, 0] > 1
                links[:, ONE_COLUMN] = np.where(meet(*columns[pairs])[:, 0], _SUREST, -_SUREST)
            slots = ruled if is_ruled else _slots(graph.boxes[own], spans, pairs, links)
            doubts = _doubts(slots, pairs, links)
            doubt = _doubt_of_extent(graph, own, chosen, inside, near, together)
            header_rows = _header_rows(slots, odds[own, HEADER])
            tables.append(Placed(own, slots, header_rows, doubts, doubt, is_ruled))
        return tables


def meet(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether two cells have a column in common, and whether a row."""
    return (one[:, :2] < other[:, 2:]) & (other[:, :2] < one[:, 2:])


def bands(places: np.ndarray, pairs: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """The band of each place on a line, so that the odds of the pairs within bands are highest."""
    steps, step_of = np.unique((places / _FINEST).round(), return_inverse=True)
    count = len(steps)
    low, high = np.sort(step_of[pairs], axis=0)
    sums = np.bincount(low * count + high, odds, count**2).reshape(count, count)
    within = sums[::-1].cumsum(axis=0)[::-1].cumsum(axis=1)  # from one step to another
    best, starts = np.zeros(count + 1), []
    for last in range(count):
        scores = best[: last + 1] + within[: last + 1, last]
        starts.append(last - int(scores[::-1].argmax()))  # what no pair joins is apart
        best[last + 1] = scores[starts[-1]]
    is_first = np.zeros(count, int)
    while count:
        count = starts[count - 1]
        is_first[count] = 1
    return is_first.cumsum()[step_of] - 1


def _groups(
    graph: PhraseGraph, chosen: np.ndarray, pairs: np.ndarray, odds: np.ndarray
) -> Iterator[np.ndarray]:
    """Parts what no pair joins, and cuts across and down where the pairs on balance ask for it."""
    if len(chosen) < 2:
        return
    is_own = np.isin(pairs, chosen).all(axis=0)
    pairs, odds = pairs[:, is_own], odds[is_own]
    own = chosen.searchsorted(pairs)
    for axis in (None, 1, 0):
        if axis is None:
            parts = _joined(len(chosen), own[:, odds > 0])
        else:
            parts = bands(graph.middles[chosen, axis], own, odds)
        if parts.any():
            for part in np.unique(parts):
                yield from _groups(graph, chosen[parts == part], pairs, odds)
            return
    yield chosen


def _with_totals(graph: PhraseGraph, groups: list[np.ndarray]) -> list[np.ndarray]:
    """One line just below a table is its last row, though it has a frame of its own."""
    kept: list[np.ndarray] = []
    for group in sorted(groups, key=lambda own: graph.boxes[own, 1].min()):
        (left, top), (right, bottom) = _corners(graph.boxes[group])
        for number, other in enumerate(kept if bottom - top < _ONE_LINE else ()):
            (x0, _), (x1, y1) = _corners(graph.boxes[other])
            if 0 < top - y1 < _NEAR + 1 and x0 - _NEAR < left and right < x1 + _NEAR:
                kept[number] = np.union1d(other, group)
                break
        else:
            kept.append(group)
    return kept


def _corners(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)


def _joined(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each, the first one that a chain of pairs leads to."""
    firsts = np.arange(count)
    while np.not_equal(*(ends := firsts[pairs])).any():
        np.minimum.at(firsts, ends.max(axis=0), ends.min(axis=0))
        while (firsts != (further := firsts[firsts])).any():
            firsts = further
    return firsts


def _filled_in(
    graph: PhraseGraph, group: np.ndarray, is_free: np.ndarray, odds: np.ndarray
) -> np.ndarray:
    """All phrases in its box, less first and last lines that are more likely outside it."""
    if not len(group):
        return group
    (low, high), middles = _corners(graph.boxes[group]), graph.middles
    is_inside = (low <= middles) & (middles <= high)
    own = np.flatnonzero(is_inside.all(axis=1) & is_free)
    own = own[middles[own, 1].argsort()]
    starts = np.flatnonzero(np.diff(middles[own, 1], prepend=-np.inf) > 2 * _FINEST)
    sums = np.r_[0, np.add.reduceat(odds[own].clip(-_SUREST, _SUREST), starts).cumsum()]
    stop = int((sums - np.minimum.accumulate(sums)).argmax())
    edges = np.r_[starts, len(own)]
    return np.sort(own[edges[sums[: stop + 1].argmin()] : edges[stop]])


def _narrowed(
    ruled: np.ndarray, rooms: np.ndarray, xs: np.ndarray, spans: np.ndarray
) -> np.ndarray:
    """A phrase that spans nothing, in a room of several columns, is in the one that it lies in."""
    is_wide = ruled[:, 2] - ruled[:, 0] > 1
    loose, held = np.flatnonzero(is_wide & ~spans), np.flatnonzero(~is_wide)
    slots = ruled.copy()
    if len(held):
        gaps = np.maximum(rooms[held, 0] - xs[loose, None], xs[loose, None] - rooms[held, 2])
        slots[loose] = ruled[held[gaps.argmin(axis=1)]]
    return slots


def _slots(
    boxes: np.ndarray, spans: np.ndarray, pairs: np.ndarray, links: np.ndarray
) -> np.ndarray:
    """Phrases that span nothing give the lines. The others take the free slots they ask for."""
    middles = (boxes[:, :2] + boxes[:, 2:]) / 2
    homes, wishes = [], []
    for axis in (0, 1):
        is_plain = ~spans[:, axis] | spans[:, axis].all()
        plain, is_own = np.flatnonzero(is_plain), is_plain[pairs].all(axis=0)
        home = np.zeros(len(boxes), int)
        own = plain.searchsorted(pairs[:, is_own])
        home[plain] = bands(middles[plain, axis], own, links[is_own, axis])
        count = home.max() + 1
        # How much each phrase belongs in each band.
        one, other = np.hstack([pairs, pairs[::-1]])
        odds = np.tile(links[:, axis], 2) * is_plain[other]
        keys = one * count + home[other]
        sums, votes = (np.bincount(keys, w, len(boxes) * count) for w in (odds, is_plain[other]))
        wish = np.where(votes > 0, sums / votes.clip(1), -0.1).reshape(-1, count)
        centres = np.bincount(home[plain], middles[plain, axis]) / np.bincount(home[plain])
        distances = np.abs(middles[~is_plain, axis, None] - centres)
        is_wanted = (
            wish[~is_plain] > np.minimum(0, wish[~is_plain].max(axis=1, keepdims=True)) - 1e-6
        )
        home[~is_plain] = np.where(is_wanted, distances, np.inf).argmin(axis=1)
        homes.append(home)
        wishes.append(wish)
    return _spanned(np.stack(homes, axis=1), spans, wishes)


def _spanned(homes: np.ndarray, spans: np.ndarray, wishes: list[np.ndarray]) -> np.ndarray:
    slots = np.c_[homes, homes + 1]
    cells = homes[:, 0] * len(homes) + homes[:, 1]
    owners = np.full(homes.max(axis=0) + 1, -1)
    owners[*homes.T] = cells
    for axis in (1, 0):
        grid = owners.T if axis else owners
        for cell in dict.fromkeys(cells[spans[:, axis]].tolist()):
            if not (own := cells == cell).any():
                continue
            place = slots[own][0]
            across = slice(place[1 - axis], place[3 - axis])
            wish = wishes[axis][own & spans[:, axis]].mean(axis=0)
            for edge, step in ((axis, -1), (axis + 2, 1)):
                while 0 <= (band := place[edge] - (step < 0)) < len(grid) and wish[band] > 0:
                    others = np.isin(cells, grid[band, across])
                    # The lines of one tall cell may have their homes in different rows.
                    is_same = (slots[others, 1 - axis :: 2] == place[1 - axis :: 2]).all()
                    if not (is_same and spans[others, axis].all()):
                        break
                    own |= others
                    reach = np.r_[slots[others, axis::2].ravel(), band, band + 1, place[axis::2]]
                    place[axis::2] = reach.min(), reach.max()
                    cells[own] = grid[place[axis] : place[axis + 2], across] = cell
            slots[own] = place
    return slots


def _header_rows(slots: np.ndarray, odds: np.ndarray) -> int:
    sums = np.bincount(slots[:, 1], odds.clip(-_SUREST, _SUREST)).cumsum()
    count = int(np.r_[0, sums].argmax())
    while (crossing := (slots[:, 1] < count) & (count < slots[:, 3])).any():
        count = int(slots[crossing, 3].max())
    return count


def _doubts(slots: np.ndarray, pairs: np.ndarray, links: np.ndarray) -> np.ndarray:
    against = (expit(np.where(meet(*slots[pairs]), -links, links)) ** 2).sum(axis=1)
    return np.sqrt(np.bincount(pairs.ravel(), np.tile(against, 2), len(slots)))


def _doubt_of_extent(
    graph: PhraseGraph,
    own: np.ndarray,
    chosen: np.ndarray,
    odds: np.ndarray,
    pairs: np.ndarray,
    together: np.ndarray,
) -> float:
    """The highest chance that a phrase is on the wrong side of its edge."""
    low, high = _corners(graph.boxes[own])
    is_near = ((graph.boxes[:, :2] < high + _NEAR) & (low - _NEAR < graph.boxes[:, 2:])).all(axis=1)
    is_near[own] = is_near[chosen] = False
    ends = np.isin(pairs, own).sum(axis=0)
    wrong = np.r_[-odds[own], odds[is_near], together[ends == 1], -together[ends == 2]]
    return float(expit(wrong.max()))
