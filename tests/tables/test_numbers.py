"""Numbers as numbers: what counts as one, and what each format makes of it."""

import csv
import io
import shutil
import subprocess
from dataclasses import replace
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest

from ml.tables.cells import Cell
from ml.tables.numbers import find_numbers
from ml.tables.table import Table


def table_of(*rows, header_rows=1):
    cells = (Cell(r, c, text=text) for r, row in enumerate(rows) for c, text in enumerate(row))
    return Table(len(rows), len(rows[0]), tuple(cells), header_rows)


def column(*texts):
    return table_of(["Amount"], *([text] for text in texts))


def values(table):
    amounts = find_numbers(table).amounts
    return [str(amounts[cell].value) if cell in amounts else None for cell in table.cells[1:]]


def sheet_of(table, typed=True):
    return openpyxl.load_workbook(io.BytesIO(table.to_xlsx(typed=typed))).active


@pytest.mark.parametrize(
    ("text", "value"),
    {
        "$ 1,234.50": "1234.50",
        "(1,234)": "-1234",
        "$ (1,234)": "-1234",
        "($7.10)": "-7.10",
        "−5": "-5",
        "12-": "-12",
        "+3": "3",
        "12%": "0.12",
        "(0.5)%": "-0.005",
        ".75": "0.75",
        "1.234,50": "1234.50",
        "1\u202f234,50 €": "1234.50",
        "CHF 1'234.50": "1234.50",
        "₹12,34,567": "1234567",
        "0": "0",
    }.items(),
)
def test_an_amount_has_its_value(text, value):
    assert values(column(text)) == [value]


@pytest.mark.parametrize(
    "text",
    ["007", "1.2.3", "2024-03-01", "1-2", "12 ± 3", "<5", "1e5", "(12", "5 kg", "٣", "1" * 16, "–"],
)
def test_what_is_unclear_stays_text(text):
    assert values(column(text)) == [None]
    assert sheet_of(column(text))["A2"].value == text


def test_a_column_decides_its_decimal_mark_as_a_whole():
    assert values(column("1.234", "12,5")) == ["1234", "12.5"]
    assert values(column("1.234", "12.5")) == ["1.234", "12.5"]
    assert values(column("007", "123")) == [None, None]


def test_a_column_that_shows_nothing_follows_its_table():
    frame = table_of(["A", "B"], ["1.234", "5,25"], ["2.500", "7,5"]).to_pandas(typed=True)
    assert frame.to_dict("list") == {"A": [1234, 2500], "B": [5.25, 7.5]}


def test_a_point_among_thousands_commas_is_flagged_and_not_guessed():
    table = column("42,600", "60.000", "18,250")
    assert values(table) == ["42600", None, "18250"]
    cell = sheet_of(table)["A3"]
    assert (cell.value, cell.fill.fill_type) == ("60.000", "solid")
    assert "thousands" in cell.comment.text
    with pytest.warns(UserWarning, match="'60.000' in row 3"):
        assert list(table.to_pandas(typed=True)["Amount"]) == ["42,600", "60.000", "18,250"]


def test_a_doubtful_cell_is_shaded_and_a_sure_one_is_not():
    table = column("1", "2")
    cells = [replace(c, confidence=p) for c, p in zip(table.cells, (1, 0.99, 0.4), strict=True)]
    sheet = sheet_of(replace(table, cells=tuple(cells)))
    assert (sheet["A2"].comment, sheet["A2"].fill.fill_type) == (None, None)
    assert "40%" in sheet["A3"].comment.text


def test_text_never_becomes_a_formula():
    table = column("=1+1", "-2+3", "@SUM(A1)", "-5")
    assert [cell.data_type for cell in sheet_of(table)["A"]] == ["s", "s", "s", "s", "n"]
    assert table.to_csv(typed=True).split() == ["Amount", "'=1+1", "'-2+3", "'@SUM(A1)", "-5"]


def test_without_typed_all_stays_text():
    table = column("$1,200", "5")
    assert [cell.value for cell in sheet_of(table, typed=False)["A"]] == ["Amount", "$1,200", "5"]
    assert list(table.to_pandas()["Amount"]) == ["$1,200", "5"]


def test_a_frame_has_unique_names_and_goes_to_parquet(tmp_path):
    table = table_of(["", "2024", "2024"], ["Sales", "1,200", "12%"], ["Costs", "—", "(3)%"])
    table.to_pandas(typed=True).to_parquet(tmp_path / "t.parquet")
    frame = pd.read_parquet(tmp_path / "t.parquet")
    assert list(frame) == ["column 1", "2024", "2024 (2)"]
    assert (frame["2024"].sum(), list(frame["2024 (2)"])) == (1200, [0.12, -0.03])


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_libreoffice_shows_values_as_printed_and_sums_them(tmp_path):
    printed = ["$ 1,234.50", "(1,234)", "−5", "12%", "—", "0.50", "300 €", "+2"]
    sheet = sheet_of(column(*printed))
    sheet["A10"] = "=SUM(A2:A9)"
    sheet.parent.save(tmp_path / "book.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    as_shown = "csv:Text - txt - csv (StarCalc):44,34,76"
    subprocess.run(["soffice", profile, "--convert-to", as_shown, "book.xlsx"], check=True)
    _, *shown, total = (
        row[0] for row in csv.reader(io.StringIO((tmp_path / "book.csv").read_text()))
    )
    assert (shown, Decimal(total)) == (printed, Decimal("298.12"))
