"""`trainwright extract`, and what `predict` shares with it."""

import io
import json
import time
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pytest
from PIL import Image

from ml.tables import extract, limits
from ml.tables.files import workers
from ml.tables.grid.recogniser import GridRecogniser
from ml.tables.table import Table
from tests.support import ROOT
from tests.tables.pdfs import PRICES, pdf, prose, report, scan, table


def write(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content)
    return name


def said(result):
    return " ".join(result.err.split())


def test_by_default_it_writes_a_workbook_with_numbers_and_a_sheet_for_each_table(cli):
    result = cli("extract", write("report.pdf", pdf(report(), prose(90), report())), "--json")
    assert result.json == {
        "written": {"report.pdf": "predictions/report.xlsx"},
        "failed": {},
        "warnings": {},
        "model": "ready",
    }
    book = openpyxl.load_workbook("predictions/report.xlsx")
    assert book.sheetnames == [
        "Index",
        "Table 1. What w…ter of the year",
        "Table 1. What…r of the year (2)",
    ]
    assert list(book.worksheets[1].values)[3:5] == [
        ("Desk lamp", "125", 80000, 60000),
        ("Discount", "300", 2, -118.3),
    ]


def test_each_format_has_the_tables(cli):
    formats = [f"--format={kind}" for kind in ("csv", "json", "html", "md", "png")]
    rows = [*PRICES[:5], ["<b>Paper", "412", "35", "=1+2"]]
    result = cli("extract", write("r.pdf", pdf("", report(rows))), *formats, "--out", ".", "--json")
    assert result.json["written"] == {
        "r.pdf": ["r-table-1.csv", "r.json", "r.html", "r.md", "r-page-2.png"]
    }
    assert Path("r-table-1.csv").read_text().splitlines()[4:] == [
        "Discount,300,2,-118.30",
        "<b>Paper,412,35,'=1+2",
    ]
    assert "&lt;b&gt;Paper" in Path("r.html").read_text()
    assert "## Table 1, page 2" in Path("r.md").read_text()
    assert len(Image.open("r-page-2.png").getcolors(1 << 24)) > 256
    [found] = json.loads(Path("r.json").read_bytes())["tables"]
    assert {"parts", "html", "confidence", "warnings", "cells"} <= found.keys()
    assert found["parts"] == [{"page": 2, "box": pytest.approx([72, 200, 532, 320], abs=3)}]
    assert (found["cells"][7]["text"], found["cells"][7]["value"]) == ("$5,292.16", 5292.16)


def test_a_bad_input_names_its_cause_and_stops_no_other(cli):
    causes = {
        write("in/empty.pdf", b""): "the file is empty",
        write("in/torn.pdf", pdf(report())[:300]): "damaged or cut short",
        write("in/page.pdf", b"<html>Please sign in</html>"): "it is not a PDF",
        write("in/long.pdf", pdf(*[""] * 5001)): "limit of 5,000",
    }
    write("in/good.pdf", pdf(report()))
    result = cli("extract", "in", "--json")
    answer = json.loads(result.out)
    assert (result.status, list(answer["written"])) == (1, ["in/good.pdf"])
    assert answer["failed"].keys() == causes.keys()
    for name, cause in causes.items():
        assert answer["failed"][name].startswith(name) and cause in answer["failed"][name]


def test_an_image_that_quotes_a_pdfs_first_line_is_an_image(cli):
    Image.new("L", (300, 400), 255).save("page.jpg", comment="made from %PDF-1.7")
    assert not cli("extract", "page.jpg", "--json").json["failed"]


@pytest.mark.slow
def test_a_page_that_takes_too_long_fails_its_document_alone(cli, monkeypatch):
    read_page = extract.read_page

    def stalling(page, *others):
        time.sleep(600 if page.number == 2 else 0)
        return read_page(page, *others)

    monkeypatch.setattr(extract, "read_page", stalling)
    monkeypatch.setattr(limits, "MAX_PAGE_SECONDS", 8)
    result = cli("extract", write("slow.pdf", pdf("", "")), write("good.pdf", pdf(report())))
    assert "slow.pdf: page 2: it takes longer than the limit of 8 s" in said(result)
    assert (result.status, Path("predictions/good.xlsx").exists()) == (1, True)


def test_a_document_without_tables_says_so_and_is_no_failure(cli):
    result = cli("extract", write("letter.pdf", pdf(prose(90, 30))))
    assert (result.status, list(Path().glob("predictions/*.xlsx"))) == (0, [])
    assert "letter.pdf: no table was found" in said(result)


def test_a_second_run_removes_its_own_stale_files_and_keeps_a_corrected_one(cli):
    write("r.pdf", pdf(report(), report()))
    assert cli("extract", "r.pdf", "--format", "csv").status == 0
    assert cli("extract", "r.pdf", "--format", "csv", "--pages", "1").status == 0
    [file] = Path("predictions").glob("*.csv")
    file.write_text("corrected")
    assert (cli("extract", "r.pdf", "--format", "csv").status, file.read_text()) == (1, "corrected")
    assert cli("extract", "r.pdf", "--format", "csv", "--overwrite").status == 0
    assert file.read_text().startswith("Item,")


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--pages=3-1", "count from 1 and upwards"),
        ("--pages=one", "named like 1-3,7"),
        ("--format=doc", "not 'doc'"),
        ("--text=guess", "not 'guess'"),
        ("--title=(", "no regular expression"),
        ("--area=10,10,5,50", "[PAGE:]X0,Y0,X1,Y1"),
        ("--area=0:1,1,5,5", "[PAGE:]X0,Y0,X1,Y1"),
        ("--schema=none.yaml", "none.yaml: No such file"),
    ],
)
def test_a_wrong_option_is_refused(cli, option, cause):
    result = cli("extract", write("r.pdf", pdf(report())), option)
    assert (result.status, cause in said(result)) == (2, True)


@pytest.mark.parametrize(
    ("options", "amount"),
    [([], "$5,292.16"), (["--typed"], 5292.16), (["--typed", "--text=ocr"], 5292.16)],
)
def test_predict_types_numbers_only_when_asked(cli, options, amount):
    if "--text=ocr" in options:
        pytest.importorskip("rapidocr")
    page = Image.open(io.BytesIO(scan(pdf(table(PRICES, 200)), "PNG", dpi=144)))
    page.crop((130, 390, 1080, 650)).save("t.png")
    assert cli("predict", "ready", "t.png", "--format", "xlsx", *options).status == 0
    assert openpyxl.load_workbook("predictions/t.xlsx").active["D2"].value == amount


def test_a_table_of_its_json_opens_as_a_table(cli):
    assert cli("extract", write("r.pdf", pdf(report())), "--format", "json").status == 0
    [written] = json.loads(Path("predictions/r.json").read_text())["tables"]
    assert Table.from_json(json.dumps(written)).to_html() == written["html"]


@pytest.mark.parametrize(
    "model", ["ready", ROOT / "tests/release/kept/0.1.0/grid"], ids=["ready", "old"]
)
def test_several_files_are_read_where_processes_are_spawned(cli, monkeypatch, model):
    files = [write(f"{name}.pdf", pdf(report())) for name in "ab"]
    arguments = "extract", *files, "--model", model, "--format", "json", "--out"
    assert cli(*arguments, "forked").status == 0
    monkeypatch.setattr(workers, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(workers, "usable_cores", lambda: 1)
    monkeypatch.setattr(extract, "read_page", None)  # which a fork would inherit
    assert cli(*arguments, "spawned").status == 0
    assert Path("spawned/b.json").read_text() == Path("forked/b.json").read_text()


@pytest.mark.parametrize("command", [["extract"], ["predict", "ready"]], ids=lambda c: c[0])
def test_a_file_in_out_that_it_did_not_write_is_kept(cli, command):
    image = write("in/prices.png", scan(pdf(report()), "PNG"))
    theirs = Path(write("out/prices.xlsx", b"a week's work"))
    result = cli(*command, image, "--format", "xlsx", "--out", "out")
    assert result.status == 1 and "was not written by Trainwright" in said(result)
    assert theirs.read_bytes() == b"a week's work"
    assert cli(*command, image, "--format", "xlsx", "--out", "out", "--overwrite").status == 0


def test_a_recogniser_that_wants_another_device_gets_it_in_one_new_process(cli, monkeypatch):
    monkeypatch.setattr(GridRecogniser, "best_device", lambda _: "meta")
    result = cli("extract", write("a.pdf", pdf(report())))
    assert result.status == 1 and "meta" in said(result)  # that device holds no numbers
