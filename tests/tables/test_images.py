import io

import numpy as np
import pytest
from PIL import Image

from ml.reading.images import UnreadableImage, decode_image
from ml.recipes.table.synthetic import generate
from ml.tables.cells import Cell, Word
from ml.tables.pixels.grid_lines import cell_boxes, grid_axes
from ml.tables.pixels.images import resize, text_height
from ml.tables.pixels.skew import View, measure_skew
from ml.tables.pixels.strips import cut_strips
from ml.tables.table import Table
from tests.recipes.table.strategies import journal_table

GREY = np.linspace(0, 255, 600).reshape(20, 30).astype(np.uint8)


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(Image.fromarray(np.rot90(GREY)), exif=exif)


@pytest.mark.parametrize(
    "data",
    [
        encoded(Image.fromarray(GREY).convert("P")),
        encoded(Image.fromarray(GREY.astype(np.uint16) * 257)),
        encoded(Image.fromarray(GREY.astype(np.uint16) * 16)),
        encoded(Image.fromarray(GREY).convert("CMYK"), "TIFF"),
        encoded(Image.fromarray(GREY), "WEBP", lossless=True),
        encoded(Image.fromarray(np.dstack([0 * GREY, 255 - GREY]))),
        turned(),
    ],
    ids=["palette", "16-bit", "12-bit", "cmyk", "webp", "transparent", "rotated"],
)
def test_an_image_reads_as_a_viewer_shows_it(data):
    assert np.abs(np.asarray(decode_image(data).convert("L"), int) - GREY).max() <= 1


def test_torn_images_and_further_pages_are_refused():
    page = Image.fromarray(GREY)
    for data in (
        generate(0)[0][:500],
        b"text",
        encoded(page, "TIFF", save_all=True, append_images=[page]),
    ):
        with pytest.raises(UnreadableImage):
            decode_image(data)


def test_text_height_follows_the_scale():
    grey = decode_image(generate(3)[0]).convert("L")
    assert text_height(resize(grey, 3, 3)) / text_height(grey) == pytest.approx(3, rel=0.15)


def test_strips_are_cut_where_the_labels_say_that_text_is():
    tables = []
    for number in range(40):
        data, table = journal_table(number)
        grey = decode_image(data).convert("L")
        rows, columns = grid_axes(table, *grey.size)
        strips = cut_strips(grey, text_height(grey), cell_boxes(table, rows.lines, columns.lines))
        for cell, strip in zip(table.cells, strips, strict=True):
            assert bool(strip) == bool(cell.text), (number, cell)
            assert not strip or strip.text_box == pytest.approx(cell.text_box, abs=9), (
                number,
                cell,
            )
        tables.append(table)
    cells = [cell for table in tables for cell in table.cells]
    assert {1, 2} <= {table.header_rows for table in tables}
    assert any(c.rowspan > 1 for c in cells) and any(c.colspan > 1 for c in cells)
    assert any(not c.text for c in cells) and any("é" in c.text for c in cells)


@pytest.mark.parametrize("degrees", [0, 1, -3, 7, -10])
def test_skew_is_measured_and_boxes_come_back_in_the_images_pixels(degrees):
    straight = decode_image(generate(3, simple=True)[0]).convert("L")
    grey = straight.rotate(-degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    slope = measure_skew(grey, height := text_height(grey), far=True)
    assert np.degrees(np.arctan(slope)) == pytest.approx(degrees, abs=0.15)
    view, word = View(grey), Word("a", (20, 30, 40, 38))
    view.straighten(slope, height)
    assert measure_skew(view.image, height * view.scale) == 0
    table = view.move_out(Table(1, 1, (Cell(0, 0, box=view.move_in([word])[0].box),)), [word])
    assert table.cells[0].box == pytest.approx(word.box, abs=0.1)


@pytest.mark.parametrize("quarters", range(4))
def test_a_box_follows_its_ink_through_quarter_turns(quarters):
    grey, word = Image.new("L", (90, 50)), Word("a", (20, 30, 40, 38))
    grey.paste(255, word.box)
    view = View(grey, quarters)
    [moved] = view.move_in([word])
    assert moved.box == pytest.approx(view.image.getbbox())
    assert view.move_out(Table(1, 1, (Cell(0, 0, box=moved.box),)), [word]).cells[0].box == word.box
