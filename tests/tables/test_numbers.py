"""Numbers as numbers: what counts as one, and what each format makes of it."""

import csv
import io
import shutil
import subprocess
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest

from ml.tables.cells import Cell
from ml.tables.interpret.meaning import interpret
from ml.tables.table import Table


def table_of(*rows, header_rows=1):
    cells = (Cell(r, c, text=text) for r, row in enumerate(rows) for c, text in enumerate(row))
    return Table(len(rows), len(rows[0]), tuple(cells), header_rows)


def column(*texts):
    return table_of(["Amount"], *([text] for text in texts))


def find_numbers(table):
    return interpret(table).numbers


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
        "3,25,557.00 Cr": "325557.00",
        "371.50 Dr": "-371.50",
        "12.00DR": "-12.00",
        "1.5E-05": "0.000015",
        "3.3 × 10⁻⁸": "3.3E-8",
        "10⁻³": "0.001",
        "3,613¹": "3613",
        "(12.5)*": "-12.5",
        "45 (a)": "45",
    }.items(),
)
def test_an_amount_has_its_value(text, value):
    assert values(column(text)) == [value]


@pytest.mark.parametrize(
    "text",
    [
        *("007", "1.2.3", "1-2", "12 ± 3", "<5", "1e5", "(12", "5 kg", "٣", "1" * 16, "–"),
        *("10²", "12 (3)", "$12⁹⁹", "03/04/2026", "31/02/2026", "1.2.26", "20-45-77"),
    ],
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


def test_a_debit_that_is_made_a_credit_keeps_its_currency():
    assert sheet_of(column("12.50 USD Dr"))["A2"].number_format == '0.00" USD Cr";0.00" USD Dr"'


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
    printed += ["3,25,557.00 Cr", "3,25,550.00 Dr", "3¹"]
    sheet = sheet_of(column(*printed))
    sheet["A13"] = "=SUM(A2:A12)"
    sheet.parent.save(tmp_path / "book.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    as_shown = "csv:Text - txt - csv (StarCalc):44,34,76"
    subprocess.run(["soffice", profile, "--convert-to", as_shown, "book.xlsx"], check=True)
    _, *shown, total = (
        row[0] for row in csv.reader(io.StringIO((tmp_path / "book.csv").read_text()))
    )
    assert (shown, Decimal(total)) == (printed, Decimal("308.12"))


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["12.5%", "8.0", "(2.2)", "11.0%"], ["0.125", "0.080", "-0.022", "0.110"]),
        (["100.0 %", "", "62.1", "—", "7.9"], ["1.000", None, "0.621", None, "0.079"]),
        (["5%", "12", "7", "24%", "$310", "45"], ["0.05", "0.12", "0.07", "0.24", "310", "45"]),
        (["120.5", "5.2%", "80.1", "40.4", "33.5%"], ["120.5", "0.052", "80.1", "40.4", "0.335"]),
        (["12.5%", "340", "1,200.5", "8.0%"], ["0.125", "340", "1200.5", "0.080"]),
    ],
)
def test_a_percent_sign_holds_for_the_like_numbers_below_it(texts, expected):
    assert values(column(*texts)) == expected


def test_a_header_that_says_per_cent_puts_its_whole_column_on_one_scale():
    table = table_of(["Change %"], ["8"], ["12.5%"], ["3.25"])
    assert values(table) == ["0.08", "0.125", "0.0325"] and not find_numbers(table).guesses
    sheet = openpyxl.load_workbook(io.BytesIO(table.to_xlsx(typed=True))).active
    assert (sheet["A2"].value, "%" in sheet["A2"].number_format) == (0.08, True)


def test_a_percentage_is_doubtful_where_only_the_first_row_says_so():
    assert len(find_numbers(column("12.5%", "8.0", "3.1")).guesses) == 2
    assert not find_numbers(column("12.5%", "8.0", "3.1", "23.6%")).guesses


@pytest.mark.parametrize("text", ["– 9.6", "9.6 –", "12.5 13.1", "1,204 987 55", "— 4", "(3) (4)"])
def test_two_numbers_in_a_cell_are_no_value_and_are_doubtful(text):
    table = column("4.1", "–", text, "7.7")
    assert values(table) == ["4.1", None, None, "7.7"]
    assert list(find_numbers(table).flags) == [table.cells[3]]


@pytest.mark.parametrize("text", ["-9.6", "120 975", "120975"])
def test_a_number_on_two_lines_is_two_rows_that_fused(text):
    table = column("4.1", text, "7.7", "310")
    boxes = [(0, 0, 30, 7), (0, 20, 14, 27), (0, 40, 16, 57), (0, 70, 14, 77), (0, 90, 16, 97)]
    cells = (replace(cell, text_box=box) for cell, box in zip(table.cells, boxes, strict=True))
    assert values(replace(table, cells=tuple(cells))) == ["4.1", None, "7.7", "310"]


def test_a_spaced_minus_is_a_sign_where_the_table_writes_all_so():
    assert values(column("- 50,00", "12,50", "- 3,10")) == ["-50.00", "12.50", "-3.10"]
    assert not find_numbers(column("10 - 20", "12 (3.4)", "030 1234 5678")).flags


def test_a_footnote_mark_that_joined_its_number_does_not_rescale_the_others():
    assert values(column("8,483", "3,4763", "1,700", "830")) == ["8483", None, "1700", "830"]


def dates(table):
    return [value and str(value) for value in map(table.value_of, table.cells[table.columns :])]


@pytest.mark.parametrize(
    "text",
    [
        *("2026-03-31", "31/03/2026", "3/31/2026", "31.03.26", "31 Mar 2026", "31-MAR-26"),
        *("March 31, 2026", "31st March 2026", "31. März 2026", "31 de marzo de 2026"),
        "2026年3月31日",
    ],
)
def test_a_date_has_its_value(text):
    assert dates(column(text)) == ["2026-03-31"]
    assert sheet_of(column(text))["A2"].value == datetime(2026, 3, 31)


def test_a_column_decides_what_comes_first_in_a_date_and_then_its_table():
    assert dates(column("03/04/2026", "13/04/2026")) == ["2026-04-03", "2026-04-13"]
    assert dates(column("03/04/2026", "04/13/2026")) == ["2026-03-04", "2026-04-13"]
    assert dates(table_of(["A", "B"], ["03/04/2026", "04/13/2026"])) == ["2026-03-04", "2026-04-13"]


@pytest.mark.parametrize("other", ["05/05/2026", "13/04/2026\n04/13/2026"])
def test_dates_that_nothing_decides_stay_text_and_are_doubtful(other):
    table = column("03/04/2026", *other.split())
    assert not any(dates(table))
    assert "Kept as text" in sheet_of(table)["A2"].comment.text


def test_dates_are_dates_in_csv_and_pandas():
    table = table_of(["Day", "Sum"], ["31 Mar 2026", "1"], ["–", "2"])
    assert table.to_csv(typed=True).split() == ["Day,Sum", "2026-03-31,1", ",2"]
    assert table.to_pandas(typed=True)["Day"].dt.date[0] == date(2026, 3, 31)


def test_a_footnote_mark_is_told_from_an_exponent_and_from_a_share():
    def raised(row, text, start):
        return Cell(row, 0, text=text, marks=((start, "<sup>"), (len(text), "</sup>")))

    cells = [raised(0, "Area in m2", 9), raised(1, "Sales(1)(b)", 5), raised(2, "3,6131,2", 5)]
    cells += [Cell(3, 0, text="12 (1)"), Cell(4, 0, text="12 (7)")]
    table = Table(5, 1, tuple(cells), 1, notes=("(1) Restated.",))
    assert [(table.value_of(cell), table.marks_of(cell)) for cell in table.cells] == [
        (None, []),
        (None, ["1", "b"]),
        (3613, ["1", "2"]),
        (12, ["1"]),
        (None, []),
    ]
