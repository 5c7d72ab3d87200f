import hashlib
import random

import numpy as np
import pytest
from PIL import Image

from ml.reading.images import decode_image
from ml.recipes.table.synthetic import generate
from ml.recipes.table.synthetic.drawing import crop
from ml.recipes.table.synthetic.forms import form
from ml.recipes.table.synthetic.invoices import invoice
from ml.recipes.table.synthetic.rendering import render
from ml.recipes.table.synthetic.spreadsheets import spreadsheet
from ml.recipes.table.synthetic.statements import statement
from ml.recipes.table.synthetic.styles import RIGHT, Draft, Page, Style
from ml.recipes.table.synthetic.web import web_table
from ml.tables.cells import Cell
from ml.tables.pixels.grid_lines import has_grid, visible_grid
from ml.tables.pixels.images import paper_colour

BUSINESS_KINDS = [statement, invoice, form, spreadsheet, web_table]


@pytest.fixture(scope="module")
def drawn():
    return [(decode_image(data).convert("L"), table) for data, table in map(generate, range(150))]


def empty_bands(table):
    """Wholly empty rows, and wholly empty columns."""
    written = np.zeros((table.rows, table.columns), bool)
    for c in table.cells:
        written[c.row : c.row + c.rowspan, c.column : c.column + c.colspan] = bool(c.text)
    return np.flatnonzero(~written.any(1)), np.flatnonzero(~written.any(0))


def one_cell(text, **style):
    page = Page(family=0, size=20, scale=1, leading=24, pad_x=10, pad_y=5)
    image, table = render(Draft(page, cells=[(Cell(0, 0, text=text), Style(**style))]), margin=20)
    return np.asarray(image.convert("L")) < 128, table.cells[0]


def ink_box(ink):
    return Image.fromarray(ink).getbbox()


def test_a_number_always_gives_the_same_table():
    assert generate(5) == generate(5) != generate(6)


def test_simple_tables_say_what_they_said_in_the_first_release():
    html = "".join(generate(number, simple=True)[1].to_html() for number in range(5))
    assert hashlib.sha256(html.encode()).hexdigest()[:12] == "952108ea88c8"


def test_every_label_has_a_grid_and_boxes_that_hold_its_ink(drawn):
    for number, (grey, table) in enumerate(drawn):
        assert has_grid(table, *grey.size) and visible_grid(table) == table, number
        for cell in table.cells:
            x0, y0, x1, y1 = cell.box
            assert 0 <= x0 < x1 <= grey.width and 0 <= y0 < y1 <= grey.height, (number, cell)
            assert bool(cell.text_box) == bool(cell.text), (number, cell)
            assert cell.text == " ".join(cell.text.split()), (number, cell)
            if box := cell.text_box:
                assert x0 <= box[0] < box[2] <= x1 and y0 <= box[1] < box[3] <= y1, (number, cell)
                assert np.ptp(np.asarray(grey.crop(box))) > 25, (number, cell)


def test_tables_vary_as_those_of_companies_do(drawn):
    tables = [table for _, table in drawn]
    texts = [cell.text for table in tables for cell in table.cells]
    assert {0, 1, 2, 3} <= {table.header_rows for table in tables}
    assert 7 < np.mean([table.rows for table in tables]) < 10
    assert any(len(empty_bands(table)[0]) for table in tables)
    assert any(len(empty_bands(table)[1]) for table in tables)
    assert any(paper_colour(grey) < 60 for grey, _ in drawn)
    margins = [table.cells[0].box[0] for table in tables]
    assert min(margins) == 0 and max(margins) > 30
    for wanted in ("$ ", "Subtotal", "@example.com", "é", "—", "%"):
        assert any(wanted in text for text in texts), wanted


@pytest.mark.parametrize("invent", BUSINESS_KINDS)
def test_only_rules_make_empty_rows_empty_columns_and_merged_empty_cells(invent):
    for seed in range(150):
        draft = invent(random.Random(seed))
        rows, columns = empty_bands(draft.table())
        for cell, style in draft.cells:
            merged = not cell.text and cell.rowspan * cell.colspan > 1
            if merged or cell.row in rows or cell.column in columns:
                assert style.below and style.left and style.right, (seed, cell)


def test_a_sign_set_apart_is_part_of_its_cells_text():
    ink, cell = one_cell("$ 1,234", sign_apart=True, across=RIGHT, least_width=200)
    assert cell.text == "$ 1,234"
    assert cell.text_box == pytest.approx(ink_box(ink), abs=3)
    assert cell.text_box[2] - cell.text_box[0] == 200
    assert not ink[:, 50:160].any()


def test_leaders_are_drawn_but_are_not_text():
    ink, cell = one_cell("Cash", leader=". ", least_width=200)
    assert cell == one_cell("Cash", least_width=200)[1]
    assert ink_box(ink)[2] > cell.text_box[2] + 100


def test_a_closing_parenthesis_hangs_so_that_digits_line_up():
    style = {"across": RIGHT, "least_width": 100, "overhang": 12}
    (positive, cell), (negative, _) = one_cell("42", **style), one_cell("(42)", **style)
    digits = np.s_[:, int(cell.text_box[0]) : int(cell.text_box[2])]
    assert (positive[digits] == negative[digits]).all()


def test_turned_text_is_the_same_text_and_has_an_upright_box():
    level, _ = one_cell("Quantity")
    for turns in (1, -1):
        ink, cell = one_cell("Quantity", quarter_turns=turns)
        assert cell.text_box == pytest.approx(ink_box(ink), abs=3)
        assert ink.sum() == level.sum() and ink.shape[0] > ink.shape[1]


def test_a_crop_keeps_all_the_text_and_moves_the_boxes_with_it():
    page = Page(family=0, size=20, scale=1, leading=24, pad_x=10, pad_y=5)
    image, table = render(Draft(page, cells=[(Cell(0, 0, text="Quantity"), Style())]), margin=20)
    whole = np.asarray(image.convert("L")) < 128
    sizes = set()
    for seed in range(30):
        cropped, moved = crop(image, table, random.Random(seed))
        ink = np.asarray(cropped.convert("L")) < 128
        assert ink.sum() == whole.sum()
        assert moved.cells[0].text_box == pytest.approx(ink_box(ink), abs=3)
        sizes.add(cropped.height)
    assert min(sizes) < 22 and max(sizes) > 60
