from collections import Counter
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ml.engine import Context, TrainConfig
from ml.engine.recipe.runtime import Runtime
from ml.engine.training.batches import BatchOrder, make_loader, validation_pieces


def ranks(world_size, seed=0):
    return [Context(Path(), rank=r, world_size=world_size, _seed=seed) for r in range(world_size)]


@given(
    st.integers(1, 40), st.integers(1, 9), st.integers(1, 4), st.integers(1, 9), st.integers(0, 39)
)
def test_a_step_has_the_same_samples_on_any_devices_and_after_any_resume(
    samples, batch_size, world_size, micro, start
):
    whole = list(BatchOrder(samples, TrainConfig(batch_size=batch_size), 40, ranks(1)[0]))
    config = TrainConfig(batch_size=batch_size, micro_batch_size=micro)
    steps = [Counter() for _ in range(start, 40)]
    weights = 0
    for context in ranks(world_size):
        order = BatchOrder(samples, config, 40, context)
        order.start = start
        shares = order.division.shares(batch_size)
        for number, piece in enumerate(order):
            step, part = divmod(number, len(shares))
            assert 1 <= len(piece) <= micro
            steps[step].update(piece if shares[part].weight else [])
        weights += sum(share.weight for share in shares) / len(shares)
    assert steps == [Counter(batch) for batch in whole[start:]]
    assert weights / world_size == pytest.approx(1)


@pytest.mark.parametrize("sizes", [None, list(range(100))])
def test_each_epoch_has_every_sample_once(sizes):
    order = BatchOrder(100, TrainConfig(batch_size=4), 75, ranks(1)[0], sizes)
    assert Counter(index for batch in order for index, _ in batch) == dict.fromkeys(range(100), 3)


def test_sizes_put_like_samples_together():
    order = BatchOrder(128, TrainConfig(batch_size=4), 32, ranks(1)[0], list(range(128)))
    assert all(max(batch)[0] - min(batch)[0] == 3 for batch in order)


def test_the_seed_decides_the_order():
    first, second = (list(BatchOrder(50, TrainConfig(), 2, ranks(1, s)[0])) for s in (0, 1))
    assert first != second


@given(st.integers(1, 50), st.integers(1, 9), st.integers(1, 5), st.none() | st.integers(1, 4))
def test_validation_takes_each_sample_once(samples, batch_size, world_size, limit):
    config = TrainConfig(batch_size=batch_size, val_batches=limit)
    pieces = [
        p for context in ranks(world_size) for p in validation_pieces(samples, config, context)
    ]
    indices = [index for piece in pieces for index, _ in piece]
    assert len(indices) == len(set(indices)) == min(samples, (limit or samples) * batch_size)


def test_loader_processes_deliver_tensors_of_any_size_and_kind(tmp_path):
    data = [torch.rand(3), torch.rand(600, 600), torch.rand(3).bfloat16(), torch.tensor(True)]
    context = Context(tmp_path, runtime=Runtime(workers=1))
    [batch] = make_loader(data, [[(index, 0) for index in range(4)]], list, context)
    torch.testing.assert_close(batch, data, atol=0, rtol=0)
