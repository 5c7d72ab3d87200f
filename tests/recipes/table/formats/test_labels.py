"""One label file at a time: what people's tools write, and what is refused."""

import io
import shutil
import subprocess
import zipfile
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from tempfile import TemporaryDirectory

import openpyxl
import pytest
from hypothesis import given

from ml.reading.parsing import BadRecord
from ml.recipes.table.formats import otsl
from ml.recipes.table.formats.csv_label import parse_csv
from ml.recipes.table.formats.markup import parse_html
from ml.recipes.table.formats.number_formats import display
from ml.recipes.table.formats.workbook import parse_xlsx
from ml.tables.cells import Cell
from ml.tables.exports.text import to_page
from ml.tables.table import Table
from ml.tables.tokens import style_runs
from tests.recipes.table.strategies import otsl_row, tables

ROWS = [["Größe", "R&D <1"], ["007", "1.234,50"]]
CLEAN = "<table><thead><tr><td>Größe</td><td>R&amp;D &lt;1</td></tr></thead><tbody><tr><td>007</td><td>1.234,50</td></tr></tbody></table>"  # noqa: E501


def slots(table):
    return [[c.text for c in table.cells if c.row == row] for row in range(table.rows)]


@given(tables())
def test_any_table_survives_html(table):
    assert parse_html(to_page(table).encode(), set()) == table


@given(tables())
def test_any_table_survives_otsl(table):
    assert otsl.parse_table(otsl_row(table)) == table


@given(tables())
def test_any_table_survives_xlsx(table):
    def shown(table):
        """A workbook styles characters, and puts each in one place: it does not nest tags."""
        cells = []
        for cell in table.cells:
            runs = style_runs(cell.text, cell.marks)
            looks = [set(s) - ({"sub"} if "sup" in s else set()) for t, s in runs for _ in t]
            cells.append((replace(cell, marks=()), looks))
        return table.rows, table.columns, table.header_rows, cells

    assert shown(parse_xlsx(table.to_xlsx(), set())) == shown(table)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("cp1252"),
        f'<meta charset="cp850">{CLEAN}'.encode("cp850"),
        f'<meta charset="windows-1252">{CLEAN}'.encode(),
        f'<meta charset="utf-8">{CLEAN}'.encode("cp1252"),
        CLEAN.encode("utf-32"),
        "<TABLE><TR><TH>Größe<TH COLSPAN='1'>R&D <1\r\n<TR><TD>\r\n  007\r\n<TD>1.234,50".encode(),
        "<table><tfoot><tr><td>007<td>1.234,50</tfoot><thead><td>Größe<td><p>R&D  <1</p>".encode(),
        CLEAN.replace("007", "007<!-- x --><span hidden>y</span><style>td{}</style>").encode(),
        CLEAN.replace("</tbody>", "<tr style='display: none'><td></td></tr></tbody>").encode(),
    ],
)
def test_ordinary_html_reads_as_the_clean_file(data):
    assert parse_html(data, set()).to_html() == CLEAN


def test_html_keeps_styles_and_line_breaks_and_says_what_it_leaves_out():
    html = "<table><caption>T</caption><tr><td><strong>a<br> b</strong>2<sup>c<td>&nbsp;"
    first, second = parse_html(html.encode(), notes := set()).cells
    assert "".join(first.tokens) == "<b>a\nb</b>2<sup>c</sup>" and second.text == ""
    assert "caption" in notes.pop()


@pytest.mark.parametrize(
    ("html", "cause"),
    [
        ("<p>none", "no <table>"),
        ("<table></table>", "no cells"),
        (CLEAN + CLEAN, "several tables"),
        ("<table><tr><td><table>", "inside a table"),
        ("<table><tr><td><td><tr><td>", "ragged: row 2"),
        ("<table><tr><td><td rowspan=2><tr><td colspan=2>", "overlaps"),
        ("<table><tr><td rowspan=3><tr>", "past the last row"),
        ("<table><tr><td colspan=1000000000>", "limit is 1,000"),
        ("<table>" + "<tr><td colspan=1000>" * 51, "limit of 50,000"),
        ("<table><td>" + "<div>" * 101, "100 levels"),
        ("<div>" * 1_000_000, "500 open tags"),
        ("<b " + " ".join(f"a{n}" for n in range(501)), "more attributes"),
        ("<table><td>" + "x" * 50_000, "10,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_unclear_html_is_refused_with_its_cause(html, cause):
    with pytest.raises(BadRecord, match=cause):
        parse_html(html.encode(), set())


@pytest.mark.parametrize(
    "data",
    [
        'Größe,R&D <1\n007,"1.234,50"'.encode("utf-8-sig"),
        "Größe;R&D <1\r\n\r\n007;1.234,50\r\n\r\n".encode("cp1252"),
        "Größe\tR&D <1\r007\t1.234,50\r".encode("utf-16"),
        'Größe, R&D <1\n007, "1.234,50"\n'.encode(),
        "sep=|\nGröße|R&D <1\n007|1.234,50".encode(),
    ],
)
def test_ordinary_csv_reads_as_the_clean_file(data):
    assert slots(parse_csv(data, set())) == ROWS


def test_decimal_commas_are_not_taken_for_delimiters():
    assert slots(parse_csv(b"1,5;2,5\n3,5;4,5", set())) == [["1,5", "2,5"], ["3,5", "4,5"]]
    assert slots(parse_csv(b"Price\n1,5\n2,5", set())) == [["Price"], ["1,5"], ["2,5"]]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a, b;c\nd, e;f", "by semicolons or by commas"),
        (b"a,b\nc,d\ne,f,g", "ragged: this one has 3"),
        (b'a,b\nc,"d\ne,f', "quotes"),
        ("é,é".encode()[:-1], "torn"),
        (b"", "no cells"),
    ],
)
def test_unclear_csv_is_refused_with_its_cause(data, cause):
    with pytest.raises(BadRecord, match=cause):
        parse_csv(data, set())


@pytest.mark.parametrize(("text", "page"), [("é,1", 1252), ("имя,цена", 1251)])
def test_an_encoding_that_is_a_guess_is_named(text, page):
    assert slots(parse_csv(text.encode(f"cp{page}"), notes := set())) == [text.split(",")]
    assert f"not UTF-8, so read as Windows-{page}" in notes.pop()


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (1200, "General", "1200"),
        (1 / 3, "General", "0.333333333"),
        (123456789012345, "General", "1.23457E+14"),
        (7, "000", "007"),
        (2.5, "0", "3"),
        (1.005, "0.00", "1.01"),
        (-0.001, "0.0", "0.0"),
        (0.5, "#.##", ".5"),
        (-1234567.5, "#,##0.00", "-1,234,567.50"),
        (-1234.5, "#,##0_);[Red](#,##0)", "(1,235)"),
        (0, '_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_);_(@_)', "$ -"),
        (12.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$ 12.50"),
        (-3, '"$"0.00', "-$3.00"),
        (9.5, "#,##0.00\\ [$€-407]", "9.50 €"),
        (0.256, "0.0%", "25.6%"),
        (1234567, '0.0,,"m"', "1.2m"),
        (123456789, "000-00-0000", "123-45-6789"),
        (0.000123, "0.00E+00", "1.23E-04"),
        (9999, "0.0E+0", "1.0E+4"),
        (1.25, "# ?/?", "1 1/4"),
        (1500, '[>=1000]0.0,"k";0', "1.5k"),
        (True, "General", "TRUE"),
        ("007", "0.00", "007"),
        ("x", '@" kg"', "x kg"),
        (date(2026, 3, 1), "dd.mm.yyyy", "01.03.2026"),
        (datetime(2026, 3, 1, 14, 5), "ddd, mmm d, yy h:mm AM/PM", "Sun, Mar 1, 26 2:05 PM"),
        (time(0, 4, 5, 260000), "mm:ss.0", "04:05.3"),
        (timedelta(hours=27, minutes=5), "[h]:mm", "27:05"),
    ],
)
def test_a_number_reads_as_its_format_displays_it(value, code, shown):
    assert display(value, code, set()) == shown


def test_what_a_workbook_does_not_store_is_noted_or_set():
    notes = set()
    assert display(1234.5, "#,##0.00", notes, ",") == "1.234,50" and not notes
    assert display(1234.5, "0.0", notes) == "1234.5" and "decimal" in notes.pop()
    assert display(date(2026, 3, 1), "mm-dd-yy", notes) == "3/1/2026" and "month/day" in notes.pop()
    with pytest.raises(BadRecord, match="another language"):
        display(date(2026, 3, 1), "[$-407]mmmm", notes)


def workbook(change=lambda book: None):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet["B2"], sheet["B3"], sheet["C3"], sheet["D3"] = "Cost", 7, "secret", 0.25
    sheet["B3"].number_format, sheet["D3"].number_format = "000", "0%"
    sheet.merge_cells("B2:D2")
    sheet.column_dimensions["C"].hidden, sheet.freeze_panes = True, "A3"
    book.create_sheet("Empty")
    change(book)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_workbook_reads_as_it_is_displayed():
    cells = Cell(0, 0, colspan=2, text="Cost"), Cell(1, 0, text="007"), Cell(1, 1, text="25%")
    assert parse_xlsx(workbook(), notes := set()) == Table(2, 2, cells, header_rows=1)
    assert "hidden" in notes.pop()


ESCAPES = ["_x0041_", "a_x000D_b", "_x005F_", "x005F_", "_x0041_x0042_", "_x00e9\x01"]
ESCAPED = Table(6, 1, tuple(Cell(row, 0, text=text) for row, text in enumerate(ESCAPES)))


def test_text_that_looks_like_an_escape_survives_xlsx():
    assert parse_xlsx(ESCAPED.to_xlsx(), set()) == ESCAPED


@pytest.mark.slow
def test_text_that_looks_like_an_escape_survives_libreoffice(tmp_path):
    (file := tmp_path / "a.xlsx").write_bytes(ESCAPED.to_xlsx())
    save_in_libreoffice(file)
    assert parse_xlsx(file.read_bytes(), set()) == ESCAPED


@pytest.mark.parametrize("is_saved", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_percentage_that_is_printed_without_its_sign_reads_so_again(tmp_path, is_saved):
    texts = ["Margin", "12.5%", "8.0", "(3.2)", "17.3%"]
    table = Table(5, 1, tuple(Cell(row, 0, text=text) for row, text in enumerate(texts)), 1)
    (file := tmp_path / "a.xlsx").write_bytes(table.to_xlsx(typed=True))
    if is_saved:
        save_in_libreoffice(file)
    assert openpyxl.load_workbook(file).active["A3"].value == 0.08
    assert [cell.text for cell in parse_xlsx(file.read_bytes(), set()).cells] == texts


def save_in_libreoffice(file):
    if not shutil.which("soffice"):
        pytest.skip("needs LibreOffice")
    with TemporaryDirectory() as folder:
        profile = f"-env:UserInstallation=file://{folder}/profile"
        command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", folder]
        subprocess.run([*command, file], check=True)
        shutil.move(f"{folder}/{file.name}", file)


def far_row(book):
    book.active["B1000000"], book.active["D1000000"] = 8, 0.5


def edited(old, new):
    with zipfile.ZipFile(io.BytesIO(workbook())) as before:
        parts = {name: before.read(name).replace(old, new) for name in before.namelist()}
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as after:
        for name, data in parts.items():
            after.writestr(name, data)
    return file.getvalue()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: workbook(lambda book: book["Empty"].append([1, 2])), "several sheets"),
        (lambda: workbook(lambda book: book.active.append(["=1+1"])), "A4 has no saved result"),
        (lambda: workbook(far_row), "limit of 50,000"),
        (lambda: edited(b'"B2:D2"', b'"A1:XFD1048576"'), "limit of 50,000"),
        (lambda: edited(b"Cost", b" " * 70_000_000), "unpacks to more"),
        (lambda: edited(b"<worksheet", b'<!DOCTYPE a [<!ENTITY a "b">]><worksheet'), "entities"),
        (lambda: workbook()[:900], "torn"),
    ],
)
def test_an_unclear_workbook_is_refused_with_its_cause(make, cause):
    with pytest.raises(BadRecord, match=cause):
        parse_xlsx(make(), set())
