import io
import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pypdfium2
import pytest
import torch
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from ml.reading.images import decode_image
from ml.recipes.table.aligning.aligner import Aligner, Refusal
from ml.recipes.table.aligning.by_ink import fit_lines, with_boxes
from ml.recipes.table.aligning.read_back import read_back
from ml.recipes.table.data.examining import examine
from ml.recipes.table.formats.folder import Labelled
from ml.recipes.table.synthetic import generate
from ml.tables.cells import Cell
from ml.tables.exports.pictures import as_png
from ml.tables.pixels.grid_lines import cell_boxes, grid_axes, visible_grid
from ml.tables.pixels.images import text_height
from ml.tables.table import Table
from tests.recipes.table.strategies import journal_table, write_pairs
from tests.support import build, texts, write_project
from tests.tables.pdfs import PRICES, pdf, prose, report, table, text

NO_BELIEFS = np.zeros(9), np.zeros(9)


def bare(label):
    return replace(label, cells=tuple(replace(c, box=None, text_box=None) for c in label.cells))


def by_ink(image_number, label):
    grey = decode_image(journal_table(image_number)[0]).convert("L")
    return grey, fit_lines(grey, text_height(grey), visible_grid(bare(label)), NO_BELIEFS)


@pytest.mark.parametrize("number", range(20))
def test_by_ink_alone_each_text_lands_in_its_own_cell(number):
    label = journal_table(number)[1]
    grey, fit = by_ink(number, label)
    assert fit.problem is None
    table = with_boxes(grey, text_height(grey), visible_grid(bare(label)), fit.ys, fit.xs)
    boxes = cell_boxes(table, *(axis.lines for axis in grid_axes(table, *grey.size)))
    for cell, (x0, y0, x1, y1) in zip(label.cells, boxes, strict=True):
        if box := cell.text_box:
            assert x0 - 3 < box[0] and y0 - 4 < box[1] and box[2] < x1 + 3 and box[3] < y1 + 4


@pytest.mark.parametrize("number", range(6))
def test_the_label_of_another_image_does_not_fit_its_ink(number):
    assert "does not fit" in by_ink(number, journal_table(number + 1)[1])[1].problem


@pytest.fixture(scope="module")
def aligner():
    return Aligner(None, torch.device("cpu"))


def label_of(rows):
    cells = (Cell(y, x, text=text) for y, row in enumerate(rows) for x, text in enumerate(row))
    return Table(len(rows), len(rows[0]), tuple(cells), 1)


def loose_crop(shown=PRICES, ruled=False):
    """With the caption, the note, and half a line of prose."""
    page = pypdfium2.PdfDocument(pdf(report(shown, ruled=ruled)))[0].render(2).to_pil()
    return page.convert("L").crop((110, 258, 1110, 700))


def align(aligner, image, rows):
    return aligner.align(examine(Labelled("crop", as_png(image), label_of(rows)))[0])


@pytest.mark.parametrize("ruled", [False, True])
def test_a_caption_and_a_note_are_cut_off(aligner, ruled):
    sample = align(aligner, loose_crop(ruled=ruled), PRICES)
    _, top, _, bottom = sample.region
    assert 122 < top < 155 and 370 < bottom < 398
    x0, y0, x1, y1 = sample.label().cells[4].text_box
    assert (x0, y1 + top, x1) == pytest.approx((44, 210, 148), abs=4) and y0 < y1


def test_dot_leaders_are_not_text(aligner):
    shown = [PRICES[0], *([f"{name} . . . . . . . . .", *rest] for name, *rest in PRICES[1:])]
    x0, _, x1, _ = align(aligner, loose_crop(shown), PRICES).label().cells[4].text_box
    assert (x0, x1) == pytest.approx((44, 148), abs=4)


@pytest.mark.parametrize("shown", [9, 11, 20])
def test_an_illegible_line_at_the_edge_is_no_part_of_the_last_row(aligner, shown):
    crop = loose_crop().crop((0, 127, 1000, 400 + shown))
    crop.paste(ImageOps.mirror(loose_crop().crop((0, 398, 1000, 420))), (0, 273))
    assert align(aligner, crop, PRICES).region[3] < 273


@pytest.mark.parametrize("degrees", [90, 180, 3])
def test_a_turned_image_is_stored_upright(aligner, ready, degrees):
    image = loose_crop().rotate(degrees, Image.Resampling.BICUBIC, True, fillcolor=255)
    sample = align(aligner, image, PRICES)
    first = sample.label().cells[0]
    assert first.text_box[1] < sample.picture().height / 3 < sample.picture().width / 2
    assert ready.predict(sample.picture()).cells[0].text == first.text


@pytest.mark.parametrize("row", range(len(PRICES)))
def test_a_label_that_lacks_a_row_is_refused(aligner, row):
    assert isinstance(align(aligner, loose_crop(), PRICES[:row] + PRICES[row + 1 :]), Refusal)


@pytest.mark.parametrize("row", [0, -1])
def test_an_outer_row_with_dot_leaders_is_not_taken_for_a_caption(aligner, row):
    rows = [[name, amount] for name, *_, amount in PRICES[1:]]
    crop = loose_crop([[name + " ." * 48, "", "", amount] for name, amount in rows])
    assert not isinstance(align(aligner, crop, rows), Refusal)
    del rows[row]
    assert isinstance(align(aligner, crop, rows), Refusal)


@pytest.mark.parametrize(("above", "is_a_row"), [("First quarter", True), ("(in dollars)", False)])
def test_a_heading_over_the_last_columns_is_a_row_and_a_note_is_not(aligner, above, is_a_row):
    drawn = prose(110) + text(above, 395, 200) + table(PRICES, 200, ruled=False)
    page = pypdfium2.PdfDocument(pdf(drawn))[0].render(2).to_pil()
    crop = page.convert("L").crop((110, 258, 1110, 700))
    assert isinstance(align(aligner, crop, PRICES), Refusal) == is_a_row


def test_a_row_of_short_numbers_cannot_hide_in_its_neighbour(aligner):
    rows = [[name, f"{n}1,204,377", f"{n}8,950,162"] for n, (name, *_) in enumerate(PRICES[1:], 1)]
    crop = loose_crop([*rows[:3], ["Tax", "21", "15"], *rows[3:]])
    assert isinstance(align(aligner, crop, rows), Refusal)


def test_letters_of_another_script_that_read_as_digits_are_no_hidden_row():
    readings = [SimpleNamespace(text=seen, is_legible=True) for seen in ("3a603", "063op")]
    assert read_back(label_of([["Завоз", "Обзор"]]), readings).problem is None


def test_the_same_form_with_other_numbers_is_refused(aligner):
    shift = str.maketrans("0123456789", "5678901234")
    refusal = align(aligner, loose_crop(), [[t.translate(shift) for t in row] for row in PRICES])
    assert "where the image reads" in refusal.reason


def test_a_correction_of_a_few_cells_is_accepted(aligner):
    corrected = [PRICES[0], ["Office chair", "OO7", "B", "$5,292.16"], *PRICES[2:]]
    assert align(aligner, loose_crop(), corrected).label().cells[5].text == "OO7"


def test_a_script_that_the_reader_lacks_is_aligned_by_its_ink(aligner):
    rows = [["Статья", "Поставщик"], ["Аренда склада", "Южный порт"], ["Связь", "Городская сеть"]]
    rows += [["Ремонт оборудования", "Мастер"], ["Доставка грузов", "Железная дорога"]]
    figure = Figure((5, 2))
    figure.add_axes((0, 0, 1, 1), frameon=False).table(rows, cellLoc="left", bbox=(0, 0, 1, 1))
    figure.savefig(file := io.BytesIO(), format="png", dpi=130)
    image = Image.open(file)
    assert align(aligner, image, rows).label().cells[2].text_box[1] > image.height / 5
    assert isinstance(align(aligner, image, rows[:2] + rows[3:]), Refusal)


def pairs_project(folder, wrong):
    write_pairs(folder / "data/train", range(8), ("html", "xlsx"))
    write_pairs(folder / "data/val", [8])
    write_pairs(folder / "data/test", [9])
    for number in wrong:
        (folder / f"data/train/{number}.html").write_text(generate(30 + number)[1].to_html())
    settings = {"sources": {"tables": {"path": "data"}}, "options": {"pretrain": False}}
    return write_project(folder / "p.yaml", recipe="table", preset="smoke", **settings)


def test_pairs_alone_train_a_model_and_misfits_are_listed(tmp_path):
    file, events = pairs_project(tmp_path, [2]), []
    outcome = build(file, "align", events=events)
    assert (outcome.metrics["aligned"], outcome.metrics["unaligned"]) == (8, 1)
    listed = json.loads((outcome.path / "unaligned.json").read_text())
    assert [item["id"] for item in listed] == ["2"]
    assert "1 of 9 labels could not be aligned" in texts(events)
    assert outcome.record.checks["labels_used"]["passed"]
    assert build(file, "structure").metrics["samples"] == 7
    assert build(file, "evaluate").metrics["tables"] == 1


@pytest.mark.slow
def test_many_unused_labels_show_in_check_and_in_the_summary_of_every_run(tmp_path, cli):
    file = pairs_project(tmp_path, [2, 4, 6])
    checked = cli("check", file, "--json").json
    assert [item["label"][0] for item in checked["unaligned"]] == ["2", "4", "6"]
    for _ in ("built", "reused"):
        summary = " ".join(cli("run", file, "--select", "align").out.split())
        assert "The check labels_used of align failed: 3 of 9 labels" in summary
        assert "/unaligned.png" in summary
