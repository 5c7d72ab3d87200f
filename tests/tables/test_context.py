"""A table's title, section, unit and notes, and choosing tables by them or by a box."""

import io
import json
from pathlib import Path
from textwrap import wrap

import openpyxl
import pandas as pd
import pytest

from ml.engine import InputError
from ml.recipes.table.formats.workbook import parse_sheets
from ml.tables.cells import Cell, Part
from ml.tables.context.units import as_unit, unit_in
from ml.tables.exports.workbook import to_xlsx
from ml.tables.table import Table
from tests.support import SHARED, needs_real_data
from tests.tables.pdfs import PRICES, fill, pdf, prose, report, scan, table, text, texts, turned

SALES = [
    ["Segment", "Since", "Now", "Before"],
    ["Retail", "03/04/2019", "4,210", "3,977"],
    ["Wholesale", "05/06/2021", "637 (1)", "702"],
    ["Online", "01/02/2022", "1,153", "948"],
    ["Total", "", "6,000", "5,627"],
]
TITLED = (
    text("Table 3. Revenue by segment", 72, 176, font="Bold")
    + text("(in thousands of euros)", 72, 191, 9)
    + table(SALES, 200)
    + text("(1) Restated.", 72, 313, 8)
    + text("Source: our accounts of 31/03/2026", 72, 324, 8)
)
PAGE = text("2 Results", 72, 80, 14, "Bold") + prose(102) + TITLED + prose(370, 8)


def context(found):
    return found.title, found.section, found.unit, found.notes


def test_a_table_has_what_is_printed_around_it(cli):
    Path("r.pdf").write_bytes(pdf(PAGE))
    formats = [f"--format={kind}" for kind in ("json", "parquet", "xlsx", "md")]
    assert cli("extract", "r.pdf", *formats, "--out", ".").status == 0
    [found] = json.loads(Path("r.json").read_bytes())["tables"]
    expected = {
        "title": "Table 3. Revenue by segment",
        "section": "2 Results",
        "unit": "in thousands of euros",
        "notes": ["(1) Restated.", "Source: our accounts of 31/03/2026"],
        "row_roles": ["header", "data", "data", "data", "total"],
        "row_levels": [0] * 5,
        "checks": [{"kind": "sum", "row": 4, "column": c, "holds": True} for c in (2, 3)],
    }
    assert {key: found[key] for key in expected} == expected
    cells = {cell["text"]: (cell["value"], cell["marks"]) for cell in found["cells"]}
    # Only the note's date shows that the day comes first.
    assert (cells["03/04/2019"], cells["637 (1)"]) == (("2019-04-03", []), (637, ["1"]))
    assert Table.from_json(json.dumps(found)).unit == expected["unit"]
    frame = pd.read_parquet("r-table-1.parquet")
    assert (list(frame["Now"]), frame["Since"][0].month) == ([4210, 637, 1153, 6000], 4)
    assert (frame.attrs["unit"], frame.attrs["row_roles"][3]) == (expected["unit"], "total")
    [sheet] = openpyxl.load_workbook("r.xlsx")
    assert (sheet.title, sheet["A1"].value) == (expected["title"], "Segment")
    assert [cell.value for cell in sheet["A"]][6:8] == [expected["title"], expected["unit"]]
    assert "in thousands of euros" in Path("r.md").read_text()


def test_a_turned_page_and_a_scan_have_it_too(ready):
    [sideways], [scanned] = map(ready.extract, (pdf(turned(TITLED)), scan(pdf(PAGE), "PNG", 200)))
    for found in (sideways, scanned):
        assert (found.title, found.unit) == ("Table 3. Revenue by segment", "in thousands of euros")
        assert found.notes[0] == "(1) Restated."


def test_a_sentence_is_no_title_and_a_section_may_begin_on_the_page_before(ready):
    before = prose(90) + text("Purchases", 72, 180, 14, "Bold") + prose(200, 20)
    lead = text("Table 1 shows what $5 million bought, which was as follows (in dollars):", 72, 190)
    page = prose(90) + lead + table(PRICES, 200) + prose(345, 8)
    [found] = ready.extract(pdf(before, prose(90, 30), page))
    [redacted] = ready.extract(pdf(before + fill(70, 165, 160, 185, 0), page))
    assert context(found) == (None, "Purchases", "in dollars", ())
    assert redacted.section is None


def test_captions_below_their_tables_go_to_the_right_ones(ready):
    captions = text("Table 1: Prices", 72, 235) + text("Table 2: Sales", 72, 385)
    found = ready.extract(pdf(table(PRICES, 100) + table(SALES, 270) + captions + prose(430)))
    assert [own.title for own in found] == ["Table 1: Prices", "Table 2: Sales"]


@pytest.mark.parametrize(
    ("title", "between"),
    [
        ("eBay revenue by segment", "2001-07"),
        ("Table 4. Arrests", f"[In thousands. {'Based on the reports of agencies. ' * 5}]"),
    ],
)
def test_a_title_is_found_above_a_period_or_a_headnote(ready, title, between):
    lines = (text(own, 72, 171 + 10 * n, 8) for n, own in enumerate(wrap(between, 110)))
    page = prose(70) + text(title, 72, 157, 11, "Bold") + "".join(lines) + table(SALES, 190)
    assert [found.title for found in ready.extract(pdf(page + prose(330)))] == [title]


@pytest.mark.parametrize(
    ("printed", "unit"),
    [
        ("(In millions, except per share amounts)", "In millions, except per share amounts"),
        ("Angaben in Mio. EUR", "Angaben in Mio. EUR"),
        ("£'000", "£'000"),
        ("Table 2. Exports (₹ in lakhs)", "₹ in lakhs"),
        ("to air kg/year", "kg/year"),
        ("Wildlife criterion (pg/L)", "pg/L"),
        ("Table 4. Rainfall (mm)", "mm"),
        ("Yield in t/ha", "in t/ha"),
        ("(As a percentage of revenue)", "As a percentage of revenue"),
        ("Doses above 5 mg/kg", None),
        ("Payments (m)", None),
        ("Loans above $5 million", None),
        ("Cases (per million)", None),
    ],
)
def test_a_unit_is_told_from_an_amount(printed, unit):
    assert (as_unit(printed) or unit_in(printed)) == unit


def test_title_chooses_by_title_section_or_header(ready):
    document = pdf(PAGE, text("Buying", 72, 70, 14, "Bold") + report())
    for pattern, pages in {"revenue|nothing": [1], "^buying$": [2], "Quantity": [2]}.items():
        assert [own.parts[0].page for own in ready.extract(document, title=pattern)] == pages
    with pytest.warns(UserWarning, match="none of its tables has 'Costs'"):
        assert ready.extract(document, title="Costs") == []


def test_an_area_is_read_as_a_table_and_goes_to_standard_output(cli, ready):
    Path("r.pdf").write_bytes(pdf(PAGE, report()))
    result = cli("extract", "r.pdf", "--area", "2:72,200,302,260", "--out", "-")
    assert result.out.splitlines() == ["Item,Code", "Office chair,007", "Oak table,014"]
    assert [file.name for file in Path().glob("[-p]*")] == []
    each = ready.extract("r.pdf", area=(72, 200, 187, 260), join=False)
    assert [texts(own)[1] for own in each] == [["Retail"], ["Office chair"]]
    with pytest.raises(InputError, match="outside the page, which is 612 wide"):
        ready.extract("r.pdf", area="700,0,900,90")
    for wrong in (["--format=xlsx"], ["--json"], ["r.pdf"]):
        assert cli("extract", "r.pdf", "--out", "-", *wrong).status == 2


def test_a_workbook_opens_on_an_index_and_still_reads_back_as_printed():
    printed = [
        "Value",
        "3,25,557.00 Dr",
        "3.3 × 10−8",
        "3,6131",
        "31. März 2026",
        "31-Mar-26",
        "7*",
    ]
    raised = {2: ((8, "<sup>"), (10, "</sup>")), 3: ((5, "<sup>"), (6, "</sup>"))}
    cells = [Cell(n, 1, text=own, marks=raised.get(n, ())) for n, own in enumerate(printed)]
    cells += [Cell(n, 0, text="Row") for n in range(7)]
    titles = "=Sales [net]: page 2", "=SALES [net]: page 2", "Index", None
    tables = {
        f"Table {n}, page {n}": Table(
            7, 2, tuple(cells), 1, parts=(Part(n, (0, 0, 9, 9)),), title=title, unit="=in EUR"
        )
        for n, title in enumerate(titles, 1)
    }
    book = openpyxl.load_workbook(io.BytesIO(data := to_xlsx(tables, typed=True)))
    names = ["=Sales net p. 2", "=SALES net p. 2 (2)", "Index (2)", "Table 4, page 4"]
    assert (book.active.title, book.sheetnames[1:]) == ("Index", names)
    assert [cell.hyperlink.location for cell in book.active["A"][1:]] == [
        f"'{n}'!A1" for n in names
    ]
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)
    assert [cell.value for cell in book.worksheets[1]["B"][1:4]] == [-325557, 3.3e-8, 3613]
    labels = parse_sheets(data, notes := set(), ".")
    assert [sheet.footer for sheet in labels] == list(tables) and not notes
    assert {label.cells for label in labels.values()} == {tables["Table 1, page 1"].cells}


@needs_real_data
@pytest.mark.parametrize("case", ["footnote_on_number", "exponents", "lakh_cr_dr"])
def test_the_cases_give_their_values(ready, case):
    true = json.loads((SHARED / "cases" / f"{case}.truth.json").read_bytes())["values"]
    [found] = ready.extract(SHARED / "cases" / f"{case}.pdf")
    assert {cell.text: found.value_of(cell) for cell in found.cells if cell.text in true} == true
