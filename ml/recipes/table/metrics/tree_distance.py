"""Exact edit distance between ordered trees: Zhang and Shasha's algorithm on NumPy rows.

Insertions and deletions cost 1, and a renaming at most 1. A tree is given in post-order, as the
index of each node's leftmost leaf. Two things make it quick on tables, which are wide and flat:
distances to single leaves have a closed form, and all subtrees of the second tree that do not
depend on each other share one array.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np


def tree_distance(first: np.ndarray, second: np.ndarray, rename: np.ndarray) -> float:
    """`rename[i, j]` is the cost of turning node i of `first` into node j of `second`."""
    between = np.zeros(rename.shape)  # between the subtrees at i and at j
    _fill_leaf_distances(between, rename, first, second)
    _fill_leaf_distances(between.T, rename.T, second, first)
    levels = _levels(second)
    for root in _inner_keyroots(first):
        for level in levels:
            _compare(root, first, level, rename, between)
    return float(between[-1, -1])


@dataclass(frozen=True)
class _Level:
    """Subtrees side by side, each padded to the longest. All arrays are (subtrees, nodes)."""

    nodes: np.ndarray
    before: np.ndarray  # flat index of the forest that ends just before each node's subtree
    on_left_path: np.ndarray


def _fill_leaf_distances(
    between: np.ndarray, rename: np.ndarray, own: np.ndarray, other: np.ndarray
) -> None:
    """A leaf becomes the cheapest node of a subtree, and the rest is inserted."""
    leaves = np.flatnonzero(own == np.arange(len(own)))
    costs = rename[leaves]
    between[leaves] = costs
    for node in np.flatnonzero(other != np.arange(len(other))):
        between[leaves, node] = node - other[node] + costs[:, other[node] : node + 1].min(axis=1)


def _inner_keyroots(leftmost: np.ndarray) -> list[int]:
    highest = {leaf: node for node, leaf in enumerate(leftmost.tolist())}
    return sorted(node for leaf, node in highest.items() if node != leaf)


def _levels(leftmost: np.ndarray) -> list[_Level]:
    """Keyroots in groups, each of which needs only the groups before it."""
    height = np.zeros(len(leftmost), int)
    groups = defaultdict(list)
    for root in _inner_keyroots(leftmost):
        height[root] = height[leftmost[root] : root].max() + 1
        groups[height[root]].append(root)
    levels = []
    for _, group in sorted(groups.items()):
        roots = np.array(group)[:, None]
        starts = leftmost[roots]
        width = int((roots - starts).max()) + 1
        unpadded = starts + np.arange(width)
        nodes = np.minimum(unpadded, roots)
        offsets = leftmost[nodes] - starts
        before = offsets + np.arange(len(roots))[:, None] * (width + 1)
        levels.append(_Level(nodes, before, (offsets == 0) & (unpadded <= roots)))
    return levels


def _compare(
    root: int, leftmost: np.ndarray, level: _Level, rename: np.ndarray, between: np.ndarray
) -> None:
    start = leftmost[root]
    subtrees, width = level.nodes.shape
    ramp = np.arange(width + 1.0)
    forests = np.empty((root - start + 2, subtrees, width + 1))
    forests[0] = ramp
    path, path_nodes = level.on_left_path, level.nodes[level.on_left_path]
    for taken, node in enumerate(range(start, root + 1), 1):
        above, row = forests[taken - 1], forests[taken]
        whole_trees = leftmost[node] == start
        match = forests[leftmost[node] - start].take(level.before) + between[node].take(level.nodes)
        if whole_trees:
            match[path] = above[:, :-1][path] + rename[node, path_nodes]
        row[:, 0] = taken
        np.minimum(above[:, 1:] + 1, match, out=row[:, 1:])
        # Insertions run along the row: the least of row[k] + (j - k) over all k up to j.
        row -= ramp
        np.minimum.accumulate(row, axis=1, out=row)
        row += ramp
        if whole_trees:
            between[node, path_nodes] = row[:, 1:][path]
