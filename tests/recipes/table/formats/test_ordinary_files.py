"""Labels as people and their programs save them: the table alone, and a word on all the rest."""

import hashlib
import io
import json
import unicodedata
import zipfile
from datetime import date

import openpyxl
import pytest
from openpyxl.worksheet.table import Table as ExcelTable
from PIL import Image

from ml.engine import Context, SourceFiles
from ml.reading.parsing import BadRecord
from ml.recipes.table.data.intake import TableIntake
from ml.recipes.table.formats.csv_label import parse_csv
from ml.recipes.table.formats.markup import parse_html
from ml.recipes.table.formats.number_formats import display
from ml.recipes.table.formats.sources import TableSource
from ml.recipes.table.formats.workbook import parse_xlsx
from ml.tables.cells import Cell
from ml.tables.table import Table
from tests.recipes.table.formats.test_labels import slots

ROWS = [["Part", "Count"], ["Nut", "4"], ["Bolt", "9"]]
CSV = "Part,Count\nNut,4\nBolt,9\n"
HTML = "<table><tr><td>Part<td>Count<tr><td>Nut<td>4<tr><td>Bolt<td>9</table>"
EXCEL = '<html xmlns:x="urn:schemas-microsoft-com:office:excel">'


def workbook(top=1, change=lambda sheet: None, **others):
    book = openpyxl.Workbook()
    for y, row in enumerate(ROWS, top):
        for x, value in enumerate(row, 1):
            book.active.cell(y, x, int(value) if value.isdigit() else value)
    for place, value in others.items():
        book.active[place] = value
    change(book.active)
    book.save(file := io.BytesIO())
    return file.getvalue()


def excel_table(sheet):
    sheet.add_table(ExcelTable(displayName="Stock", ref="A2:B4"))


def notes_sheet(sheet):
    sheet.parent.create_sheet("Read me", 0).append(["Counted in May"])


@pytest.mark.parametrize(
    ("layout", "named"),
    [
        ({"top": 3, "A1": "Stock", "A7": "Counted in May"}, "'Stock', 'Counted in May'"),
        ({"top": 2, "A1": "Stock", "A5": "Source: the shop"}, "'Stock', 'Source: the shop'"),
        ({"top": 3, "A1": "Stock", "change": lambda s: s.merge_cells("A1:F1")}, "'Stock'"),
        ({"top": 2, "A1": "Stock", "C3": "count again", "change": excel_table}, "'count again'"),
        ({"top": 3, "A1": "Stock", "E1": "draft", "E4": "count again"}, "'draft', 'count again'"),
        ({"E2": "count again"}, "'count again'"),
        ({"K40": " "}, "K40"),
        ({"XFD900000": "x"}, "'x'"),
        ({"change": notes_sheet}, "'Read me'"),
    ],
)
def test_a_workbook_gives_its_table_alone_and_names_the_rest(layout, named):
    assert slots(parse_xlsx(workbook(**layout), notes := set())) == ROWS
    assert named in " ".join(notes)


def test_a_total_and_a_column_beyond_a_spacer_stay_in_the_table():
    table = parse_xlsx(workbook(A5="Total", B5=13, D1="Price", D2=1, D3=2), notes := set())
    assert (table.rows, table.columns) == (5, 4)
    assert notes == {"an empty row is kept as part of the table: row 4"}


def with_built_in_format(number, value):
    data = workbook(B2=value, change=lambda sheet: setattr(sheet["B2"], "number_format", "0.00"))
    before = zipfile.ZipFile(io.BytesIO(data))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as after:
        for name in before.namelist():
            after.writestr(name, before.read(name).replace(b'Id="2"', b'Id="%d"' % number))
    return file.getvalue()


@pytest.mark.parametrize(
    ("number", "value", "shown"),
    [(44, 1234.5, "$ 1,234.50"), (44, -2, "$ (2.00)"), (47, 933.1 / 86400, "15:33.1")],
)
def test_built_in_formats_read_as_displayed(number, value, shown):
    assert slots(parse_xlsx(with_built_in_format(number, value), set()))[1][1] == shown


@pytest.mark.parametrize("number", [27, 31, 36, 50, 58, 71])
def test_a_regional_built_in_format_is_refused_by_its_number(number):
    with pytest.raises(BadRecord, match=f"B2: the built-in number format {number}"):
        parse_xlsx(with_built_in_format(number, 46082), set())


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (1.5, "# ##/##", "1 1/2"),
        (0.5, "0 0/0", "0 1/2"),
        (1.5, "#/#", "3/2"),
        (2.3, '# ??/16" in"', "2 5/16 in"),
        (-1234.25, "#,##0 ?/?", "-1,234 1/4"),
        (1032026, "00\\/00\\/0000", "01/03/2026"),
        (date(2026, 3, 1), "[$-1010409]d/m/yyyy", "1/3/2026"),
    ],
)
def test_fractions_read_as_displayed(value, code, shown):
    assert display(value, code, set()) == shown


@pytest.mark.parametrize(
    ("value", "code"),
    [
        (date(2026, 3, 1), '[$-411]ggge"年"m"月"d"日"'),
        (date(2026, 3, 1), "[$-404]e/m/d"),
        (date(2026, 3, 1), "d/m/bbbb"),
        (date(2026, 3, 1), "[$-1060401]d/m/yyyy"),
        (46082, 'ggge"年"'),
        (12, "[DBNum1]0"),
    ],
)
def test_eras_and_other_calendars_are_refused_by_name(value, code):
    with pytest.raises(BadRecord, match="is not supported") as caught:
        display(value, code, set())
    assert code in str(caught.value)


@pytest.mark.parametrize(
    ("style", "extra"),
    [
        ("", "<span style='visibility: hidden'>00</span>"),
        ("", "<span style='opacity:0'>00</span>"),
        (".k { display: none }", "<span class='a k'>00</span>"),
        ("<!-- p, td > .k {visibility:hidden} -->", "<b class=k style='color:red'>00</b>"),
        ("#k{display:none} .k{display:inline}", "<span id=k class=k>00</span>"),
        (".k{display:none!important}", "<span class=k style='display:inline'>00</span>"),
        ("a:-x-y{display:none} @media screen{u{display:none}}", "<u>00</u>"),
    ],
)
def test_hidden_text_is_left_out_and_named(style, extra):
    page = f"<style>{style}</style>" + HTML.replace("<td>4", f"<td>{extra}4")
    assert slots(parse_html(page.encode(), notes := set())) == ROWS
    assert notes == {"hidden text is left out: '00'"}


@pytest.mark.parametrize(
    "page",
    [
        HTML.replace("</table>", "<tbody style='display:none'><tr><td>a<td>b</table>"),
        "<style>.old{display:none}</style>" + HTML.replace("</table>", "<tr class=old><td>a"),
        f"<div hidden>{HTML}</div>{HTML}",
        "<style>@media print {td{display:none}} td{display:none} td{display:table-cell}</style>"
        + HTML,
        HTML.replace("<td>4", "<td style='visibility:hidden'><u style='visibility:visible'>4</u>"),
        EXCEL + HTML.replace("Bolt", "Bo<span style='display:none'>lt</span>"),
        EXCEL
        + HTML.replace("<tr>", "<tr><td width=0>old").replace(
            "<table>", "<table><col style='display:none'><col span=2>"
        ),
        HTML.replace("<tr>", "<tr><![if !supportMisalignedRows]><td></td><![endif]>"),
        HTML.replace("</table>", "<tr height=0><td width=90><td width=50></table>"),
        HTML.replace("4", "4<a class=comment-indicator></a><comment>count again</comment>"),
        "<table class=waffle><thead><tr><th><th>A<th>B</thead>"
        + HTML.removeprefix("<table>").replace("<tr>", "<tr><th>1<td class=freezebar-cell>"),
    ],
)
def test_a_saved_page_gives_the_cells_that_its_author_saw(page):
    table = parse_html(page.encode(), set())
    assert (slots(table), table.header_rows) == (ROWS, 0)


def test_an_invisible_cell_keeps_its_place_and_overflowing_text_is_no_merge():
    page = "<table><tr><td colspan=2 style='mso-ignore:colspan'>A long text"
    page += "<tr><td style='visibility:hidden'>a<td>b"
    assert slots(parse_html(page.encode(), set())) == [["A long text", ""], ["", "b"]]


def test_a_frameset_names_the_file_to_use():
    with pytest.raises(BadRecord, match=r"my stock_files/sheet001\.htm"):
        parse_html(b'<frameset><frame src="my%20stock_files/sheet001.htm"></frameset>', set())


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (f"Stock\n{CSV}", "'Stock'"),
        (f"Stock, by part, in May\n{CSV}", "'Stock, by part, in May'"),
        (f"Stock, May\n\n{CSV}", "'Stock, May'"),
        (f"Stock,\n,\n{CSV}", "'Stock'"),
        (f"Table 2: Stock,\n{CSV}", "'Table 2: Stock'"),
        (f"{CSV}\nCounted in May\n", "'Counted in May'"),
        (f"{CSV}Source: the shop, 2026\n", "'Source: the shop, 2026'"),
        (f"Stock, May\n{CSV}".replace("t,", "t;"), "'Stock, May'"),
        (CSV.replace("\n", ",\n") + ",,\n", "empty rows and columns"),
        (f"```csv\n{CSV}```\n", "code fence"),
        ("| Part | Count |\n|:--|--:|\n| Nut | 4 |\n| Bolt | 9 |\n", ""),
    ],
)
def test_typed_csv_gives_its_table_and_names_the_rest(text, named):
    assert slots(parse_csv(text.encode(), notes := set())) == ROWS
    assert named in " ".join(notes)


def test_a_short_row_is_filled_and_a_title_does_not_make_numbers_one_column():
    assert slots(parse_csv(b"a,b,c\n1,2,3\nTotal,3", notes := set()))[2] == ["Total", "3", ""]
    assert "line 3" in notes.pop()
    assert slots(parse_csv(b"Sales\n2025,2026\n10,12", set())) == [["2025", "2026"], ["10", "12"]]
    assert slots(parse_csv(b"Sales\n1,2,3\n4,5,6", set())) == [["1", "2", "3"], ["4", "5", "6"]]


def test_an_unquoted_thousand_is_refused_at_its_own_line():
    with pytest.raises(BadRecord, match='"1,200"') as caught:
        parse_csv(b"Part,Count\nNut,1,200\nBolt,3,400\n", set())
    assert caught.value.line == 2


def read_folder(folder, images, labels):
    """The tables by their ids, the rejects, and the warnings."""
    for shade, name in enumerate(images):
        Image.new("L", (40, 30), 255 - shade).save(folder / name)
    for name, data in labels.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    names = sorted(n for n in (*images, *labels) if n.lower().endswith(TableSource.suffixes))
    hashes = {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names}
    intake = TableIntake()
    read = intake.read([SourceFiles("", TableSource(path="."), folder, hashes)], Context(folder))
    tables = {sample.id: sample.label() for _, sample in read}
    return tables, intake.rejected, list(intake._notes)


def test_files_that_only_end_like_labels_are_none_and_names_pair_in_any_case(tmp_path):
    labels = {
        "scan1.html": HTML,
        "macro.xlsm": workbook(),
        "latest.txt": "v3",
        "approval.txt": "Signed off",
        "scan1_files/filelist.xml": "<xml/>",
        "scan1_files/tabstrip.htm": HTML,
    }
    tables, rejected, notes = read_folder(tmp_path, ["Scan1.png", "macro.png"], labels)
    assert {name: slots(table) for name, table in tables.items()} == {"Scan1": ROWS, "macro": ROWS}
    assert (rejected, notes) == ([], [])


def test_labels_without_their_images_are_still_named(tmp_path):
    line = json.dumps({"filename": "gone.png", "html": {}})
    labels = {"a.xml": "<annotation/>", "old_train.txt": line, "val.txt": "torn", "b/c.htm": HTML}
    assert len(read_folder(tmp_path, [], labels)[1]) == 4


def test_two_labels_of_one_image_that_differ_in_their_header_are_both_named(tmp_path):
    labels = {"a.html": HTML.replace("<td>", "<th>", 2), "a.xlsx": workbook()}
    [note] = read_folder(tmp_path, ["a.png"], labels)[2]
    assert "a.xlsx counts, and a.html does not" in note


def test_accents_and_spaces_that_look_alike_make_one_label(tmp_path):
    text = unicodedata.normalize("NFD", " Café\xa0crème ")
    labels = {
        "a.csv": text,
        "b.html": f"<table><td>{text}",
        "c.xlsx": Table(1, 1, (Cell(0, 0, text=text),)).to_xlsx(),
    }
    tables = read_folder(tmp_path, ["a.png", "b.png", "c.png"], labels)[0]
    assert [slots(table) for table in tables.values()] == [[["Café crème"]]] * 3


def test_the_same_kind_of_note_in_many_files_is_counted(tmp_path):
    labels = {f"{n}.csv": f"Stock {n}\n{CSV}" for n in range(25)}
    notes = read_folder(tmp_path, [f"{n}.png" for n in range(25)], labels)[2]
    assert len(notes) == 21 and notes[-1] == "lines above or below the table are left out"


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ("<br>" * 1_000_001, "more tags"),
        ("<p>" + "".join(f"<b id={n}>" for n in range(400)) + "<p>x" * 9000, "nested deeper"),
        (
            f"<style>{'i:not(b){display:none}' * 9000}</style>" + "<br>" * 30_000,
            "too many rules",
        ),
        (f"<style>{'b ~ i ~ i{display:none}' * 90}</style>" + "<i></i>" * 9000, "too many rules"),
    ],
    ids=["tags", "reopened styles", "rules", "siblings"],
)
def test_a_page_that_would_take_minutes_is_refused(page, cause):
    with pytest.raises(BadRecord, match=cause):
        parse_html(page.encode(), set())
