"""`extract --schema`: many documents, one table."""

import json
from datetime import date, datetime
from pathlib import Path

import openpyxl
import pytest
from pyarrow.parquet import read_table

from ml.engine import InputError
from ml.tables.cells import Cell, Part
from ml.tables.schema import load_schema
from ml.tables.table import Table
from tests.tables.pdfs import pdf, prose, report, table

SCHEMA = """
columns:
  description: {headers: [Description, Bezeichnung]}
  day: {headers: Delivered, type: date, required: false}
  quantity: {headers: [Qty, Menge], type: number, required: false}
  amount: {headers: [Amount, Betrag], type: number}
"""
ENGLISH = [
    ["Description", "Delivered", "VAT amount", "Amount (EUR)"],
    ["=Oak table", "31 Mar 2026", "83.10", "415.50"],
    ["Desk lamp", "soon", "3.67", "18.35"],
    ["Subtotal", "", "", "433.85"],
    ["VAT", "", "", "86.77"],
    ["Total", "", "", "520.62"],
]
GERMAN = [
    ["MENGE", "Bezeichnung", "Preis", "Betrag"],
    ["8", "Stühle", "129,90", "1.039,20"],
    ["2", "Regal", "60,25", "120,50"],
    ["", "Summe", "", "1.159,70"],
]
ROWS = [
    ("=Oak table", date(2026, 3, 31), None, 415.5, "in/a.pdf", 1, None),
    ("Desk lamp", None, None, 18.35, "in/a.pdf", 1, "day: 'soon' is no date."),
    ("Stühle", None, 8, 1039.2, "in/b.pdf", 2, None),
    ("Regal", None, 2, 120.5, "in/b.pdf", 2, None),
]


@pytest.fixture
def invoices():
    Path("in").mkdir()
    Path("items.yaml").write_text(SCHEMA)
    Path("in/a.pdf").write_bytes(pdf(prose(90) + table(ENGLISH, 200)))
    Path("in/b.pdf").write_bytes(pdf("", prose(90) + table(GERMAN, 200)))
    Path("in/c.pdf").write_bytes(pdf(report()))


def test_invoices_of_several_layouts_make_one_table(cli, invoices):
    formats = [f"--format={kind}" for kind in ("parquet", "csv", "xlsx")]
    result = cli("extract", "in", "--schema", "items.yaml", *formats, "--out", "o", "--json")
    answer = json.loads(result.out)
    files = ["o/items.parquet", "o/items.csv", "o/items.xlsx"]
    assert (result.status, answer["written"]) == (1, {"in/a.pdf": files, "in/b.pdf": files})
    assert "lacks 'description'; its headers are 'Item'" in answer["failed"]["in/c.pdf"]
    assert sorted(map(str, Path("o").glob("[!.]*"))) == sorted(files)
    found = read_table("o/items.parquet")
    assert found.column_names[3:] == ["amount", "source", "page", "doubt"]
    assert [tuple(row.values()) for row in found.to_pylist()] == ROWS
    lines = Path("o/items.csv").read_text("utf-8-sig").splitlines()
    assert lines[1] == "'=Oak table,2026-03-31,,415.50,in/a.pdf,1,"
    sheet = openpyxl.load_workbook("o/items.xlsx").active
    assert [cell.value for cell in sheet[2]][:4] == [
        "=Oak table",
        datetime(2026, 3, 31),
        None,
        415.5,
    ]
    assert sheet["A2"].data_type == "s"
    assert cli("extract", "in", "--schema", "items.yaml", "--out", "-").out.splitlines() == lines


def test_a_table_that_a_person_changed_is_kept_and_that_is_said_at_once(cli, invoices):
    Path("items.xlsx").write_text("a week's work")
    result = cli("extract", "in", "--schema", "items.yaml", "--out", ".")
    assert (result.status, Path("items.xlsx").read_text()) == (2, "a week's work")


def test_python_gives_the_same_rows_as_a_frame(ready, invoices):
    with pytest.warns(UserWarning, match="c.pdf: no table matches"):
        frame = ready.extract_rows(sorted(Path("in").iterdir()), "items.yaml")
    assert list(frame["amount"]) == [row[3] for row in ROWS] and frame["day"][0].day == 31
    assert list(frame.attrs["failed"]) == ["in/c.pdf"]


def test_a_header_over_several_columns_takes_them_all():
    cells = [Cell(0, 0, colspan=2, text="Description"), Cell(0, 2, colspan=2, text="Amount")]
    cells += [Cell(1, n, text=text) for n, text in enumerate(["Oak", "table", "", "2 pcs"])]
    Path("s.yaml").write_text(SCHEMA)
    found = Table(2, 4, tuple(cells), parts=(Part(1, (0, 0, 9, 9)),))
    assert load_schema(Path("s.yaml")).rows_of([found]) == [
        ["Oak table", None, None, 2, 1, "amount: '2 pcs' is taken without its unit."]
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "should have `columns`"),
        ("columns: {a: {type: money}}", "columns.a.type: should be 'text', 'number' or 'date'"),
        ("columns: {a: {header: A}}", "columns.a.header: is no key"),
        ("columns: {page: {}}", "that column is added"),
        ("columns:\n  a: {headers: [A}", "s.yaml:2"),
        ("#" * 100_001, "limit of 100,000"),
    ],
    ids=range(6),
)
def test_a_wrong_schema_names_its_fault(content, cause):
    Path("s.yaml").write_text(content)
    with pytest.raises(InputError, match=cause):
        load_schema(Path("s.yaml"))


def test_a_schema_is_read_as_people_save_it():
    content = "columns:\r\n  größe:\xa0{headers: [No, 2024], required: no}\r\n  note:\r\n"
    Path("s.yaml").write_bytes(content.encode("utf-16"))
    columns = load_schema(Path("s.yaml")).columns
    assert (columns["größe"].headers, columns["größe"].required) == (("No", "2024"), False)
    assert columns["note"].required
