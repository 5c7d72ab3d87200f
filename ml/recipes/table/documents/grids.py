"""From a tagged table to its grid. Tags give the cells and their rows; the page must agree.

Writers leave out spans and empty cells, and add columns that only make room. So the lines are put
between the cells' texts, on a rule where there is one, and rules then decide what is merged.

Places and boxes are arrays of x0, y0, x1, y1: the first in slots, the second in pixels of the
page's overview. Axis 0 is x, and axis 1 is y.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np
from scipy import ndimage

from ml.recipes.table.documents.edges import Edges
from ml.recipes.table.documents.tags import TaggedCell, TaggedTable
from ml.tables.boxes import area
from ml.tables.limits import MAX_SLOTS
from ml.tables.pages.words import PageWord

_RULED = 0.6  # the share of a line that must be drawn for it to be a rule
_PARTLY_RULED = 0.35
_SMALLEST_FRAME = 1500  # pixels
_FEWEST_CELLS = 4
_HEADING_ROWS = 3
_SLACK = 2.0  # pixels by which a text may cross a line
_BEFORE_AN_AMOUNT = re.compile(r"[$€£¥]\(?")
_AFTER_AN_AMOUNT = re.compile(r"\)|\)?%\)?")


class Unsound(Exception):
    """What is tagged is no label. The message goes on from "page 3 has", and names the kind."""


@dataclass
class Grid:
    cells: list[TaggedCell]
    """Those with text."""
    places: np.ndarray
    """Of these cells, and after them of the empty ones that span."""
    lines: list[np.ndarray]
    """For each axis, with both outer edges."""
    is_ruled: bool
    """In both directions, so that its rules show its cells."""
    has_rules: bool
    """Between most of its rows, or most of its columns."""
    was_ragged: bool

    def slots(self) -> np.ndarray:
        """(columns, rows): the number of the cell in each slot, or -1."""
        slots = np.full([len(own) - 1 for own in self.lines], -1)
        for number, (x0, y0, x1, y1) in enumerate(self.places):
            if (slots[x0:x1, y0:y1] >= 0).any():
                raise Unsound("cells that overlap")
            slots[x0:x1, y0:y1] = number
        return slots


class GridFinder:
    def __init__(self, table: TaggedTable, edges: Edges, scale: float) -> None:
        self._rows = [_with_whole_amounts(row) for row in table.rows]
        self._cells = [cell for row in self._rows for cell in row if cell.words]
        self._edges, self._scale = edges, scale
        self._boxes = np.array([cell.box for cell in self._cells]) * scale
        self._extent = np.r_[self._boxes[:, :2].min(axis=0), self._boxes[:, 2:].max(axis=0)]
        heights = [cell.words[0].height for cell in self._cells]
        self._height = float(np.median(heights)) * scale

    def find(self, others: np.ndarray, untagged: Sequence[PageWord]) -> Grid:
        """`others` are the boxes of the words that are tagged as no part of it."""
        places, is_rectangular = self._as_tagged()
        is_ragged = not (is_rectangular and self._is_in_order(places))
        if is_ragged:
            places[:, ::2] = self._columns_by_place(places[:, 1])
        places = np.column_stack([_compact(places[:, axis::2]) for axis in (0, 1)])[:, [0, 2, 1, 3]]
        if places[:, 2:].max(axis=0).min() < 2:
            raise Unsound("a table of one row or column")
        found = [self._inner_lines(places, axis) for axis in (0, 1)]
        ruled = [np.mean([bool(rules) for _, rules in own]) > 0.5 for own in found]
        is_ruled = all(ruled)
        frame = self._frame(found, others, is_ruled)
        lines = [self._all_lines(found[axis], frame, axis, is_ruled) for axis in (0, 1)]
        for axis in (0, 1):
            places[:, axis::2] = self._renumbered(places, found[axis], lines[axis], axis)
        grid = Grid(list(self._cells), places, lines, is_ruled, any(ruled), is_ragged)
        self._take_in(grid, untagged)
        rooms = self._merge_by_rules(grid) if is_ruled else np.zeros_like(grid.slots())
        self._widen_headings(grid, rooms)
        return grid

    def _as_tagged(self) -> tuple[np.ndarray, bool]:
        """As a browser would lay the cells out, and whether that leaves no gap."""
        places = {}
        taken: set[tuple[int, int]] = set()
        for y, row in enumerate(self._rows):
            x = 0
            for cell in row:
                while (x, y) in taken:
                    x += 1
                right, bottom = x + cell.colspan, min(y + cell.rowspan, len(self._rows))
                places[cell] = x, y, right, bottom
                taken.update(product(range(x, right), range(y, bottom)))
                if len(taken) > MAX_SLOTS:
                    raise Unsound("a table with too many cells")
        width = max(place[2] for place in places.values())
        is_whole = len(taken) == width * len({y for _, y in taken})
        return np.array([places[cell] for cell in self._cells]), is_whole

    def _is_in_order(self, places: np.ndarray) -> bool:
        """Whether the text of each tagged column lies left of that of the next."""
        return all(
            self._boxes[places[:, 2] <= line, 2].max(initial=0)
            < self._boxes[places[:, 0] >= line, 0].min() + _SLACK
            for line in set(places[:, 0].tolist())
        )

    def _columns_by_place(self, rows: np.ndarray) -> np.ndarray:
        """With the fewest lines that part all neighbours in a row."""
        boxes = self._boxes
        order = np.lexsort((boxes[:, 0], rows))
        gaps = [(boxes[b, 0], boxes[a, 2]) for a, b in pairwise(order) if rows[a] == rows[b]]
        if any(stop + _SLACK < start for stop, start in gaps):
            raise Unsound("cells that overlap")
        left, top, right, bottom = self._extent
        lines = self._rules(0, left, right, top, bottom)
        gaps.sort()
        while gaps := [
            (stop, start)
            for stop, start in gaps
            if not any(start - _SLACK <= line <= stop + _SLACK for line in lines)
        ]:
            stop = gaps[0][0]
            start = max(start for _, start in gaps if start <= stop + _SLACK)
            tried = range(int(min(start, stop)), int(stop) + 1)
            crossed = (boxes[:, :1] < tried) & (boxes[:, 2:3] > tried)
            costs = crossed.sum(axis=0) - self._edges.shares(0, tried, top, bottom)
            best = np.flatnonzero(costs == costs.min())
            lines.append(tried[best[len(best) // 2]])
        return _bands(np.sort(lines), boxes[:, ::2])

    def _inner_lines(self, places: np.ndarray, axis: int) -> list[tuple[float, list[float]]]:
        """Each line between two bands of text, with all the rules in that gap."""
        starts, stops = self._boxes[:, axis], self._boxes[:, axis + 2]
        across = self._extent[1 - axis :: 2]
        lines: list[tuple[float, list[float]]] = []
        for number in range(1, places[:, axis + 2].max()):
            last = lines[-1][0] + _SLACK if lines else self._extent[axis]
            ended = stops[places[:, axis + 2] == number]
            begun = starts[places[:, axis] == number]
            high = starts[places[:, axis] >= number].min()
            first = max(last, ended.min() - _SLACK if len(ended) else last)
            rules = self._rules(axis, first, begun.max() + _SLACK, *across)
            rules = [rule for rule in rules if rule <= high + _SLACK] or rules[:1]
            low = stops[(places[:, axis] < number) & (stops <= high + _SLACK)].max(initial=last)
            if rules:
                line = min(rules, key=lambda rule: abs(rule - low))
            else:
                partial = self._rules(axis, low, high, across[0], across[1], _PARTLY_RULED)
                line = partial[-1] if partial else (low + high) / 2
            if line <= last:
                raise Unsound("cells in another order than their tags")
            lines.append((line, rules))
        return lines

    def _rules(
        self, axis: int, low: float, high: float, start: float, stop: float, least: float = _RULED
    ) -> list[float]:
        """Between two places on that axis. Edges with no room for text between them are one."""
        places = range(int(low), int(high) + 2)
        return self._edges.rules(axis, places, start, stop, least, 0.9 * self._height)

    def _frame(
        self, found: list[list[tuple[float, list[float]]]], others: np.ndarray, is_ruled: bool
    ) -> np.ndarray:
        """As far as its inner rules run, or up to a rule that lies just outside its text."""
        frame = self._extent.copy()
        for axis in (0, 1):
            start, stop = self._extent[axis::2]
            rules = [rule for _, own in found[1 - axis] for rule in own]
            if reaches := [self._edges.reach(1 - axis, rule, start, stop) for rule in rules]:
                # A few may run on into the next table.
                frame[axis::2] = np.quantile(
                    reaches, [0.3, 0.7], axis=0, method="nearest"
                ).diagonal()
        left, top, right, bottom = frame
        beside = others[(others[:, 0] < right) & (others[:, 2] > left)]
        room = (4 if is_ruled else 1.5) * self._height
        ceiling = beside[beside[:, 3] <= top, 3].max(initial=top - room)
        floor = beside[beside[:, 1] >= bottom, 1].min(initial=bottom + room)
        above = self._rules(1, ceiling, top + _SLACK, left, right, 0.9)
        below = self._rules(1, bottom - _SLACK, floor, left, right, 0.9)
        frame[1], frame[3] = min([top, *above[-1:]]), max([bottom, *below[:1]])
        if above and below:  # merged cells at a side break the inner rules, but not these
            ends = np.array([self._edges.reach(1, y, left, right) for y in frame[1::2]])
            frame[::2] = ends[:, 0].max(), ends[:, 1].min()
        return frame

    def _all_lines(
        self, found: list[tuple[float, list[float]]], frame: np.ndarray, axis: int, is_ruled: bool
    ) -> np.ndarray:
        """Where rules show the cells, they also show the rows and columns that are empty."""
        low, high = frame[axis::2]
        lines = {low, high, *(line for line, _ in found)}
        if is_ruled:
            start, stop = self._extent[axis::2]
            across = frame[1 - axis :: 2]
            lines.update(rule for _, rules in found for rule in rules)
            lines.update(self._rules(axis, low + self._height, start, *across))
            lines.update(self._rules(axis, stop, high - self._height, *across))
        return np.array(sorted(lines))

    def _renumbered(
        self,
        places: np.ndarray,
        found: list[tuple[float, list[float]]],
        lines: np.ndarray,
        axis: int,
    ) -> np.ndarray:
        """A cell takes the bands of its text, and all those that it is tagged to span."""
        own = _bands(lines[1:-1], self._boxes[:, axis::2])
        start, stop = places[:, axis], places[:, axis + 2]
        inner = lines.searchsorted([line for line, _ in found])
        spans = stop - start > 1
        own[spans, 0] = np.minimum(own[spans, 0], inner[start[spans]] - 1)
        own[spans, 1] = np.maximum(own[spans, 1], inner[stop[spans] - 2] + 1)
        return own

    def _take_in(self, grid: Grid, untagged: Sequence[PageWord]) -> None:
        """Such words in the rows above its first cell are its header, which this page repeats."""
        (left, *_, right), (top, *_, bottom) = grid.lines
        first_row = grid.places[:, 1].min()
        header: dict[tuple[int, int], TaggedCell] = {}
        for word in untagged:
            x, y = np.reshape(word.box, (2, 2)).mean(axis=0) * self._scale
            if left < x < right and top < y < bottom:
                slot = (
                    int(grid.lines[0].searchsorted(x)) - 1,
                    int(grid.lines[1].searchsorted(y)) - 1,
                )
                if slot[1] >= first_row:
                    raise Unsound("a table with text in no cell")
                header.setdefault(slot, TaggedCell(is_header=True)).words.append(word)
        if header:
            boxes = np.array([cell.box for cell in header.values()]) * self._scale
            bands = [_bands(grid.lines[axis][1:-1], boxes[:, axis::2]) for axis in (0, 1)]
            grid.cells += header.values()
            grid.places = np.vstack([grid.places, np.column_stack(bands)[:, [0, 2, 1, 3]]])

    def _merge_by_rules(self, grid: Grid) -> np.ndarray:
        """Slots that no rule parts are a room, and one cell if it has at most one text.

        Returns each slot's room.
        """
        slots = grid.slots()
        for axis in (0, 1):
            lines, crossings = grid.lines[axis], grid.lines[1 - axis]
            is_drawn = np.array([self._drawn(axis, line, crossings) for line in lines]) > _RULED
            if is_drawn[[0, -1]].mean() > 0.6 and not is_drawn.any(axis=0).all():
                raise Unsound("a table with text outside its frame")
        joined = np.zeros(2 * np.array(slots.shape) - 1, bool)
        joined[::2, ::2] = True
        for axis, (own, cells) in enumerate([(joined, slots), (joined.T, slots.T)]):
            for number, line in enumerate(grid.lines[axis][1:-1]):
                drawn = self._drawn(axis, line, grid.lines[1 - axis])
                is_one = (cells[number] == cells[number + 1]) & (cells[number] >= 0)
                if (is_one & (drawn > 0.95)).any():
                    raise Unsound("rules that disagree with the tags")
                # Below the header, a line with no rule at all says nothing about single cells.
                tells = (drawn > _RULED).any() or (axis == 1 and number < _HEADING_ROWS - 1)
                own[2 * number + 1, ::2] = is_one | ((drawn < 0.4) & tells)
        rooms = ndimage.label(joined)[0][::2, ::2]
        empty = []
        for number, (xs, ys) in enumerate(ndimage.find_objects(rooms), 1):
            if rooms[xs, ys].size == 1:
                continue
            texts = set(slots[rooms == number].tolist()) - {-1}
            place = xs.start, ys.start, xs.stop, ys.stop
            if len(texts) > 1 or (rooms[xs, ys] != number).any():
                # Rows or columns may go without a rule, but a heading's lines are no rows.
                is_heading = ys.start == 0 and 1 < ys.stop < min(_HEADING_ROWS + 1, slots.shape[1])
                if len(texts) == 1 or (texts and is_heading):
                    raise Unsound("rules that disagree with the tags")
            elif texts:
                grid.places[texts.pop()] = place
            else:
                empty.append(place)
        grid.places = np.vstack([grid.places, *empty])
        return rooms

    def _drawn(self, axis: int, line: float, crossings: np.ndarray) -> np.ndarray:
        """How much of a line is a rule, between each two lines that cross it."""
        steps, seen = (np.r_[0, own.cumsum()] for own in self._edges.along(axis, line))
        starts = (crossings[:-1] + 3).clip(0, len(steps) - 1).astype(int)
        stops = (crossings[1:] - 2).clip(0, len(steps) - 1).astype(int)
        lengths = np.maximum(seen[stops] - seen[starts], (stops - starts) / 4).clip(1)
        return (steps[stops] - steps[starts]) / lengths

    def _widen_headings(self, grid: Grid, rooms: np.ndarray) -> None:
        """Within its room, a heading alone spans its row, and others what they are centred on."""
        slots, xs = grid.slots(), grid.lines[0]
        first_full = np.argmax([len(set(row.tolist()) - {-1}) for row in slots.T])
        for cell, place in zip(grid.cells, grid.places, strict=False):
            x0, y0, x1, y1 = place.tolist()
            if x0 and not (grid.was_ragged and y0 < first_full):
                continue
            is_free = ((slots[:, y0:y1] < 0) & (rooms[:, y0:y1] == rooms[x0, y0])).all(axis=1)
            is_free[x0:x1] = True
            if x0:
                centre = (cell.box[0] + cell.box[2]) / 2 * self._scale
                runs = product(range(x0, 0, -1), range(x1, len(xs)))
                place[::2] = min(
                    (run for run in runs if is_free[run[0] : run[1]].all()),
                    key=lambda run: round(abs(xs[list(run)].mean() - centre) / self._height / 2),
                )
            elif is_free.all():
                place[2] = len(slots)
            slots[place[0] : place[2], y0:y1] = 0


def in_frames(cells: Sequence[TaggedCell], edges: Edges, scale: float) -> list[TaggedTable]:
    """A table for each ruled frame, whatever tables its cells are tagged in.

    Spreadsheets tag each patch of filled cells, so one table may be several, and two may be one.
    """
    if len(cells) < _FEWEST_CELLS:
        return []
    boxes = np.array([cell.box for cell in cells]) * scale
    middles = (boxes[:, :2] + boxes[:, 2:]) / 2
    is_free = np.ones(len(cells), bool)
    tables = []
    for frame in sorted((box for box in edges.frames() if area(box) > _SMALLEST_FRAME), key=area):
        own = np.flatnonzero(is_free & ((frame[:2] < middles) & (middles < frame[2:])).all(axis=1))
        if len(own) < _FEWEST_CELLS:
            continue
        is_free[own] = False
        left, top, right, bottom = map(int, frame)
        lines = np.array(edges.rules(1, range(top, bottom), left, right, _PARTLY_RULED, 2 * _SLACK))
        rows = defaultdict(list)
        for number in sorted(own.tolist(), key=lambda number: boxes[number, 0]):
            cell = replace(cells[number], rowspan=1, colspan=1, is_header=False)
            rows[lines.searchsorted(boxes[number, 1] + _SLACK)].append(cell)
        tables.append(TaggedTable([rows[row] for row in sorted(rows)]))
    return tables


def _with_whole_amounts(row: Sequence[TaggedCell]) -> list[TaggedCell]:
    """Statements give a currency sign, and a closing bracket, a column of their own."""
    cells: list[TaggedCell] = []
    for cell in row:
        if cells and cells[-1].words and cell.words:
            last = cells[-1]
            before, after = (" ".join(word.text for word in own.words) for own in (last, cell))
            is_near = cell.box[0] - last.box[2] < cell.words[0].height / 2
            if (
                _BEFORE_AN_AMOUNT.fullmatch(before) and not after[0].isalpha() and after != before
            ) or (_AFTER_AN_AMOUNT.fullmatch(after) and is_near):
                cells[-1] = replace(
                    last, colspan=last.colspan + cell.colspan, words=last.words + cell.words
                )
                continue
        cells.append(cell)
    return cells


def _compact(spans: np.ndarray) -> np.ndarray:
    """Without the rows or columns in which no text starts, or none ends.

    In one of the latter stand the currency signs of a statement, which only some amounts have.
    """
    starts = np.unique(spans[:, 0])
    lines = starts[
        np.r_[True, np.isin(np.arange(1, len(starts)), starts.searchsorted(spans[:, 1]))]
    ]
    return np.c_[lines.searchsorted(spans[:, 0], "right") - 1, lines.searchsorted(spans[:, 1])]


def _bands(inner_lines: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """The first band that each stretch lies in, and the one after its last."""
    slack = np.minimum(_SLACK, np.diff(stretches)[:, 0] / 2)
    starts, stops = stretches[:, 0] + slack, stretches[:, 1] - slack
    return np.column_stack([inner_lines.searchsorted(starts), inner_lines.searchsorted(stops) + 1])
