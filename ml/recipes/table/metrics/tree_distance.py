"""Exact edit distance between ordered trees: Zhang and Shasha's algorithm on NumPy rows.

Insertions and deletions cost 1, and a renaming at most 1. A tree is given in post-order, as the
index of each node's leftmost leaf. Two things make it quick on tables, which are wide and flat:
distances to single leaves have a closed form, and all subtrees of the second tree that do not
depend on each other share one array.

It takes the first tree's nodes once, in order, and advances all the keyroots around each node
together. So it keeps a few rows for each level of nesting, and nothing for each pair of nodes.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


def tree_distance(first: np.ndarray, second: np.ndarray, renames: Iterable[np.ndarray]) -> float:
    """`renames` has, for each node of `first`, the cost of turning it into each of `second`."""
    levels = _levels(second)
    inner = np.flatnonzero(second != np.arange(len(second)))
    inner_ranges = np.stack([second[inner], inner], axis=1).ravel()
    inner_sizes = inner - second[inner]
    root_above = {int(first[root]): root for root in _inner_keyroots(first)}
    around: list[_Keyroot] = []
    for node, (start, rename) in enumerate(zip(first.tolist(), renames, strict=True)):
        if node in root_above:
            around.append(_Keyroot(node, levels, len(second)))
            for keyroot in around:
                keyroot.remember(node)
        for keyroot in around:
            np.minimum(keyroot.cheapest, rename, out=keyroot.cheapest)
        # From this node's subtree to each of `second`. Where either is a leaf, that leaf becomes
        # the cheapest node of the other, and the rest is inserted.
        if start == node:
            between = rename.copy()
            below = np.minimum.reduceat(rename, inner_ranges)[::2]
            between[inner] = inner_sizes + np.minimum(below, rename[inner])
        else:
            between = node - start + around[-1].cheapest
        for keyroot in reversed(around):  # the innermost completes `between` for the others
            keyroot.take(node, start, rename, between)
        if root_above.get(start) == node:
            around.pop()
            for keyroot in around:
                keyroot.forget(start)
    return float(between[-1])


@dataclass(frozen=True)
class _Level:
    """Subtrees side by side, each padded to the longest. All arrays are (subtrees, nodes)."""

    nodes: np.ndarray
    before: np.ndarray  # flat index of the forest that ends just before each node's subtree
    on_left_path: np.ndarray


class _Keyroot:
    """The distances from the nodes that a subtree has had so far to each forest of each level."""

    def __init__(self, start: int, levels: list[_Level], others: int) -> None:
        self.cheapest = np.full(others, np.inf)
        """For each node of the second tree, the least cost of renaming any of those into it."""
        self._start = start
        self._levels = levels
        self._ramps = [np.arange(level.nodes.shape[1] + 1.0) for level in levels]
        self._forests = [
            np.tile(ramp, (len(level.nodes), 1))
            for level, ramp in zip(levels, self._ramps, strict=True)
        ]
        self._forests_before: dict[int, list[np.ndarray]] = {}

    def remember(self, leaf: int) -> None:
        self._forests_before[leaf] = self._forests

    def forget(self, leaf: int) -> None:
        del self._forests_before[leaf]

    def take(self, node: int, start: int, rename: np.ndarray, between: np.ndarray) -> None:
        whole_trees = start == self._start and start != node
        earlier = self._forests if start == node else self._forests_before[start]
        rows = []
        for level, ramp, above, before in zip(
            self._levels, self._ramps, self._forests, earlier, strict=True
        ):
            path = level.on_left_path
            match = before.take(level.before) + between.take(level.nodes)
            if whole_trees:
                match[path] = above[:, :-1][path] + rename[level.nodes[path]]
            row = above + 1
            np.minimum(row[:, 1:], match, out=row[:, 1:])
            # Insertions run along the row: the least of row[k] + (j - k) over all k up to j.
            row -= ramp
            np.minimum.accumulate(row, axis=1, out=row)
            row += ramp
            if whole_trees:
                between[level.nodes[path]] = row[:, 1:][path]
            rows.append(row)
        self._forests = rows


def _inner_keyroots(leftmost: np.ndarray) -> list[int]:
    highest = {leaf: node for node, leaf in enumerate(leftmost.tolist())}
    return sorted(node for leaf, node in highest.items() if node != leaf)


def _levels(leftmost: np.ndarray) -> list[_Level]:
    """Keyroots in groups, each of which needs only the groups before it."""
    height = np.zeros(len(leftmost), int)
    groups = defaultdict(list)
    for root in _inner_keyroots(leftmost):
        height[root] = height[leftmost[root] : root].max() + 1
        size_class = int(max(root - leftmost[root], 15)).bit_length()  # so that padding stays small
        groups[height[root], size_class].append(root)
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
