import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit

from ml.reading.images import decode_image
from ml.recipes.table.data.shards import Sample
from ml.recipes.table.grid import structure_examples
from ml.recipes.table.grid.encoder import pool_axes
from ml.recipes.table.grid.pretraining import Beit
from ml.recipes.table.grid.settings import BeitSettings, StructureSettings
from ml.recipes.table.grid.split_merge import SplitMerge
from ml.recipes.table.grid.stages import as_splitter
from ml.recipes.table.grid.structure_examples import GridExamples
from ml.recipes.table.pretraining.masking import block_mask
from ml.recipes.table.synthetic import generate
from ml.tables.cells import Cell
from ml.tables.grid.split_merge import (
    count_header_rows,
    find_lines,
    header_logits,
    join_slots,
    padded,
    read_grid,
)
from ml.tables.pixels.grid_lines import (
    NoGrid,
    cell_numbers,
    grid_axes,
    merges,
    visible_grid,
)
from ml.tables.pixels.images import text_height
from ml.tables.table import Table
from tests.recipes.table.strategies import grids


@given(grids())
def test_true_merges_give_the_table_back(table):
    assert join_slots(merges(cell_numbers(table)) * 2 - 1, table.header_rows) == table


@pytest.mark.parametrize("number", range(12))
def test_perfect_outputs_decode_to_the_labels_grid(number, monkeypatch):
    monkeypatch.setattr(structure_examples, "_KEPT_WHOLE", 1)
    data, table = generate(number)
    grey = decode_image(data).convert("L")
    sample = Sample("", data, [0, 0, *grey.size], text_height(grey), table.to_json())
    np.random.seed(number)
    example = GridExamples([sample])[0]
    logits = {
        k: logit(example[k].numpy().clip(1e-4, 1 - 1e-4))
        for k in ("row_lines", "column_lines", "header")
    }
    ys, xs = (
        find_lines(logits[k], size).places for k, size in zip(logits, example["size"], strict=False)
    )
    assert (len(ys) - 1, len(xs) - 1) == (table.rows, table.columns)
    assert count_header_rows(header_logits(logits["header"], ys)) == table.header_rows


@given(st.integers(1, 700), st.integers(1, 90), st.integers(0, 99), st.sampled_from([None, 1]))
def test_any_weights_give_a_valid_table_at_any_size(height, width, seed, depth):
    torch.manual_seed(seed)
    model = SplitMerge(StructureSettings(encoder={"width": 4, "depth": 1}, hidden=4, depth=depth))
    for parameter in model.parameters():
        parameter.data.normal_()
    ink = padded(torch.rand(height, width).numpy())
    grid = read_grid(as_splitter(model), ink, height, width)
    table, ys, xs, confidences = grid.table, grid.ys, grid.xs, grid.confidences
    assert (table.rows, table.columns, len(table.cells)) == (
        len(ys) - 1,
        len(xs) - 1,
        len(confidences),
    )
    assert (np.diff(ys) > 0).all() and (np.diff(xs) > 0).all()


def test_the_hand_written_gradient_of_the_summary_is_right():
    features = torch.randn(2, 3, 4, 5, dtype=torch.double).contiguous(
        memory_format=torch.channels_last
    )
    assert torch.autograd.gradcheck(pool_axes, features.requires_grad_())
    torch.testing.assert_close(
        pool_axes(features)[0], torch.cat([features.mean(3), features.amax(3)], 1).mT
    )


def test_lines_lie_in_the_gaps_between_text_boxes():
    boxes = [(2, 0, 10, 8), None, (50, 0, 60, 8), (70, 0, 80, 8)]
    table = Table(1, 4, tuple(Cell(0, n, text_box=box) for n, box in enumerate(boxes)))
    assert grid_axes(table, 90, 9)[1].lines.tolist() == [0, 20, 40, 65, 90]
    with pytest.raises(NoGrid):
        grid_axes(Table(1, 2, (Cell(0, 0), Cell(0, 1))), 90, 9)


def test_a_line_that_every_cell_crosses_is_not_taught():
    table = Table(3, 1, (Cell(0, 0, rowspan=2), Cell(2, 0)), header_rows=2)
    assert visible_grid(table) == Table(2, 1, (Cell(0, 0), Cell(1, 0)), header_rows=1)


def test_beit_cannot_see_what_is_masked():
    np.random.seed(0)
    masks = torch.from_numpy(block_mask((8, 8), 0.4))[None]
    assert masks.float().mean().item() == pytest.approx(0.4, abs=0.06)
    hidden = masks.repeat_interleave(8, 1).repeat_interleave(8, 2)
    model, image = Beit(BeitSettings(), 5), torch.rand(1, 3, 64, 64)
    assert torch.equal(model(image, masks), model(image.masked_fill(hidden, 0), masks))
    assert not torch.equal(model(image, masks), model(image.masked_fill(~hidden, 0), masks))
