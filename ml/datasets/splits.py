"""Which split each sample is in.

A source's own splits are kept, and what is missing is carved from train by the input's hash. So a
sample keeps its split as the data grows and as its label is corrected.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

_TEST_SHARE, _VAL_SHARE = 0.1, 0.05
_PRIORITY = {"test": 3, "val": 2, "train": 1, None: 0}


@dataclass(frozen=True, slots=True)
class Placed:
    row: int
    digest: str
    """Of the input alone, and not of its label."""
    split: str | None
    source: int = field(default=0, kw_only=True)
    """Which entry of the source it came from."""


Kind = TypeVar("Kind", bound=Placed)


@dataclass(frozen=True, slots=True)
class Submission(Generic[Kind]):
    entry: Kind
    """With the split that its source gave it, if any."""
    id: str
    arrival: str
    synthetic: bool
    label: int = 0
    """A checksum of its label."""


@dataclass
class Splits(Generic[Kind]):
    noun: str
    """What messages call the samples."""
    entries: list[Kind] = field(default_factory=list)
    replaced: int = 0
    """Labels that gave way to another label of the same input."""
    shared: list[str] = field(default_factory=list)
    """Ids of samples that were given in more than one split."""
    conflicting: list[str] = field(default_factory=list)
    """Ids of samples that were given different labels on one date."""
    filled: list[str] = field(default_factory=list)
    """Splits that were empty, and so took a sample."""

    def problems(self) -> dict[str, str]:
        """By the name of the check that each fails."""
        problems = {}
        if self.filled:
            empty = " or ".join(self.filled)
            problems["splits_filled"] = (
                f"nothing fell in {empty}, so it took a sample; add more {self.noun}"
            )
        if self.shared:
            problems["splits_disjoint"] = (
                f"{len(self.shared):,} {self.noun} are in two splits, such as {self.shared[0]}; "
                "they are not trained on"
            )
        if self.conflicting:
            problems["labels_agree"] = (
                f"{len(self.conflicting):,} {self.noun} have different labels of one date, such "
                f"as {self.conflicting[0]}; only one of them counts"
            )
        return problems


def assign_splits(
    candidates: Sequence[Submission[Kind]],
    noun: str = "samples",
    fill: bool = True,
    merge: bool = True,
) -> Splits[Kind]:
    """With `merge`, equal inputs are one sample with its newest label; without, each one counts."""
    given: dict[int, set[str | None]] = defaultdict(set)
    by_input: dict[tuple[str, int], list[Submission[Kind]]] = defaultdict(list)
    for candidate in candidates:
        given[candidate.entry.source].add(candidate.entry.split)
        by_input[candidate.entry.digest, 0 if merge else candidate.entry.row].append(candidate)
    has_real = not all(candidate.synthetic for candidate in candidates)

    splits, movable = Splits[Kind](noun, replaced=len(candidates) - len(by_input)), []
    for _, rivals in sorted(by_input.items()):
        newest = max(rivals, key=lambda c: (c.arrival, _PRIORITY[c.entry.split], c.entry.row))
        # The newest label counts, but a sample that was ever held out stays held out.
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


def stratify(splits: Splits[Kind], candidates: Sequence[Submission[Kind]]) -> None:
    """Hashes alone can leave a rare class out of a split. Each carved split then gets one of it."""
    by_row, entries = {c.entry.row: c for c in candidates}, splits.entries
    given = {candidate.entry.split for candidate in candidates}
    carved = ["test"] * given.isdisjoint({"val", "test"}) + ["val"] * (not {"val", "test"} <= given)
    has_real = not all(candidate.synthetic for candidate in candidates)
    classes = defaultdict(list)
    for place, entry in enumerate(entries):
        candidate = by_row[entry.row]
        is_free = candidate.entry.split in (None, "train") and entry.split in ("train", *carved)
        if is_free and not (candidate.synthetic and has_real):
            classes[candidate.label].append(place)
    for places in classes.values():
        for wanted in ("train", *carved):
            counts = Counter(entries[place].split for place in places)
            fullest, count = counts.most_common(1)[0]
            if not counts[wanted] and (count > 1 or wanted == "train"):
                taken = next(place for place in places if entries[place].split == fullest)
                entries[taken] = replace(entries[taken], split=wanted)


def _split_of(entry: Placed, given: set[str | None]) -> str:
    if entry.split == "test" or (entry.split == "val" and "test" not in given):
        return "test"
    if entry.split == "val":
        return "val"
    place = int(entry.digest[:8], 16) / 2**32
    if place < _TEST_SHARE:
        return "train" if given & {"val", "test"} else "test"
    return "val" if place < _TEST_SHARE + _VAL_SHARE and not {"val", "test"} <= given else "train"


def _fill_empty(splits: Splits[Kind], movable: list[int]) -> None:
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
