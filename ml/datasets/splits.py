"""Which split each sample is in.

A source's own splits are kept, and what is missing is carved from train by the input's hash. So a
sample keeps its split as the data grows and as its label is corrected.
"""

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
    placed: Kind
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
    index: list[Kind] = field(default_factory=list)
    """Each sample, with its split."""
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
    submissions: Sequence[Submission[Kind]],
    noun: str = "samples",
    fill: bool = True,
    merge: bool = True,
) -> Splits[Kind]:
    """With `merge`, equal inputs are one sample with its newest label; without, each one counts."""
    given: dict[int, set[str | None]] = defaultdict(set)
    by_input: dict[tuple[str, int], list[Submission[Kind]]] = defaultdict(list)
    for submission in submissions:
        given[submission.placed.source].add(submission.placed.split)
        by_input[submission.placed.digest, 0 if merge else submission.placed.row].append(submission)
    has_real = not all(submission.synthetic for submission in submissions)

    splits = Splits[Kind](noun, replaced=len(submissions) - len(by_input))
    movable = []
    for _, rivals in sorted(by_input.items()):
        newest = max(rivals, key=lambda s: (s.arrival, _PRIORITY[s.placed.split], s.placed.row))
        # The newest label counts, but a sample that was ever held out stays held out.
        strictest = max(rivals, key=lambda s: _PRIORITY[s.placed.split])
        if len({s.placed.split for s in rivals} - {None}) > 1:
            splits.shared.append(newest.id)
        if any(s.arrival == newest.arrival and s.label != newest.label for s in rivals):
            splits.conflicting.append(newest.id)
        if newest.synthetic and has_real:
            split = "train"
        else:
            split = _split_of(strictest.placed, given[strictest.placed.source])
            movable.append(len(splits.index))
        splits.index.append(replace(newest.placed, split=split))
    if fill:
        _fill_empty(splits, movable)
    return splits


def stratify(splits: Splits[Kind], submissions: Sequence[Submission[Kind]]) -> None:
    """Hashes alone can leave a rare class out of a split. Each carved split then gets one of it."""
    by_row = {s.placed.row: s for s in submissions}
    index = splits.index
    given = {submission.placed.split for submission in submissions}
    carved = [split for split in ("test", "val") if _is_carved(split, given)]
    has_real = not all(submission.synthetic for submission in submissions)
    classes = defaultdict(list)
    for place, placed in enumerate(index):
        submission = by_row[placed.row]
        is_free = submission.placed.split in (None, "train") and placed.split in ("train", *carved)
        if is_free and not (submission.synthetic and has_real):
            classes[submission.label].append(place)
    for places in classes.values():
        for wanted in ("train", *carved):
            counts = Counter(index[place].split for place in places)
            fullest, count = counts.most_common(1)[0]
            if not counts[wanted] and (count > 1 or wanted == "train"):
                taken = next(place for place in places if index[place].split == fullest)
                index[taken] = replace(index[taken], split=wanted)


def _is_carved(split: str, given: set[str | None]) -> bool:
    """A source's only held-out split serves as test, so val is carved unless it gives both."""
    return len(given & {"val", "test"}) < (1 if split == "test" else 2)


def _split_of(placed: Placed, given: set[str | None]) -> str:
    if placed.split == "test" or (placed.split == "val" and "test" not in given):
        return "test"
    if placed.split == "val":
        return "val"
    place = int(placed.digest[:8], 16) / 2**32
    if place < _TEST_SHARE:
        return "test" if _is_carved("test", given) else "train"
    return "val" if place < _TEST_SHARE + _VAL_SHARE and _is_carved("val", given) else "train"


def _fill_empty(splits: Splits[Kind], movable: list[int]) -> None:
    """Takes the lowest hash of a split that can spare one: of train, if it can."""
    index = splits.index
    for empty in ("test", "val", "train"):
        members = {name: [n for n, p in enumerate(index) if p.split == name] for name in _PRIORITY}
        if members[empty]:
            continue
        real = set(movable)
        spare = [n for s in ("train", "val", "test") if len(members[s]) > 1 for n in members[s]]
        if spare:
            taken = next((n for n in spare if n in real), spare[0])
            index[taken] = replace(index[taken], split=empty)
            splits.filled.append(empty)
