"""A table of phrases as a grid on its page: its lines lie on rules, or else between the texts."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ml.tables.cells import Cell
from ml.tables.phrases.geometry import Geometry
from ml.tables.phrases.graph import THICKEST, PhraseGraph
from ml.tables.phrases.grouping import Placed
from ml.tables.table import Table

# All in ems.
_SLACK = 0.3
_BORDER = 1.5  # from the text, for a rule that nothing ties to the table

_DRAWN = 0.5  # the share of a line that a rule must cover


def as_grid(placed: Placed, graph: PhraseGraph, page: Geometry, chances: Sequence[float]) -> Table:
    """Without text. Where rules run both ways, they also show its empty rows and columns."""
    boxes, slots = graph.boxes[placed.phrases].astype(float), placed.slots.copy()
    extent = np.r_[boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)]
    rules = [_drawn(page.rules[axis] / graph.em, *extent[1 - axis :: 2]) for axis in (0, 1)]
    gaps = [_gaps(boxes[:, axis::2], slots[:, axis::2], rules[axis]) for axis in (0, 1)]
    inner = [np.vstack([np.zeros((0, 3)), *(own for _, own in gaps[axis])]) for axis in (0, 1)]
    is_ruled = all(sum(len(own) > 0 for _, own in each) >= len(each) / 2 for each in gaps)
    others = np.delete(graph.boxes, placed.phrases, axis=0)
    lines = []
    for axis in (0, 1):
        before, after = _outer(axis, extent, rules[axis][:, 0], inner[1 - axis], others)
        parts = [own[:, 0].tolist() or [middle] for middle, own in gaps[axis]]
        parts = [before, *parts, after]
        parts = [_with_room_for_text(own) for own in parts]
        if not is_ruled:
            parts = [before[-1:], *(own[-1:] for own in parts[1:-1]), after[:1]]
        stops = np.cumsum([len(own) for own in parts])
        slots[:, axis] = stops[slots[:, axis]] - 1
        slots[:, axis + 2] = stops[slots[:, axis + 2] - 1]
        lines.append((np.maximum.accumulate(np.concatenate(parts)) * graph.em).tolist())
    xs, ys = lines
    owners = np.full((len(xs) - 1, len(ys) - 1), -1)
    places, cell_of = np.unique(slots, axis=0, return_inverse=True)
    for number, (x0, y0, x1, y1) in enumerate(places.tolist()):
        owners[x0:x1, y0:y1] = number
    # A text that runs on into an empty slot takes it.
    reach = np.searchsorted(xs[1:-1], (boxes[:, ::2] + (THICKEST, -THICKEST)) * graph.em)
    reach[:, 1] += 1
    for phrase in np.flatnonzero((reach[:, 0] < slots[:, 0]) | (reach[:, 1] > slots[:, 2])):
        x0, y0, x1, y1 = places[number := cell_of[phrase]]
        x0, x1 = min(x0, reach[phrase, 0]), max(x1, reach[phrase, 1])
        if np.isin(owners[x0:x1, y0:y1], (-1, number)).all():
            owners[x0:x1, y0:y1], places[number] = number, (x0, y0, x1, y1)
    least = np.ones(len(places))
    np.minimum.at(least, cell_of, chances)
    sure = dict(zip(map(tuple, places.tolist()), least.tolist(), strict=True))
    sure |= {(x, y, x + 1, y + 1): max(chances) for x, y in np.argwhere(owners < 0).tolist()}
    cells = (
        Cell(y0, x0, y1 - y0, x1 - x0, box=(xs[x0], ys[y0], xs[x1], ys[y1]), confidence=chance)
        for (x0, y0, x1, y1), chance in sure.items()
    )
    header_rows = slots[placed.slots[:, 3] <= placed.header_rows, 3].max(initial=0)
    return Table(len(ys) - 1, len(xs) - 1, tuple(cells), int(header_rows))


def _with_room_for_text(lines: list[float]) -> list[float]:
    return lines[:1] + [line for last, line in pairwise(lines) if line - last > 1]


def _drawn(rules: np.ndarray, start: float, stop: float) -> np.ndarray:
    """The place and both ends of each rule that runs along enough of that stretch, in order."""
    rules = rules[(rules[:, 1] < stop) & (rules[:, 2] > start)]
    places, place_of = np.unique(rules[:, 0], return_inverse=True)
    lengths = np.bincount(place_of, rules[:, 2].clip(max=stop) - rules[:, 1].clip(start))
    places = places[lengths > _DRAWN * (stop - start)]
    found = []
    for own in np.split(places, np.flatnonzero(np.diff(places) > THICKEST) + 1):
        if len(pieces := rules[np.isin(rules[:, 0], own)]):
            found.append(((own[0] + own[-1]) / 2, pieces[:, 1].min(), pieces[:, 2].max()))
    return np.reshape(found, (-1, 3))


def _gaps(
    stretches: np.ndarray, bands: np.ndarray, rules: np.ndarray
) -> list[tuple[float, np.ndarray]]:
    """Between each two bands: the place that the fewest texts cross, and the rules."""
    is_plain = bands[:, 1] - bands[:, 0] == 1
    middles = []
    for band in range(bands.max()):
        own = (bands[:, 0] <= band) & (band < bands[:, 1])
        middles.append(
            np.median(stretches[own & is_plain if (own & is_plain).any() else own].mean(axis=1))
        )
    gaps = []
    for band, (last, first) in enumerate(pairwise(middles), 1):
        ends, starts = stretches[bands[:, 1] == band, 1], stretches[bands[:, 0] == band, 0]
        edges = np.unique(np.r_[ends, starts, last, first].clip(last, max(last, first)))
        tried = (edges[:-1] + edges[1:])[:, None] / 2 if len(edges) > 1 else edges[:, None]
        crossed = (ends > tried).sum(axis=1) + (starts < tried).sum(axis=1)
        gaps.append(
            (float(tried[crossed.argmin(), 0]), rules[(last < rules[:, 0]) & (rules[:, 0] < first)])
        )
    return gaps


def _outer(
    axis: int, extent: np.ndarray, places: np.ndarray, crossing: np.ndarray, others: np.ndarray
) -> tuple[list[float], list[float]]:
    """The lines before its text and after it: as far as its inner rules run, up to other text."""
    beside = others[
        (others[:, 1 - axis] < extent[3 - axis]) & (others[:, 3 - axis] > extent[1 - axis])
    ]
    found = []
    for side, sign in enumerate((-1, 1)):
        edge = extent[axis + 2 * side]
        gaps = sign * (beside[:, axis::2].mean(axis=1) - edge)
        room = gaps[gaps > 0].min(initial=np.inf)
        reach = np.median(sign * (crossing[:, 1 + side] - edge)) if len(crossing) else 0
        beyond = np.sort(sign * (places - edge))
        beyond = beyond[(beyond > -_SLACK) & (beyond < room)]
        own = beyond[beyond < reach + _SLACK].tolist() or beyond[beyond < _BORDER][:1].tolist()
        own = own or [reach if 0 < reach < room else 0]
        found.append(sorted(edge + sign * distance for distance in own))
    return found[0], found[1]
