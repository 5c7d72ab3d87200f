"""Keeps the copies of held-out samples out of training. A recipe says which samples are copies.

Samples that are copies of each other form a family. Its members in the most held-out split stay
where they are, and the others are left out, so no sample ever moves because a copy has arrived.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from ml.datasets.splits import PRIORITY, Kind, Splits, Submission, fill_empty

FindCopies = Callable[[Sequence[Kind], Sequence[Kind]], Iterable[tuple[Kind, Kind]]]
"""Given some samples and the held-out ones: pairs of a sample and a held-out one that it copies."""


def leave_out_copies(
    splits: Splits[Kind],
    submissions: Sequence[Submission[Kind]],
    find: FindCopies[Kind],
    fill: bool,
) -> None:
    """With `fill`, a split that this empties takes a sample, whose copies are then left out too."""
    splits.copies = splits.copies or []
    while True:
        held_out = [placed for placed in splits.index if placed.split != "train"]
        pairs = find(splits.index, held_out) if held_out else ()
        for copy, original in _part_families(splits, pairs):
            splits.copies.append((submissions[copy.row].id, submissions[original.row].id))
        if not (fill and fill_empty(splits, submissions)):
            return


def _part_families(
    splits: Splits[Kind], pairs: Iterable[tuple[Kind, Kind]]
) -> list[tuple[Kind, Kind]]:
    """Returns each sample that it left out, with one of its family that stays."""
    pairs = list(pairs)
    if not pairs:
        return []
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    families = DisjointSet()
    partners = defaultdict(list)
    for pair in pairs:
        for one, other in (pair, pair[::-1]):
            families.add(one)
            partners[one].append(other)
        families.merge(*pair)
    left_out, staying = {}, {}
    for family in families.subsets():
        first = max(family, key=lambda placed: (PRIORITY[placed.split], -placed.row))
        ids = tuple(sorted({name for placed in family for name in placed.ids}))
        for placed in family:
            if placed.split == first.split:
                staying[placed] = replace(placed, aliases=ids)
            else:
                left_out[placed] = next(
                    (p for p in partners[placed] if p.split == first.split), first
                )
    splits.index = [
        staying.get(placed, placed) for placed in splits.index if placed not in left_out
    ]
    return sorted(left_out.items(), key=lambda pair: pair[0].row)
