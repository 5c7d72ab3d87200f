"""A scan gives the words and rules that its PDF would."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from ml.recipes.table.data.wear import worn
from ml.tables.pages.page import ImagePage
from ml.tables.phrases.scans import Scan
from ml.tables.regions.finding import find_tables
from tests.tables.pdfs import PRICES, fill, line, pdf, prose, report, scan, table, text, texts

DOTS = 200 / 72


def picture(content, dpi=200, degrees=0):
    return Image.open(io.BytesIO(scan(pdf(content), "PNG", dpi, degrees)))


def test_words_and_rules_are_where_the_pdf_has_them():
    heading = fill(72, 200, 400, 220, 0.15) + text("Opening hours", 80, 214, 11, before="1 g")
    cells = text("Monday", 80, 240, 11) + text("—", 300, 240, 11) + line(72, 250, 400, 250)
    seen = Scan.of(ImagePage(picture(prose(90) + heading + cells)))
    places = {word.text: (word.box[0] / DOTS, word.baseline / DOTS) for word in seen.words}
    assert places["Opening"] == pytest.approx((80, 214), abs=1.5)
    assert places["Monday"] == pytest.approx((80, 240), abs=1.5)
    assert places["-"] == pytest.approx((300, 240), abs=1.5)
    assert sorted(seen.geometry.levels[:, 0] / DOTS) == pytest.approx([200, 220, 250], abs=1)
    assert sorted(seen.geometry.uprights[:, 0] / DOTS) == pytest.approx([72, 400], abs=1)


@pytest.mark.parametrize("ruled", [True, False])
def test_a_worn_and_skewed_scan_gets_its_grid_from_them(ready, ruled):
    image = worn(picture(report(ruled=ruled), degrees=1.2), np.random.default_rng(0))
    [region] = find_tables(ImagePage(image), ready.detector).regions
    assert (region.grid.rows, region.grid.columns) == (6, 4)
    image.save(file := io.BytesIO(), "PNG")
    assert list(map(texts, ready.extract(file.getvalue()))) == [PRICES]


def test_a_page_whose_words_cannot_be_read_is_known_by_its_picture(ready):
    for image in (picture(report(), dpi=60), picture(report()).rotate(90, expand=True)):
        [region] = find_tables(ImagePage(image), ready.detector).regions
        assert region.grid is None


def test_a_borrowed_layout_finds_tables_and_leaves_their_structure_to_the_model(ready):
    borrowed = replace(ready.detector, network=None, gives_grids=False)
    [region] = find_tables(ImagePage(picture(report())), borrowed).regions
    assert region.grid is None
    assert np.divide(region.box, DOTS) == pytest.approx((72, 200, 532, 320), abs=2)


@pytest.mark.parametrize("has_a_number", [False, True])
def test_a_row_that_the_page_break_cuts_is_one_row(ready, has_a_number):
    header = ["No.", "Finding", "Action"]
    rows = [[str(n), f"Loose tile on roof {n}", "Replace it"] for n in range(1, 33)]
    rest = ["33" if has_a_number else "", "and a blocked gutter", ""]
    first = table([header, *rows], 70, width=150)
    second = table([header, rest, ["34", "Damp wall", "Dry it"]], 70, width=150)
    [found] = ready.extract(pdf(first, second))
    whole = [["32", "Loose tile on roof 32 and a blocked gutter", "Replace it"]]
    assert texts(found)[32:-1] == ([rows[-1], rest] if has_a_number else whole)


def test_a_raised_mark_is_no_digit_of_its_number(ready):
    rows = [["Room", "Seats", "Desks"], ["North", "830", "417"], ["South", "64", "77"]]
    mark = text("2", 209.3, 230.5, 6.5)
    [found] = ready.extract(scan(pdf(prose(90) + table(rows, 200) + mark + prose(300)), "PNG", 200))
    figures = [cell for cell in found.cells if cell.row and cell.column]
    assert [found.value_of(cell) for cell in figures] == [830, 417, 64, 77]
    assert [found.marks_of(cell) for cell in figures] == [["2"], [], [], []]
