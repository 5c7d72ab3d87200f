import csv
import io

import lxml.html
import openpyxl
import pytest
from markdown_it import MarkdownIt

from ml.tables.cells import Cell
from ml.tables.table import Table

RISKY = [
    "=1+1",
    "+SUM(A1)",
    "-2+3",
    "@A1",
    " =1",
    "<script>x</script>",
    "a|b",
    "*x* [y](z)",
    "&lt;",
]
PLAIN = ["-5", "-1.234,50", "+3%", "007", "-", "1e5", "2026-01-02", "Müller, J"]
COLUMN = Table(17, 1, tuple(Cell(n, 0, text=text) for n, text in enumerate(RISKY + PLAIN)), 1)
SPANNING = Table(
    4,
    3,
    (
        Cell(0, 0, rowspan=2, text="Item"),
        Cell(0, 1, colspan=2, text="Cost"),
        Cell(1, 1, text="Net"),
        Cell(1, 2, text="Tax"),
        Cell(2, 0, rowspan=2, text="007"),
        Cell(2, 1, colspan=2, text="103", marks=((2, "<sup>"), (3, "</sup>"))),
        Cell(3, 1, text="-1"),
        Cell(3, 2),
    ),
    header_rows=2,
)


@pytest.mark.parametrize(
    "html", [COLUMN.to_html(), MarkdownIt("js-default").render(COLUMN.to_markdown())]
)
def test_text_stays_text_in_html_and_markdown(html):
    cells = lxml.html.fromstring(html).xpath("//td|//th")
    assert [cell.text.strip() for cell in cells] == [text.strip() for text in RISKY + PLAIN]
    assert not any(len(cell) for cell in cells)


def test_csv_disarms_formulas_and_leaves_numbers_alone():
    expected = [f"'{text}" for text in RISKY[:5]] + RISKY[5:] + PLAIN
    assert [text for [text] in csv.reader(io.StringIO(COLUMN.to_csv()))] == expected
    assert SPANNING.to_csv().splitlines() == ["Item,Cost,", ",Net,Tax", "007,10^3,", ",-1,"]


def test_xlsx_holds_strings_and_merges():
    sheet = openpyxl.load_workbook(io.BytesIO(COLUMN.to_xlsx())).active
    assert [(c.value, c.data_type) for c in sheet["A"]] == [(t, "s") for t in RISKY + PLAIN]
    merged = openpyxl.load_workbook(io.BytesIO(SPANNING.to_xlsx())).active.merged_cells
    assert set(map(str, merged.ranges)) == {"A1:A2", "B1:C1", "A3:A4", "B3:C3"}


def test_a_frame_has_the_header_as_its_columns():
    frame = SPANNING.to_pandas()
    assert list(frame.columns) == [("Item", ""), ("Cost", "Net"), ("Cost", "Tax")]
    assert frame.to_numpy().tolist() == [["007", "10^3", ""], ["", "-1", ""]]


def test_an_empty_table_has_every_form():
    empty = Table(0, 0, ())
    assert (empty.to_html(), empty.to_csv(), empty.to_markdown()) == ("<table></table>", "", "")
    assert empty.to_pandas().empty and Table.from_json(empty.to_json()) == empty
    assert openpyxl.load_workbook(io.BytesIO(empty.to_xlsx())).active["A1"].value is None
