"""Which split each sample is in.

A source's own splits are kept, and what is missing is carved from train by the input's hash. So a
sample keeps its split as the data grows and as its label is corrected. Samples of one group go by
the group's hash instead, and always stay together. Copies of held-out samples are left out.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Generic, TypeVar

TEST_SHARE, VAL_SHARE = 0.1, 0.05
PRIORITY = {"test": 3, "val": 2, "train": 1, None: 0}


@dataclass(frozen=True, slots=True)
class Placed:
    row: int
    digest: str
    """Of the input alone, and not of its label."""
    split: str | None
    source: int = field(default=0, kw_only=True)
    """Which entry of the source it came from."""
    group: str = field(default="", kw_only=True)
    """A digest of what it shares with the samples that must be in its split, if there are any."""
    aliases: tuple[str, ...] = field(default=(), kw_only=True)
    """Other ids by which a model may know it."""

    @property
    def ids(self) -> set[str]:
        return {self.digest, self.group, *self.aliases} - {""}

    @property
    def unit(self) -> str | int:
        """Equal for samples that can only change their split together."""
        return self.group or self.row


Kind = TypeVar("Kind", bound=Placed)
FindCopies = Callable[[Sequence[Kind], Sequence[Kind]], Iterable[tuple[Kind, Kind]]]
"""Given some samples and the held-out ones: pairs of a sample and a held-out one that it copies."""


@dataclass(frozen=True, slots=True)
class Submission(Generic[Kind]):
    placed: Kind
    """With the split that its source gave it, if any."""
    id: str
    arrival: str
    synthetic: bool
    label: int = 0
    """A checksum of its label."""
    is_reserved: bool = False
    """It was made for its split: nothing is carved from it, and it says nothing of its source."""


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
    copies: list[tuple[str, str]] | None = None
    """The id of each copy that was left out, and of its held-out original. None if not sought."""

    def counts(self) -> dict[str, int]:
        """How many samples each split has."""
        counts = Counter(placed.split for placed in self.index)
        return {split: counts[split] for split in ("train", "val", "test")}

    def unit_count(self) -> int:
        return len({placed.unit for placed in self.index})

    def problems(self) -> dict[str, str]:
        """By the name of the check that each fails."""
        problems = {}
        if self.filled:
            empty = " or ".join(dict.fromkeys(self.filled))
            problems["splits_filled"] = (
                f"nothing fell in {empty}, so it took a sample; add more {self.noun}"
            )
        if self.shared:
            problems["splits_disjoint"] = (
                f"{len(self.shared):,} {self.noun} are in two splits, such as {self.shared[0]}; "
                "they are not trained on"
            )
        if self.copies:
            shared = f"{problems['splits_disjoint']}. " if self.shared else ""
            problems["splits_disjoint"] = shared + describe_copies(self.copies, self.noun)
        if self.conflicting:
            problems["labels_agree"] = (
                f"{len(self.conflicting):,} {self.noun} have different labels of one date, such "
                f"as {self.conflicting[0]}; only one of them counts"
            )
        return problems


def describe_copies(copies: Sequence[tuple[str, str]], noun: str) -> str:
    pairs = "".join(f"\n  {copy} is a copy of {original}" for copy, original in copies[:5])
    more = f"\n  and {len(copies) - 5:,} more" if len(copies) > 5 else ""
    return (
        f"{len(copies):,} {noun} are copies of held-out ones, and are not trained on:{pairs}{more}"
    )


def assign_splits(
    submissions: Sequence[Submission[Kind]],
    noun: str = "samples",
    fill: bool = True,
    merge: bool = True,
) -> Splits[Kind]:
    """With `merge`, equal inputs are one sample with its newest label; without, each one counts."""
    given: dict[int, set[str | None]] = defaultdict(set)
    for submission in submissions:
        if not submission.is_reserved:
            given[submission.placed.source].add(submission.placed.split)
    has_real = not all(s.synthetic or s.is_reserved for s in submissions)
    reserved = {s.placed.split for s in submissions if s.is_reserved}

    splits = Splits[Kind](noun)
    by_input = sorted(submissions, key=lambda s: s.placed.digest)
    for _, equal in groupby(by_input, lambda s: s.placed.digest if merge else s.placed.row):
        rivals = list(equal)
        splits.replaced += len(rivals) - 1
        newest = max(rivals, key=lambda s: (s.arrival, PRIORITY[s.placed.split], s.placed.row))
        # The newest label counts, but a sample that was ever held out stays held out.
        ordinary = [s for s in rivals if not s.is_reserved or s.placed.split == "test"]
        strictest = max(ordinary or rivals, key=lambda s: PRIORITY[s.placed.split])
        if len({s.placed.split for s in rivals} - {None}) > 1:
            splits.shared.append(newest.id)
        if any(s.arrival == newest.arrival and s.label != newest.label for s in rivals):
            splits.conflicting.append(newest.id)
        if newest.synthetic and has_real:
            split: str | None = "train"
        elif strictest.is_reserved:
            split = strictest.placed.split
        else:
            split = _split_of(strictest.placed, given[strictest.placed.source])
            if newest.synthetic and split in reserved:
                split = "train"
        splits.index.append(replace(newest.placed, split=split))
    _unite_groups(splits, submissions)
    if fill:
        _fill_empty(splits, submissions)
    return splits


def stratify(splits: Splits[Kind], submissions: Sequence[Submission[Kind]]) -> None:
    """Hashes alone can leave a rare class out of a split. Each carved split then gets one of it.

    Groups are moved only into train, as one that left it could take another class along.
    """
    by_row = {s.placed.row: s for s in submissions}
    index = splits.index
    given = {submission.placed.split for submission in submissions}
    carved = [split for split in ("test", "val") if is_carved(split, given)]
    has_real = not all(submission.synthetic for submission in submissions)
    classes = defaultdict(list)
    for place, placed in enumerate(index):
        submission = by_row[placed.row]
        is_free = submission.placed.split in (None, "train") and placed.split in ("train", *carved)
        if is_free and not (submission.synthetic and has_real):
            classes[submission.label].append(place)
    has_groups = any(placed.group for placed in index)
    for places in classes.values():
        for wanted in ("train",) if has_groups else ("train", *carved):
            counts = Counter(index[place].split for place in places)
            fullest, count = counts.most_common(1)[0]
            if not counts[wanted] and (count > 1 or wanted == "train"):
                taken = next(place for place in places if index[place].split == fullest)
                if not has_groups or _can_spare(index, fullest):
                    _move(index, taken, wanted)


def is_carved(split: str, given: set[str | None]) -> bool:
    """A source's only held-out split serves as test, so val is carved unless it gives both."""
    return len(given & {"val", "test"}) < (1 if split == "test" else 2)


def _split_of(placed: Placed, given: set[str | None]) -> str:
    if placed.split == "test" or (placed.split == "val" and "test" not in given):
        return "test"
    if placed.split == "val":
        return "val"
    place = int((placed.group or placed.digest)[:8], 16) / 2**32  # evenly from 0 to 1
    if place < TEST_SHARE:
        return "test" if is_carved("test", given) else "train"
    return "val" if place < TEST_SHARE + VAL_SHARE and is_carved("val", given) else "train"


def _unite_groups(splits: Splits[Kind], submissions: Sequence[Submission[Kind]]) -> None:
    """A group that its sources spread over several splits goes to the most held-out of them."""
    strictest: dict[str, str | None] = {}
    for placed in splits.index:
        if placed.group and PRIORITY[placed.split] > PRIORITY[strictest.get(placed.group)]:
            strictest[placed.group] = placed.split
    moved = set()
    for place, placed in enumerate(splits.index):
        if placed.group and placed.split != strictest[placed.group]:
            splits.index[place] = replace(placed, split=strictest[placed.group])
            moved.add(placed.row)
    splits.shared += [s.id for s in submissions if s.placed.row in moved and s.placed.split]


def _fill_empty(splits: Splits[Kind], submissions: Sequence[Submission[Kind]]) -> bool:
    """Takes the lowest hash of a split that can spare one: of train, if it can. True if it did."""
    index = splits.index
    before = len(splits.filled)
    reserved = {s.placed.row for s in submissions if s.is_reserved}
    for empty in ("test", "val", "train"):
        if any(placed.split == empty for placed in index):
            continue
        real = {submission.placed.row for submission in submissions if not submission.synthetic}
        donors = [split for split in ("train", "val", "test") if _can_spare(index, split)]
        spare = [n for split in donors for n, placed in enumerate(index) if placed.split == split]
        free = [n for n in spare if index[n].row not in reserved]
        if free or empty == "test":  # a reserved sample is the last resort, and never for test
            spare = free
        if spare:
            _move(index, next((n for n in spare if index[n].row in real), spare[0]), empty)
            splits.filled.append(empty)
    return len(splits.filled) > before


def _can_spare(index: list[Kind], split: str | None) -> bool:
    return len({placed.unit for placed in index if placed.split == split}) > 1


def _move(index: list[Kind], place: int, split: str) -> None:
    """Moves the sample at `place` into `split`, with the rest of its group."""
    group = index[place].group
    members = [n for n, placed in enumerate(index) if placed.group == group] if group else [place]
    for number in members:
        index[number] = replace(index[number], split=split)


def leave_out_copies(
    splits: Splits[Kind],
    submissions: Sequence[Submission[Kind]],
    find: FindCopies[Kind],
    fill: bool,
) -> None:
    """Copies of each other form a family, of which only the most held-out members stay.

    So no sample ever moves because a copy has arrived. With `fill`, a split that this empties takes
    a sample, whose copies are then left out too.
    """
    splits.copies = splits.copies or []
    while True:
        held_out = [placed for placed in splits.index if placed.split != "train"]
        pairs = find(splits.index, held_out) if held_out else ()
        for copy, original in _part_families(splits, pairs):
            splits.copies.append((submissions[copy.row].id, submissions[original.row].id))
        if not (fill and _fill_empty(splits, submissions)):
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
