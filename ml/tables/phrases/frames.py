"""What rules say of phrases, whatever the network thinks. A drawn frame is seldom wrong."""

import numpy as np

from ml.tables.phrases.graph import THICKEST, PhraseGraph

_RIGHT, _ABOVE = 1, 2  # among the neighbours
_FEWEST_CELLS = 4
_COLUMN_GAP = 2  # ems
_CLEAR = 2.5  # log odds that overrule the rules


def are_framed(graph: PhraseGraph) -> np.ndarray:
    rooms, above, below = graph.rooms, graph.places[:, 8:10], graph.places[:, 10:12]
    ends = np.maximum(above[:, 0], below[:, 0]), np.minimum(above[:, 1], below[:, 1])
    return (ends[0] < rooms[:, 0] + THICKEST) & (ends[1] > rooms[:, 2] - THICKEST)


def go_on_with_columns(graph: PhraseGraph, in_table: np.ndarray) -> np.ndarray:
    """Those of a row of ruled cells that each have the sides of a table's cell above them."""
    rooms, above = graph.rooms, graph.neighbours[:, _ABOVE]
    is_alike = (np.abs(rooms[:, ::2] - rooms[above, ::2]) < THICKEST).all(axis=1)
    fits = are_framed(graph) & is_alike & (above >= 0) & in_table[above]
    row_of = np.unique(rooms[:, 1].round(), return_inverse=True)[1]
    return are_framed(graph) & (np.bincount(row_of, fits)[row_of] >= _FEWEST_CELLS)


def framed_pairs(graph: PhraseGraph) -> np.ndarray:
    """(2, pairs) of neighbours in one ruled cell, or in two with a common border."""
    pairs = graph.near_pairs(np.flatnonzero(are_framed(graph) & ~_share_a_panel(graph)))
    one, other = graph.rooms[pairs]
    gaps = np.maximum(one[:, :2], other[:, :2]) - np.minimum(one[:, 2:], other[:, 2:])
    in_one_row = (np.abs(one - other)[:, 1::2] < THICKEST).all(axis=1)
    return pairs[:, (gaps < THICKEST).all(axis=1) & ((gaps[:, 0] < -THICKEST) | in_one_row)]


def _share_a_panel(graph: PhraseGraph) -> np.ndarray:
    """A frame around several columns of several lines is a part of a form, and no cell."""
    room_of = np.unique(graph.rooms, axis=0, return_inverse=True)[1]
    beside = graph.neighbours[:, _RIGHT]
    is_apart = (beside >= 0) & (graph.boxes[beside, 0] - graph.boxes[:, 2] > _COLUMN_GAP)
    return np.bincount(room_of, is_apart & (room_of[beside] == room_of))[room_of] >= _FEWEST_CELLS


def ruled_slots(boxes: np.ndarray, rooms: np.ndarray) -> np.ndarray:
    """For each phrase of a table: x0, y0, x1, y1 of its room, in bands between the rules."""
    rooms = rooms.clip(np.tile(boxes[:, :2].min(axis=0), 2), np.tile(boxes[:, 2:].max(axis=0), 2))
    slots = np.zeros(rooms.shape, int)
    for axis in (0, 1):
        edges = np.unique(rooms[:, axis::2])
        lines = np.cumsum(np.diff(edges, prepend=edges[0]) > THICKEST)
        own = lines[edges.searchsorted(rooms[:, axis::2])]
        slots[:, axis::2] = np.unique(own[:, 0]).searchsorted(own)
    return slots


def stay_whole(rooms: np.ndarray, pairs: np.ndarray, odds: np.ndarray) -> bool:
    """Unless one is empty, or the `odds` of the pairs in one of them would part it."""
    starts, stops = np.hsplit(rooms, 2)
    one, other = np.unique(rooms, axis=0, return_inverse=True)[1][pairs]
    owners, odds = one[one == other], odds[one == other]
    is_parted = (np.bincount(owners, odds) < 0).any() or (odds < -_CLEAR).any()
    return not is_parted and bool((starts < stops).all())


def overlap(slots: np.ndarray) -> bool:
    covered = np.zeros(slots[:, 2:].max(axis=0), int)
    for x0, y0, x1, y1 in np.unique(slots, axis=0).tolist():
        covered[x0:x1, y0:y1] += 1
    return bool(covered.max(initial=0) > 1)
