"""The rules of `ml.datasets.splits`, and those of `id` and `test_days`, on arrays of all rows."""

from dataclasses import dataclass, field

import numpy as np

from ml.datasets.digests import among, different
from ml.datasets.splits import TEST_SHARE, VAL_SHARE, Placed, Splits, is_carved
from ml.recipes.ranking.rows import REPLACED, SPLITS, TEST, TRAIN, VAL, Rows
from ml.recipes.ranking.settings import Columns


@dataclass
class RowSplits(Splits[Placed]):
    """It has no `index`."""

    sizes: dict[str, int] = field(default_factory=dict)
    units: int = 0
    """How many can change their split by themselves, counted up to 3."""

    def counts(self) -> dict[str, int]:
        return self.sizes

    def unit_count(self) -> int:
        return self.units


def split_rows(
    rows: Rows, columns: Columns, tested: set[str], places: list[str], fill: bool
) -> RowSplits:
    """Sets `rows.splits`. `tested` has the dates of `test_days`, and `places` each file's name."""
    result = RowSplits("records")
    has_real = any(
        n and not file.is_synthetic for file, n in zip(rows.files, rows.counts, strict=True)
    )
    by_day = [file.date in tested for file in rows.files]
    named = {file.split for file, count in zip(rows.files, rows.counts, strict=True) if count}
    named |= {"test"} if tested else set()
    codes = {"test": TEST, "val": VAL if "test" in named else TEST}
    given = [codes.get(file.split or "", TRAIN) for file in rows.files]
    splits, units = rows.by_file(given, np.int8), rows.array("units")
    is_free = splits == TRAIN
    if has_real:
        is_free &= ~rows.by_file([file.is_synthetic for file in rows.files], bool)
    if is_carved("val", named):
        is_low = units < _share(TEST_SHARE + VAL_SHARE)
        splits[is_free & is_low & (units >= _share(TEST_SHARE))] = VAL
    if is_carved("test", named):
        splits[is_free & (units < _share(TEST_SHARE))] = TEST
    if (columns.unit_columns or columns.id) and any(given):
        before = splits.copy()
        for split in (VAL, TEST):  # a unit that lies in several goes to the most held-out
            splits[among(units, different(units[before == split])) & (splits < split)] = split
        moved = np.searchsorted(np.cumsum(rows.counts), (splits != before).nonzero()[0], "right")
        result.shared = [places[number] for number in moved if rows.files[number].split]
    is_late = rows.by_file(by_day, bool)
    splits[is_late] = TEST
    if columns.id:
        splits[_replaced(rows)] = REPLACED
        result.replaced = int(np.count_nonzero(splits == REPLACED))
    if fill:
        _fill_empty(splits, units, ~is_late, bool(columns.unit_columns), result)
    rows.splits = splits
    result.sizes = {name: int(np.count_nonzero(splits == n)) for n, name in enumerate(SPLITS)}
    is_enough = len(different(units[:1000])) >= 3 or not columns.unit_columns
    result.units = sum(result.sizes.values()) if is_enough else len(different(units))
    return result


def _share(share: float) -> np.uint64:
    """The first id that is not among this share of all, which goes by their first 32 bits."""
    return np.uint64(int(np.ceil(share * 2**32)) << 32)


def _replaced(rows: Rows) -> np.ndarray:
    """The numbers of the rows whose id comes again: on a later date, or further on."""
    ordered = rows.array("ids")
    ordered.sort()
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return np.zeros(0, int)
    ids = rows.array("ids")
    rivals = (among(ids, repeated) & rows.array("has_id")).nonzero()[0]
    files = np.searchsorted(np.cumsum(rows.counts), rivals, "right")
    _, dates = np.unique([file.date for file in rows.files], return_inverse=True)
    rivals = rivals[np.lexsort((dates[files], ids[rivals]))]
    return rivals[:-1][ids[rivals[:-1]] == ids[rivals[1:]]]


def _fill_empty(
    splits: np.ndarray, units: np.ndarray, may_move: np.ndarray, together: bool, result: RowSplits
) -> None:
    """Takes the lowest hash of a split that can spare one: of train, if it can."""
    for empty in (TEST, VAL, TRAIN):
        for donor in () if (splits == empty).any() else (TRAIN, VAL, TEST):
            spare = ((splits == donor) & may_move).nonzero()[0]
            lowest = spare[units[spare] == units[spare].min(initial=2**64 - 1)]
            taken = lowest if together else lowest[:1]
            if len(taken) < len(spare):
                splits[taken] = empty
                result.filled.append(SPLITS[empty])
                break
