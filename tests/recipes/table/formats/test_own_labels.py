"""What `predict` and `extract` wrote, corrected and given back as a label."""

import io
import json
from copy import copy
from pathlib import Path

import openpyxl
import pytest
from PIL import Image

from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.synthetic import generate
from tests.recipes.table.formats.test_labels import save_in_libreoffice
from tests.support import build, write_project
from tests.support import texts as messages
from tests.tables.pdfs import PRICES, pdf, prose, report, scan, table, texts
from tests.tables.test_extracting import HEADER, payments, statement


def project(synthetic=20):
    sources = {"tables": [{"path": "data"}, {"synthetic": synthetic, "simple": True}]}
    if not synthetic:
        sources["tables"].pop()
    settings = {"preset": "smoke", "sources": sources, "options": {"pretrain": False}}
    return write_project(Path("p.yaml"), recipe="table", **settings)


def write_own(name, number, **more):
    image, table = generate(number)
    Path("data").mkdir(exist_ok=True)
    Path(f"data/{name}.png").write_bytes(image)
    Path(f"data/{name}.json").write_text(json.dumps(more | json.loads(table.to_json()), indent=1))
    return table


def own_samples(events=None):
    folder = build(project(), "dataset", events=events).path
    rows = [p for p in read_shard_index(folder, "train", "val", "test") if not p.is_synthetic]
    samples = Samples(folder, rows)
    return {samples[n].id: (placed, samples[n]) for n, placed in enumerate(rows)}


def edit_json(file, edit):
    values = json.loads(Path(file).read_bytes())
    edit(values)
    Path(file).write_text(json.dumps(values, sort_keys=True))


def test_a_corrected_prediction_is_a_label_with_its_boxes(cli):
    write_own("a", 3)
    Path("data/a.json").unlink()
    cli("predict", "ready", "data", "--format", "json", "--typed", "--out", "data")
    edit_json("data/a.json", lambda values: values["cells"][-1].update(text="corrected"))
    placed, sample = own_samples()["a"]
    assert placed.usable_grid and sample.label().cells[-1].text == "corrected"
    assert any(cell.text_box for cell in sample.label().cells)


def test_other_json_is_passed_over_and_a_prediction_gives_way_to_its_correction(cli):
    table = write_own("a", 3)
    Path("data/a.html").write_text(table.to_html().replace("</td>", "!</td>", 1))
    Path("data/settings.json").write_text('{"cells": [1, 2]}')
    assert cli("check", project(), "--json").json["rejected"] == []
    assert "!" in own_samples()["a"][1].label().to_html()


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda v: v["cells"].pop(), "no cell covers"),
        (lambda v: v["cells"][0].update(text=12), "cells.0.text: should be a valid string"),
        (lambda v: v["cells"][0].update(box=[1, 2]), "cells.0.box"),
        (lambda v: v.update(rows=10**9), "above the limit"),
    ],
)
def test_a_spoilt_file_is_set_aside_with_its_cause(cli, edit, reason):
    write_own("a", 3)
    edit_json("data/a.json", edit)
    [rejected] = json.loads(cli("check", project(), "--json").out)["rejected"]
    assert rejected["file"].endswith("a.json") and reason in rejected["reason"]


def test_picked_tables_stay_out_of_the_test_set():
    for number in range(30):
        write_own(f"t{number}", number, use="train")
    events = []
    assert {placed.split for placed, _ in own_samples(events).values()} == {"train"}
    assert "tested on synthetic ones alone" in messages(events)
    write_own("random", 30, use="test")
    assert own_samples()["random"][0].split == "test"
    assert build(project(), "dataset").metrics["test_rows"] == 1


def test_picked_tables_alone_are_refused_with_advice(cli):
    for number in range(5):
        write_own(f"t{number}", number, use="train")
    result = cli("run", project(synthetic=0), "--select", "dataset")
    assert result.status == 1 and "review --test" in " ".join(result.err.split())


def extracted(cli, name, document, kind):
    Path("data").mkdir(exist_ok=True)
    Path(f"data/{name}").write_bytes(document)
    assert cli("extract", f"data/{name}", "--format", kind, "--out", "data").status == 0


@pytest.mark.parametrize("scanned_as", [None, "PDF", "TIFF"])
def test_a_workbook_beside_its_document_labels_each_table(cli, scanned_as):
    document = pdf(report(), report([HEADER, *payments(range(1, 6))]))
    name = "report.tif" if scanned_as == "TIFF" else "report.pdf"
    extracted(cli, name, scan(document, scanned_as) if scanned_as else document, "xlsx")
    book = openpyxl.load_workbook("data/report.xlsx")
    book.worksheets[1]["D2"] = 5292.61
    book.move_sheet(book.worksheets[1], 1)
    book.save("data/report.xlsx")
    found = own_samples()
    first, second = (found[f"report-page-{page}-table-1"] for page in (1, 2))
    assert texts(first[1].label()) == [PRICES[0], [*PRICES[1][:3], "$5,292.61"], *PRICES[2:]]
    assert texts(second[1].label())[1:] == payments(range(1, 6))
    assert first[0].group == second[0].group != ""


@pytest.mark.parametrize("kind", ["xlsx", "json"])
def test_a_table_over_pages_is_a_label_for_each_page(cli, kind):
    extracted(cli, "statement.pdf", statement(), kind)
    found = own_samples()
    first, second = (found[f"statement-page-{page}-table-1"] for page in (1, 2))
    assert texts(first[1].label()) == [HEADER, *payments(range(30))]
    assert texts(second[1].label()) == [HEADER] * (kind == "xlsx") + payments(range(30, 40))
    assert first[0].usable_grid == second[0].usable_grid == (kind == "json")
    assert cli("check", project(), "--json").json.get("unaligned") is None


def test_a_sheet_that_is_no_table_of_the_document_is_named(cli):
    extracted(cli, "report.pdf", pdf(report()), "xlsx")
    book = openpyxl.load_workbook("data/report.xlsx")
    sheet = book.create_sheet("Budget")
    for row in payments(range(4)):
        sheet.append(row)
    book.save("data/report.xlsx")
    [rejected] = json.loads(cli("check", project(), "--json").out)["rejected"]
    assert "the sheet 'Budget'" in rejected["reason"]


def edit_workbook(file, edit):
    book = openpyxl.load_workbook(file)
    edit(book)
    book.save(file)


@pytest.mark.parametrize(
    "edit",
    [
        lambda book: setattr(book.worksheets[1], "sheet_state", "hidden"),
        lambda book: book.remove(book.worksheets[1]),
    ],
    ids=["hidden", "deleted"],
)
def test_a_table_without_its_sheet_takes_no_rows_from_one_like_it(cli, edit):
    later = [PRICES[0], *([name, f"1{count}", *rest] for name, count, *rest in PRICES[1:])]
    extracted(cli, "two.pdf", pdf(table(PRICES, 100) + prose(280) + table(later, 400)), "xlsx")
    edit_workbook("data/two.xlsx", edit)
    [(_, sample)] = own_samples().values()
    assert texts(sample.label()) == later


def test_what_a_person_works_out_beside_a_table_is_no_part_of_its_label(cli):
    def work(book):
        sheet = book.active
        sheet.insert_cols(1)
        for row in range(1, len(PRICES) + 1):
            sheet.cell(row, 1, row)
            sheet.cell(row, 6, "Check" if row == 1 else sheet.cell(row, 5).value)
            sheet.cell(row, 6).border = copy(sheet.cell(row, 5).border)
        sheet.append([None, "My sum", 17])

    extracted(cli, "report.pdf", pdf(report()), "xlsx")
    edit_workbook("data/report.xlsx", work)
    [(_, sample)] = own_samples(events := []).values()
    assert texts(sample.label()) == PRICES and "does not show are left out" in messages(events)


def test_a_column_that_a_person_has_parted_from_another_stays(cli):
    def part(book):
        for row, (*_, last) in enumerate(PRICES, 1):
            book.active.cell(row, 4, last)
            book.active.cell(row, 5, "net")

    extracted(cli, "a.pdf", pdf(report([[*row[:3], f"{row[3]} net"] for row in PRICES])), "xlsx")
    edit_workbook("data/a.xlsx", part)
    [(_, sample)] = own_samples().values()
    assert texts(sample.label()) == [[*row, "net"] for row in PRICES]


@pytest.mark.parametrize(
    "sign", ["shape", "subject", pytest.param("saved", marks=pytest.mark.slow)]
)
def test_a_renamed_sheet_of_a_scan_labels_its_table_and_not_the_page(cli, sign):
    def rename(book):
        book.active.title = "Prices"
        if sign == "shape":
            book.properties.subject = None

    page = Image.open(io.BytesIO(scan(pdf(report()), "PNG")))
    page = page if sign == "shape" else page.crop((0, 0, page.width, page.width))
    page.save(file := io.BytesIO(), "PNG")
    extracted(cli, "scan.png", file.getvalue(), "xlsx")
    edit_workbook("data/scan.xlsx", rename)
    if sign == "saved":
        save_in_libreoffice(Path("data/scan.xlsx"))
    assert list(own_samples()) == ["scan-page-1-table-1"]


def test_a_table_that_has_the_shape_of_a_page_keeps_its_whole_image():
    rows = [HEADER, *payments(range(14))]
    page = Image.open(io.BytesIO(scan(pdf(table(rows, 100)), "PNG")))
    Path("data").mkdir()
    page.crop((130, 190, 1130, 860)).save("data/a.png")
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("data/a.xlsx")
    assert list(own_samples()) == ["a"]
