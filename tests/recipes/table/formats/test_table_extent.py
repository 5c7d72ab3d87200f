"""Which rows and columns of a sheet or a CSV file are the table."""

import io

import openpyxl
import pytest
from openpyxl.styles import Border, Side
from openpyxl.worksheet.table import Table as ExcelTable

from ml.reading.delimited import read_rows
from ml.reading.parsing import BadRecord
from ml.recipes.table.formats.csv_label import parse_csv
from ml.recipes.table.formats.workbook import parse_xlsx
from tests.recipes.table.formats.test_labels import slots

STOCK = "Part,Count,Price\nNut,4,2\nBolt,9,3"


def grid(text):
    return [line.split(",") for line in text.split("\n")]


def sheet_of(text, ruled=(), table=None, merged=None, printed=None, hidden=()):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in grid(text):
        sheet.append([value or None for value in row])
    for cell in (cell for area in ruled for row in sheet[area] for cell in row):
        cell.border = Border(*[Side("thin")] * 4)
    if table:
        sheet.add_table(ExcelTable(displayName="Stock", ref=table))
    if merged:
        sheet.merge_cells(merged)
    sheet.print_area = printed
    for place in hidden:
        (sheet.row_dimensions if isinstance(place, int) else sheet.column_dimensions)[
            place
        ].hidden = True
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        f"{STOCK}\n,,\n,,5",
        ",,Q1,Q2\nNorth,,1,2\n,,3,4\n,,5,6\nSouth,,7,8\n,,9,9",
        "Assets,,\nCash,100,90\nStock,200,180",
        "Fruit,,\nApple,red,sweet\nLime,green,sour\nRoots,,\nBeet,red,sweet",
        "Part,Count,\n,,\nNut,4,x\nBolt,9,y\nPin,2,z",
    ],
    ids=["total", "row names", "section over figures", "sections", "header"],
)
def test_parts_that_stand_apart_stay_in_the_table(text):
    assert slots(parse_csv(text.encode(), set())) == grid(text)
    assert slots(parse_xlsx(sheet_of(text), set())) == grid(text)


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        (f"{STOCK}\nTotal,13,5", {"table": "A1:C3"}),
        (f"{STOCK}\n,,\nPaid,,", {"ruled": ["A1:C3", "A5:A5"]}),
        (f"{STOCK}\n,,5", {"ruled": ["A1:C3"]}),
        (f"{STOCK}\nPin,1,1\nCap,2,2", {"ruled": ["A1:B2"]}),
    ],
)
def test_a_sheet_keeps_rows_beyond_its_excel_table_or_its_borders(text, layout):
    assert slots(parse_xlsx(sheet_of(text, **layout), set())) == grid(text)


def test_a_merged_heading_above_an_excel_table_is_part_of_its_header():
    table = parse_xlsx(sheet_of(f",May\n{STOCK}", table="A2:C4", merged="B1:C1"), set())
    assert (table.rows, table.header_rows) == (4, 2)
    assert [(cell.text, cell.colspan) for cell in table.cells if cell.colspan > 1] == [("May", 2)]


@pytest.mark.parametrize(
    ("text", "layout", "named"),
    [
        (STOCK.replace("\n", ",,,key\n") + ",,,key", {"hidden": ["F"]}, "hidden"),
        (f"{STOCK}\n\n\n\n7,8", {"hidden": [7]}, "hidden"),
        ("Part,Count,x,Price\nNut,4,x,2\nPin,1,x,1\nBolt,9,x,3", {"hidden": ["C", 3]}, "hidden"),
        (f"{STOCK}\nCounted in May", {"ruled": ["A1:C3"]}, "Counted in May"),
        (f",Stock\n{STOCK}", {"ruled": ["A2:C4"]}, "Stock"),
        ("Part,Count,Price,Check\nNut,4,2,8\nBolt,9,3,27", {"ruled": ["A1:C3"]}, "'Check', '8'"),
        ("Part,Count,Price,,Ok\nNut,4,2,,x\nBolt,9,3,,x", {"ruled": ["A1:C3"]}, "'Ok', 'x'"),
        (f"{STOCK},count again", {"ruled": ["A1:C3"]}, "count again"),
        (f"{STOCK},again\nDraft", {"table": "A1:C3", "printed": "A1:E6"}, "'again', 'Draft'"),
        (f"{STOCK}\n\nSource:,the shop", {}, "the shop"),
        (f"{STOCK}\n\n\n\n\nCounted by,the shop", {}, "the shop"),
    ],
)
def test_a_sheet_leaves_out_what_is_hidden_or_aside_and_says_so(text, layout, named):
    assert slots(parse_xlsx(sheet_of(text, **layout), notes := set())) == grid(STOCK)
    assert len(notes) == 1 and named in notes.pop()


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("Part, Count\r\r\nNut,4\r\r\nPin,2\r\r\nBolt,9\r\r\n", "Part,Count\nNut,4\nPin,2\nBolt,9"),
        ("Part,Count\r\r\nNut,4\r\r\n*Bolt,9\r\r\n", "Part,Count\nNut,4\n*Bolt,9"),
        ("Part,Count\n\nNut,4\n\nBolt, 9\n", "Part,Count\nNut,4\nBolt,9"),
        ("Sales\nQ1,5\nQ2,7", "Q1,5\nQ2,7"),
        ("Sales\n1.5,2.5\n3.5,4.5", "1.5,2.5\n3.5,4.5"),
        ("Stock by part, 2026\nPart,Count\nNut,4", "Part,Count\nNut,4"),
        ("Part,Count\nNut,4\nAll counted in May, by eye", "Part,Count\nNut,4"),
        ("Part,Count\nNut,4,\nBolt,9,", "Part,Count\nNut,4\nBolt,9"),
    ],
)
def test_typed_csv_gives_all_its_rows_and_no_others(text, rows):
    assert slots(parse_csv(text.encode(), set())) == grid(rows)


def test_a_comma_makes_no_sentence_where_semicolons_part_the_fields():
    table = parse_csv(b"Part;Count\nNut;4\nBolt;9\n\nTotal, net;13", set())
    assert slots(table)[-1] == ["Total, net", "13"]


@pytest.mark.parametrize("value", ["1,5", "$1,200.50", "1.234,5 kg", "-1 234,5", "12,34,567"])
def test_numbers_with_commas_below_a_heading_are_one_column(value):
    assert slots(parse_csv(f"Sum\n{value}\n{value}".encode(), set())) == [["Sum"], [value], [value]]


def test_an_unquoted_thousand_is_refused_though_the_last_column_is_empty():
    with pytest.raises(BadRecord, match='"1,200"') as caught:
        parse_csv(b"Part,Price,Note\nNut,300,\nBolt,1,200,\n", set())
    assert caught.value.line == 3


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('Part\tCount\nNut\t3\n"\t4\n"\t5\nBolt\t6', ["lines 3 to 4"]),
        ('text\tlabel\n"Good\tyes\nbad\tno\nsix 6"\tyes', ["lines 2 to 4"]),
        ('Part,Count\n"Nut,\nlarge\nbrass",4', []),
    ],
)
def test_quotes_that_join_whole_rows_are_named(text, named):
    list(read_rows(text, (), notes := set())[0])
    assert [note.rpartition(": ")[2] for note in notes] == named
