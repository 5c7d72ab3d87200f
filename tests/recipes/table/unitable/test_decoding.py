from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ml.recipes.table.synthetic import generate as draw
from ml.recipes.table.unitable.decoding import generate
from ml.recipes.table.unitable.grammars import BoxGrammar, StructureGrammar
from ml.recipes.table.unitable.matching import match_boxes
from ml.recipes.table.unitable.network import Beit, EncoderDecoder, resize_positions
from ml.recipes.table.unitable.sequences import (
    BASE_TOKENS,
    END,
    TokenList,
    is_filled,
    structure_tokens,
    text_boxes,
)
from ml.recipes.table.unitable.settings import BeitSettings, EncoderSettings, SequenceSettings
from ml.tables.cells import Cell
from ml.tables.table import Table
from tests.recipes.table.strategies import tables

STRUCTURE, BOXES = (TokenList(BASE_TOKENS[part]) for part in ("structure", "bbox"))


def bare(table):
    cells = (Cell(c.row, c.column, c.rowspan, c.colspan) for c in table.cells)
    return replace(table, cells=tuple(cells))


class EndsAfter:
    def __init__(self, length):
        self.left = length

    def allowed(self):
        return (np.arange(12) == END) == (self.left == 0)

    def take(self, token):
        self.left -= 1


@torch.no_grad()
def test_cached_batches_give_the_tokens_of_the_uncached_loop():
    torch.manual_seed(0)
    encoder = EncoderSettings(width=32, heads=4, depth=1)
    model = EncoderDecoder(
        SequenceSettings(encoder=encoder, decoder_depth=2, max_tokens=30), 12
    ).eval()
    for layer in model.layers:
        layer.multihead_attn.in_proj_bias.normal_(std=0.2)
        layer.multihead_attn.out_proj.weight *= 20  # so that each image gives its own sequence
    memory, lengths = torch.randn(6, 5, 32), [9, 0, 40, 9, 20, 3]
    results = generate(model, memory, 7, [EndsAfter(length) for length in lengths])
    for own, length, result in zip(memory, lengths, results, strict=True):
        tokens = [7]
        for step in range(min(length, 29)):
            logits = model.logits(model.decode(own[None], torch.tensor([tokens])))[0, -1]
            tokens.append(int(logits.index_fill(0, torch.tensor(END), -torch.inf).argmax()))
            chance = float(logits.softmax(0)[tokens[-1]])
            assert result.chances[step] == pytest.approx(chance, abs=1e-4)
        assert (result.tokens, result.cut_off) == (tokens[1:], length == 40)
    assert len({tuple(result.tokens[:3]) for result in results}) > 3


@given(tables())
def test_the_grammar_allows_every_valid_table_and_gives_it_back(table):
    grammar = StructureGrammar(STRUCTURE)
    for token in (tokens := STRUCTURE.encode(structure_tokens(table))):
        assert grammar.allowed()[token]
        grammar.take(token)
    result, filled = grammar.result([1.0] * len(tokens))
    assert grammar.allowed()[END] and bare(result) == bare(table)
    assert filled == list(map(is_filled, table.cells))


@given(st.randoms(use_true_random=False), st.integers(1, 200))
def test_any_allowed_tokens_make_a_valid_table_wherever_they_are_cut_off(rng, limit):
    structure, boxes, cells = StructureGrammar(STRUCTURE), BoxGrammar(BOXES, (32, 48)), 0
    for grammar in (structure, boxes):
        for _ in range(limit):
            if (token := rng.choice(np.flatnonzero(grammar.allowed()).tolist())) == END:
                break
            grammar.take(token)
            cells += grammar is structure and STRUCTURE.tokens[token].endswith("</td>")
    table, filled = structure.result([0.5] * limit)
    assert sum(cell.confidence > 0 for cell in table.cells) == cells
    found = boxes.result((480, 64))
    matched, left_over = match_boxes(table, filled, found, (480, 64))
    assert sum(bool(cell.text_box) for cell in matched.cells) + left_over == len(found)


@pytest.mark.parametrize("number", range(12))
def test_a_missed_or_doubled_box_shifts_no_other(number):
    label = draw(number)[1]
    boxes, filled = text_boxes(label), list(map(is_filled, label.cells))
    size = tuple(side + 10 for side in label.cells[-1].box[2:])
    missed = boxes.pop(len(boxes) // 3)
    boxes.insert(-2, boxes[-2])
    table, left_over = match_boxes(bare(label), filled, boxes, size)
    expected = [None if cell.text_box == missed else cell.text_box for cell in label.cells]
    assert ([cell.text_box for cell in table.cells], left_over) == (expected, 1)


def test_a_box_without_a_table_is_left_over():
    assert match_boxes(Table(0, 0, ()), [], [(0, 0, 1, 1)], (9, 9))[1] == 1


def test_positions_are_resized_in_two_dimensions():
    places = torch.stack(torch.meshgrid(torch.arange(28.0), torch.arange(28.0), indexing="ij"), 2)
    resized = resize_positions(places, (7, 28))
    assert torch.equal(resized[:, :, 1], places[:7, :, 1])
    assert torch.equal(resized[:, :, 0], places[:7, :, 0] * 4 + 1.5)


@pytest.mark.parametrize("stem", ["linear", "conv", "resnet18"])
def test_beit_cannot_see_what_is_masked_through_any_stem(stem):
    encoder = EncoderSettings(stem=stem, width=16, heads=2, depth=1)
    model, image = Beit(BeitSettings(crop=64, encoder=encoder), 5).eval(), torch.rand(1, 3, 64, 64)
    masks = torch.eye(4, dtype=torch.bool)[None]
    hidden = masks.repeat_interleave(16, 1).repeat_interleave(16, 2)
    assert torch.equal(model(image, masks), model(image.masked_fill(hidden, 0), masks))
    assert not torch.equal(model(image, masks), model(image.masked_fill(~hidden, 0), masks))
