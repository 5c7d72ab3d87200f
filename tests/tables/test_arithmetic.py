"""The roles of rows, and the checks that a table's own arithmetic allows."""

import io
from dataclasses import replace

import openpyxl
import pytest

from ml.tables.cells import Cell
from ml.tables.interpret.meaning import interpret, with_conventions
from ml.tables.table import Table

# In no language that a rule knows.
ACCOUNTS = """
        |2026 |2025 |Muutos
Tuotot  |     |     |
 Myynti |4,210|3,977|5.9%
 Vuokrat|  637|  702|(9.3)%
Kaikki  |4,847|4,679|3.6%
Kulut   |     |     |
 Palkat |2,318|2,251|3.0%
 Ostot  |1,146|1,083|5.8%
 Muut   |  259|  314|(17.5)%
Kaikki  |3,723|3,648|2.1%
Tulos   |1,124|1,031|9.0%
"""
STATEMENT = """
Date      |Text   |Out   |In      |Balance
01/04/2026|Opening|      |        |1,204.37
03/04/2026|Rent   |850.00|        |354.37
09/04/2026|Salary |      |2,310.45|2,664.82
14/04/2026|Shop   |63.18 |        |
14/04/2026|Fuel   |71.09 |        |2,530.55
21/04/2026|Phone  |29.99 |        |2,500.56
"""
INVOICE = """
Item    |Qty|Price |Discount|Amount
Chair   |8  |129.90|        |1,039.20
Table   |2  |415.50|10%     |747.90
Lamp    |12 pcs|18.35 |        |220.20
Subtotal|   |      |        |2,007.30
VAT     |   |      |        |401.46
Total   |   |      |        |2,408.76
"""


def table_of(text, **changes):
    """A space before a name indents it."""
    for old, new in changes.values():
        assert text.count(old) == 1
        text = text.replace(old, new)
    rows = [line.split("|") for line in text.strip("\n").splitlines()]
    cells = []
    for r, row in enumerate(rows):
        for c, own in enumerate(row):
            left = 100 * c + 8 * (c == 0 and own.startswith(" "))
            box = (left, 14 * r, left + 5 * len(own.strip()), 14 * r + 8) if own.strip() else None
            cells.append(Cell(r, c, text=own.strip(), text_box=box, confidence=0.5))
    return Table(len(rows), len(rows[0]), tuple(cells), 1)


def failing(table):
    return [check[:3] for check in table.checks if not check.holds]


def test_roles_and_levels_come_from_arithmetic_and_indentation():
    table = table_of(ACCOUNTS)
    assert table.row_roles == [
        *("header", "section", "data", "data", "subtotal"),
        *("section", "data", "data", "data", "subtotal", "total"),
    ]
    assert table.row_levels == [0, 0, 1, 1, 0, 0, 1, 1, 1, 0, 0]
    assert table.checks == [("sum", row, column, True) for row in (4, 9, 10) for column in (1, 2)]


def test_in_a_workbook_levels_are_indents_and_totals_are_bold():
    sheet = openpyxl.load_workbook(io.BytesIO(table_of(ACCOUNTS).to_xlsx(typed=True))).active
    assert [cell.alignment.indent for cell in sheet["A"]][1:5] == [0, 1, 1, 0]
    assert [cell.row for cell in sheet["B"] if cell.font.b] == [1, 5, 10, 11]


def test_a_total_may_stand_above_its_parts():
    table = table_of("Area|A|B\nLand|9,356|812\n North|4,127|305\n East|2,918|266\n West|2,311|241")
    assert table.row_roles == ["header", "total", "data", "data", "data"]


@pytest.mark.parametrize(
    "text",
    [
        "Item|Qty|Amount\nPen|1|100.00\nInk|1|200.00\nPad|1|300.00",
        "Year|A|B\n2027|516|217\n2028|509|221\n2029|520|219\n2030|527|223",
        "Figure|2026|2025\nCash|3,019|3,119\nTotal assets|54,302|51,653\nStaff|14,200|14,600",
    ],
)
def test_what_adds_up_by_chance_or_is_only_called_a_total_is_data(text):
    table = table_of(text)
    assert set(table.row_roles) == {"header", "data"} and not failing(table)


def test_a_wrong_digit_flags_its_sum_and_is_left_as_printed():
    table = table_of(ACCOUNTS, slip=("1,146", "1,746"))
    assert failing(table) == [("sum", 9, 1)] and table.row_roles[9] == "subtotal"
    doubts = {c.text: why for c, why in interpret(table).doubts.items() if "add up" in why}
    assert set(doubts) == {"2,318", "1,746", "259", "3,723"}
    assert "has 3,723, but its parts add up to 4,323" in doubts["1,746"]
    with pytest.warns(UserWarning, match="does not add up"):
        assert table.to_pandas(typed=True)["2026"][6] == 1746


def test_cells_in_a_sum_that_holds_are_no_longer_doubtful():
    doubted = {cell.text for cell in interpret(table_of(ACCOUNTS)).doubts}
    assert {"Myynti", "5.9%"} <= doubted and not {"4,210", "637", "4,847", "1,124"} & doubted


def test_a_sum_holds_within_the_printed_rounding_and_no_further():
    text = "Part|Share\nA|41.3\nB|27.6\nC|19.8\nD|11.2\nTotal|100.0"
    assert table_of(text).checks == [("sum", 5, 1, True)]
    assert failing(table_of(text, slip=("100.0", "100.7"))) == [("sum", 5, 1)]
    assert failing(table_of(text, slip=("27.6", "14.1"))) == [("sum", 5, 1)]


def test_sums_across_single_out_the_wrong_cell():
    text = "|Men|Women|Both\nA|1,208|1,375|2,583\nB|734|691|1,425\nC|2,046|2,317|4,363\n"
    table = table_of(f"{text}Total|3,988|4,383|8,371", slip=("734", "784"))
    assert failing(table) == [("sum", 2, 3), ("sum", 4, 1)]
    flagged = {cell.text for cell, why in interpret(table).doubts.items() if "add up" in why}
    assert flagged == {"784", "1,425", "3,988"}


def test_a_running_balance_is_followed_in_either_order():
    header, *rows = STATEMENT.strip().splitlines()
    table, newest_first = table_of(STATEMENT), table_of("\n".join([header, *rows[::-1]]))
    assert table.checks == [("balance", row, 4, True) for row in (2, 3, 5, 6)]
    assert table.row_roles[1:] == ["subtotal", *["data"] * 5]
    assert newest_first.checks == [("balance", row, 4, True) for row in (1, 2, 4, 5)]
    assert failing(table_of(STATEMENT, slip=("63.18", "68.18"))) == [("balance", 5, 4)]


def test_quantity_times_price_is_verified_less_any_discount():
    table = table_of(INVOICE)
    assert [check[:2] for check in table.checks if check.holds] == [
        *(("product", row) for row in (1, 2, 3)),
        *(("sum", row) for row in (4, 6)),
    ]
    assert failing(table_of(INVOICE, slip=("18.35", "13.35"))) == [("product", 3, 4)]


def test_bold_type_tips_a_sum_that_could_be_chance():
    table = table_of("Part|Count\nA|23\nB|18\nC|41\nD|7")
    bold = tuple(replace(cell, is_bold=cell.row == 3) for cell in table.cells)
    assert (table.row_roles[3], replace(table, cells=bold).row_roles[3]) == ("data", "total")


def test_a_header_that_the_model_missed_is_no_data():
    for header in ("Part|2026|2025", "Part|Now|Before"):
        table = replace(table_of(f"{header}\nA|23|19\nB|18|44"), header_rows=0)
        assert table.row_roles == ["header", "data", "data"]


def test_a_payment_is_no_total_whatever_its_name_and_a_months_total_is_no_payment():
    assert table_of(STATEMENT, name=("Phone", "TOTAL fuel")).row_roles[-1] == "data"
    table = table_of(STATEMENT + "|Total for April|1,014.26|2,310.45|2,500.56")
    assert table.row_roles[-1] == "total" and not failing(table)


def test_a_difference_is_told_from_a_total_that_stands_first():
    difference = table_of("|A|B\nNet sales|69,244|76,881\nCosts|60,812|75,983\nLeft|8,432|898")
    breakdown = table_of("|A\nTested|16,490\nPositive|2,645\nNegative|13,773\nUnclear|72")
    assert difference.row_roles[1:] == ["data", "data", "total"]
    assert breakdown.row_roles[1:] == ["total", "data", "data", "data"]


def totals(table):
    return [row for row, role in enumerate(table.row_roles) if role.endswith("total")]


def test_a_sum_by_chance_gives_way_to_the_total_of_all_rows():
    rows = "A|1,317|2,209\nB|4,126|1,534\nC|5,443|3,743\nD|2,871|6,018"
    assert totals(table_of(f"|X|Y\n{rows}")) == [3]
    assert totals(table_of(f"|X|Y\n{rows}\nKaikki|13,757|13,504")) == [5]


def test_a_total_that_stands_first_may_have_one_part_or_two_breakdowns():
    north = "North|6,947|1,523\n Highlands|4,129|1,207\n Northern isles|2,818|316"
    assert totals(table_of(f"|X|Y\n{north}\nSouth|731|88\n Coast|731|88")) == [1, 4]
    assert totals(table_of(f"|X|Y\n{north}\n Men|3,391|852\n Women|3,556|671")) == [1]


def test_a_wrong_digit_is_flagged_beside_a_column_of_average_prices():
    text = """
                       |Awards     |Price
Non-vested at beginning|6,933,533  |14.44
Granted                |4,198,624  |16.13
Vested                 |(2,472,367)|17.67
Cancelled              |(1,086,945)|15.03
Non-vested at end      |7,572,845  |14.24
"""
    assert table_of(text).checks == [("sum", 5, 1, True)]
    assert failing(table_of(text, slip=("7,572,845", "7,572,445"))) == [("sum", 5, 1)]


@pytest.mark.parametrize(
    ("amounts", "total"), [(("512", "666", "1.178"), 1178), (("1.112", "2", "3.112"), 3.112)]
)
def test_sums_decide_the_decimal_mark_where_nothing_else_does(amounts, total):
    text = "Posten|Betrag\nMiete|{}\nStrom|{}\nSumme|{}".format(*amounts)
    (table,) = with_conventions([table_of(text)], "")
    assert float(table.value_of(table.cells[-1])) == total
    assert table.checks == [("sum", 3, 1, True)]
