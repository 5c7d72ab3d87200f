"""Which split each sample is in.

A source's own splits are kept, and what is missing is carved from train by the image's hash. So a
sample keeps its split as the data grows and as its label is corrected.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ml.recipes.table.shards import Entry

_TEST_SHARE, _VAL_SHARE = 0.1, 0.05
_PRIORITY = {"test": 3, "val": 2, "train": 1, None: 0}


@dataclass(frozen=True, slots=True)
class Candidate:
    entry: Entry
    """With the split that its source gave it, if any."""
    id: str
    arrival: str
    synthetic: bool
    label: int = 0
    """A checksum of its label."""


@dataclass
class Splits:
    entries: list[Entry] = field(default_factory=list)
    replaced: int = 0
    """Labels that gave way to another label of the same image."""
    shared: list[str] = field(default_factory=list)
    """Ids of images that were given in more than one split."""
    conflicting: list[str] = field(default_factory=list)
    """Ids of images that were given different labels on one date."""
    filled: list[str] = field(default_factory=list)
    """Splits that were empty, and so took a sample."""

    def problems(self) -> dict[str, str]:
        """By the name of the check that each fails."""
        problems = {}
        if self.filled:
            empty = " or ".join(self.filled)
            problems["splits_filled"] = (
                f"nothing fell in {empty}, so it took a table; add more data"
            )
        if self.shared:
            problems["splits_disjoint"] = (
                f"{len(self.shared):,} images are in two splits, such as {self.shared[0]}; they "
                "are not trained on"
            )
        if self.conflicting:
            problems["labels_agree"] = (
                f"{len(self.conflicting):,} images have different labels of the same date, such as "
                f"{self.conflicting[0]}; only one of them counts"
            )
        return problems


def assign_splits(candidates: Sequence[Candidate], fill: bool = True) -> Splits:
    given: dict[int, set[str | None]] = defaultdict(set)
    by_image: dict[str, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        given[candidate.entry.source].add(candidate.entry.split)
        by_image[candidate.entry.digest].append(candidate)
    has_real = not all(candidate.synthetic for candidate in candidates)

    splits, movable = Splits(replaced=len(candidates) - len(by_image)), []
    for _, rivals in sorted(by_image.items()):
        newest = max(rivals, key=lambda c: (c.arrival, _PRIORITY[c.entry.split], c.entry.row))
        # The newest label counts, but an image that was ever held out stays held out.
        strictest = max(rivals, key=lambda c: _PRIORITY[c.entry.split])
        if len({c.entry.split for c in rivals} - {None}) > 1:
            splits.shared.append(newest.id)
        if any(c.arrival == newest.arrival and c.label != newest.label for c in rivals):
            splits.conflicting.append(newest.id)
        if newest.synthetic and has_real:
            split = "train"
        else:
            split = _split_of(strictest.entry, given[strictest.entry.source])
            movable.append(len(splits.entries))
        splits.entries.append(replace(newest.entry, split=split))
    if fill:
        _fill_empty(splits, movable)
    return splits


def _split_of(entry: Entry, given: set[str | None]) -> str:
    if entry.split == "test" or (entry.split == "val" and "test" not in given):
        return "test"
    if entry.split == "val":
        return "val"
    place = int(entry.digest[:8], 16) / 2**32
    if place < _TEST_SHARE:
        return "train" if given & {"val", "test"} else "test"
    return "val" if place < _TEST_SHARE + _VAL_SHARE and not {"val", "test"} <= given else "train"


def _fill_empty(splits: Splits, movable: list[int]) -> None:
    """Takes the lowest hash of a split that can spare one: of train, if it can."""
    entries = splits.entries
    for empty in ("test", "val", "train"):
        members = {
            name: [n for n, e in enumerate(entries) if e.split == name] for name in _PRIORITY
        }
        if members[empty]:
            continue
        real = set(movable)
        spare = [n for s in ("train", "val", "test") if len(members[s]) > 1 for n in members[s]]
        if spare:
            taken = next((n for n in spare if n in real), spare[0])
            entries[taken] = replace(entries[taken], split=empty)
            splits.filled.append(empty)
