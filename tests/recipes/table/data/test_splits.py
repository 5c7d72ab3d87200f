import hashlib
from collections import Counter

import pytest

from ml.datasets.splits import Submission, assign_splits
from ml.recipes.table.data.shards import Sample, Samples, ShardRow, ShardWriter


def candidates(numbers, split=None, source=0, synthetic=False, arrival=""):
    digests = {n: hashlib.sha256(str(n).encode()).hexdigest() for n in numbers}
    return [
        Submission(ShardRow(n, d, split, source=source), str(n), arrival, synthetic)
        for n, d in digests.items()
    ]


def splits(*groups):
    return {
        placed.row: placed.split for placed in assign_splits([c for g in groups for c in g]).index
    }


def test_nothing_drifts_as_the_data_grows():
    before, after = splits(candidates(range(300))), splits(candidates(range(2000)))
    assert before.items() <= after.items()
    assert Counter(after.values()) == pytest.approx(
        {"train": 1700, "val": 100, "test": 200}, rel=0.2
    )


def test_a_sources_own_splits_are_kept_and_a_lone_val_is_the_test_set():
    train, val, test = (
        candidates(range(200), "train"),
        candidates([200], "val"),
        candidates([201], "test"),
    )
    assert Counter(splits(train, val, test).values()) == {"train": 200, "val": 1, "test": 1}
    result = splits(train, val)
    assert [row for row, split in result.items() if split == "test"] == [200]
    assert Counter(result.values())["val"] > 1


def test_beside_real_data_synthetic_data_only_trains():
    result = splits(candidates(range(3)), candidates(range(10, 200), source=1, synthetic=True))
    assert sorted(result[row] for row in range(3)) == ["test", "train", "val"]
    assert {result[row] for row in range(10, 200)} == {"train"}


def test_an_image_in_two_splits_is_reported_and_stays_held_out():
    result = assign_splits(
        candidates(range(50), "train", arrival="2026-02-01") + candidates([7], "test")
    )
    assert result.shared == ["7"]
    assert [placed.split for placed in result.index if placed.row == 7] == ["test"]


def test_shards_give_any_row_back(tmp_path):
    samples = [Sample(str(n), bytes([n % 256]), [0, 0, 1, 1], 9.0, None) for n in range(2051)]
    with ShardWriter(tmp_path) as shards:
        rows = [shards.add(sample) for sample in samples]
    assert len(list(tmp_path.glob("shard-*.parquet"))) == 3
    stored = Samples(tmp_path, [ShardRow(row, "", None) for row in rows])
    assert all(stored[n] == samples[n] for n in (2050, 0, 1023, 1024, 2047, 2048))
