import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.recipes.table.formats.pubtabnet import parse_table
from ml.tables.cells import Cell, InvalidTable
from ml.tables.table import Table
from ml.tables.tokens import TAGS, pair_tags, split_tokens
from tests.recipes.table.strategies import grids, pubtabnet_html


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([Cell(0, 0)], "no cell covers row 1, column 2"),
        ([Cell(0, 0, colspan=2), Cell(0, 1)], "overlaps another cell"),
        ([Cell(0, 0), Cell(0, 1, rowspan=2)], "reaches outside the 1 × 2 grid"),
    ],
)
def test_cells_must_cover_the_grid_exactly(cells, message):
    with pytest.raises(InvalidTable, match=message):
        Table(1, 2, tuple(cells))


@pytest.mark.parametrize(
    "fields",
    [
        {"rowspan": 0},
        {"box": (5, 0, 1, 1)},
        {"text_box": (0, 0, float("nan"), 1)},
        {"marks": ((0, "<b>"),)},
        {"text": "\ud800"},
    ],
)
def test_a_cell_refuses_nonsense(fields):
    with pytest.raises(InvalidTable):
        Cell(0, 0, **fields)


def test_literal_text_and_styles_stay_apart_in_html():
    bold = Cell(0, 0, colspan=2, text="R&D <b>", marks=((0, "<b>"), (3, "</b>")))
    table = Table(2, 2, (Cell(1, 1), Cell(1, 0, text="007"), bold), header_rows=1)
    assert table.to_html() == (
        '<table><thead><tr><td colspan="2"><b>R&amp;D</b> &lt;b&gt;</td></tr></thead>'
        "<tbody><tr><td>007</td><td></td></tr></tbody></table>"
    )
    assert Table.from_json(table.to_json()) == table


@given(st.lists(st.sampled_from([*TAGS, "a", "<"])))
def test_any_tokens_can_be_mended_into_a_cell(tokens):
    paired = list(pair_tags(tokens))
    text, marks = split_tokens(paired)
    assert Cell(0, 0, text=text, marks=marks).tokens == paired
    assert text == "".join(token for token in tokens if token not in TAGS)


@given(grids())
def test_any_grid_survives_pubtabnets_tokens(table):
    assert parse_table(pubtabnet_html(table)) == table
