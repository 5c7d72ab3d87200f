"""No table's or strip's result depends on what shares its batch."""

import numpy as np
import pytest
import torch

from ml.reading.images import decode_image
from ml.recipes.table.data.shards import Sample
from ml.recipes.table.grid import encoder, structure_examples
from ml.recipes.table.grid.settings import StructureSettings
from ml.recipes.table.grid.split_merge import SplitMerge
from ml.recipes.table.grid.structure_examples import GridExamples
from ml.recipes.table.grid.structure_losses import batch_losses
from ml.recipes.table.grid.text_reader import DeepReader, ctc_losses
from ml.recipes.table.synthetic import generate
from ml.tables.grid.ctc import stack_strips
from ml.tables.pixels.images import text_height

SMALL = StructureSettings(encoder={"width": 4, "depth": 1, "hidden": 4}, hidden=4)
DEEP = StructureSettings(
    encoder={"width": 4, "depth": 2, "hidden": 4, "coarse_width": 6}, hidden=8, depth=2
)


def samples(count):
    found = []
    for data, table in map(generate, range(count)):
        grey = decode_image(data).convert("L")
        found.append(Sample("", data, [0, 0, *grey.size], text_height(grey), table.to_json()))
    return found


def loss_and_gradient(model, batches):
    model.zero_grad()
    loss = sum(sum(batch_losses(model, batch).values()) for batch in batches) / len(batches)
    loss.backward()
    return loss.detach(), torch.cat([p.grad.flatten() for p in model.parameters()])


@pytest.mark.parametrize("settings", [SMALL, DEEP])
@pytest.mark.parametrize("padded", [False, True], ids=["as on a CPU", "as on a GPU"])
def test_a_batch_of_tables_gives_the_mean_of_their_own_gradients(settings, padded, monkeypatch):
    torch.manual_seed(0)
    np.random.seed(0)
    model, examples = SplitMerge(settings), GridExamples(samples(4))
    batch = [examples[index] for index in range(4)]
    assert len({example["ink"].shape for example in batch}) > 2
    alone = loss_and_gradient(model, [[example] for example in batch])
    monkeypatch.setattr(encoder, "looks_one_by_one", lambda _: not padded)
    torch.testing.assert_close(loss_and_gradient(model, [batch]), alone, atol=2e-4, rtol=1e-3)


def test_a_batch_of_pages_alone_still_gives_every_weight_a_gradient(monkeypatch):
    monkeypatch.setattr(structure_examples, "_PAGES", 1)
    np.random.seed(0)
    examples = GridExamples(samples(6), with_prose=True)
    batch = [examples[index] for index in range(6)]
    assert all(example["prose"].any() and "grid" not in example for example in batch)
    assert loss_and_gradient(SplitMerge(DEEP), [batch])[1].isfinite().all()


def test_rows_are_cut_out_of_a_table_together_with_their_labels(monkeypatch):
    monkeypatch.setattr(structure_examples, "_KEPT_HEIGHT", (40, 60))
    np.random.seed(0)
    tables, shortened = samples(20), 0
    for index, sample in enumerate(tables):
        example = GridExamples(tables)[index]
        label = example["grid"]
        assert label.axes[0].lines[-1] == example["size"][0]
        assert (
            len(label.axes[0].lines) - 1 == len(label.cells) and np.diff(label.lines[0]).min() >= 0
        )
        shortened += len(label.cells) < sample.label().rows
    assert shortened > 5


def test_a_strip_reads_the_same_beside_a_longer_one():
    torch.manual_seed(0)
    reader, rng = DeepReader(12, 16, 5), np.random.default_rng(0)
    short, long = (rng.integers(256, size=(20, width), dtype=np.uint8) for width in (31, 150))
    alone, together = (
        reader(*map(torch.from_numpy, stack_strips(strips))) for strips in ([short], [short, long])
    )
    torch.testing.assert_close(together[0, :15], alone[0, :15], atol=1e-4, rtol=1e-4)


def test_ctc_on_a_strips_own_tokens_is_ctc_on_all_of_them():
    torch.manual_seed(0)
    logits = torch.randn(4, 12, 30, requires_grad=True)
    frames, lengths = torch.tensor([12, 7, 9, 2]), torch.tensor([5, 0, 3, 3])
    ids = torch.tensor([4, 4, 9, 4, 29, 1, 2, 1, 5, 6, 7])  # the last three cannot fit
    shares = logits.log_softmax(2).transpose(0, 1)
    plain = torch.nn.functional.ctc_loss(shares, ids, frames, lengths, 0, "none", True)
    own = ctc_losses(logits, frames, ids, lengths)
    torch.testing.assert_close(own, plain)
    weights = torch.tensor([1.0, 2.0, 3.0, 4.0])
    gradients = [torch.autograd.grad(losses @ weights, logits)[0] for losses in (own, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
