"""What a tagged page is taken to show, and when it is set aside."""

import pytest

from ml.recipes.table.documents.labels import label_page
from ml.recipes.table.documents.tags import Tags
from ml.tables.cells import box_of
from ml.tables.pages.document import open_document
from tests.recipes.table.documents.tagged import (
    LEFT,
    SALES,
    UP,
    paragraph,
    slots,
    table,
    tagged_pdf,
    untagged,
)
from tests.tables import pdfs
from tests.tables.pdfs import PRICES, text


@pytest.fixture
def label(ready):
    def label(*tags):
        with open_document(tagged_pdf([paragraph(90), *tags, paragraph(600, 1)])) as document:
            page = document.page(1)
            return label_page(page, Tags(page).with_words(), ready.detector)

    return label


@pytest.mark.parametrize("ragged", [False, True])
def test_a_ruled_table_has_its_spans_header_and_box_however_it_is_tagged(label, ragged):
    page = label(table(SALES, ragged=ragged))
    [found] = page.tables
    assert (slots(found), found.header_rows) == (SALES, 2)
    assert box_of(found) == pytest.approx((72, 200, 512, 300), abs=2)
    assert (page.refused, page.ragged) == ([], ragged)


def test_without_rules_a_ragged_tables_columns_and_headings_follow_from_their_places(label):
    rows = [["", "Sales in euros", LEFT, ""], ["Region", *SALES[1][1:3], "Share"], *SALES[2:]]
    [found] = label(table(rows, ruled=False, ragged=True)).tables
    assert (slots(found), found.header_rows) == (rows, 2)


def test_ruled_rows_count_though_they_are_empty(label):
    rows = [*PRICES[:2], [""] * 4, PRICES[2], [""] * 4]
    assert [slots(found) for found in label(table(rows, ragged=True)).tables] == [rows]


def test_a_header_that_a_later_page_repeats_without_tags_is_taken_in(label):
    [found] = label(table(PRICES, untagged_rows=1)).tables
    assert (slots(found), found.header_rows) == (PRICES, 1)


def test_a_first_row_that_is_only_tagged_as_a_header_is_none(label):
    rows = [["Name", "Oak table"], ["Maker", "Northern works"], ["Finish", "Oiled"]]
    assert [found.header_rows for found in label(table(rows, bold_rows=0)).tables] == [0]


def test_a_currency_sign_belongs_to_its_amount(label):
    rows = [["Item", "Amount", LEFT], ["Chair", "$", "120"], ["Desk", "$", "1,500"]]
    [found] = label(table(rows, ruled=False, width=60)).tables
    assert slots(found) == [["Item", "Amount"], ["Chair", "$ 120"], ["Desk", "$ 1,500"]]


def test_a_sign_that_only_some_amounts_have_makes_no_column(label):
    rows = [["Item", "", "Amount"], ["Chair", "$", "120"], ["Desk", "", "1,500"], ["Lamp", "", "9"]]
    [found] = label(table(rows, ruled=False, width=60)).tables
    assert [row[1:] for row in slots(found)] == [["Amount"], ["$ 120"], ["1,500"], ["9"]]


def test_a_name_that_reaches_down_from_the_header_makes_no_header_of_its_rows(label):
    rows = [
        ["Trust", "Need", "Met"],
        *([UP, f"Item {n}", "x"] for n in range(8)),
        ["Edge", "Card", "x"],
    ]
    assert [found.header_rows for found in label(table(rows)).tables] == [1]


def test_frames_decide_where_a_spreadsheet_has_joined_or_parted_its_tables(label):
    upper, lower = table(PRICES[:3])[2], table(PRICES[:4], top=300)[2]
    joined = label(("Table", "", upper + lower))
    assert sorted(map(slots, joined.tables)) == [PRICES[:3], PRICES[:4]] and not joined.refused
    rows = table(PRICES)[2]
    parted = label(("Table", "", rows[:3]), ("Table", "", rows[3:]))
    assert [slots(found) for found in parted.tables] == [PRICES] and not parted.refused


CONTENTS = [["Introduction", "1"], ["The year so far", "4"], ["Accounts", "9"], ["Notes", "15"]]
LIST = [[f"{n}.", "The board shall meet"] for n in range(1, 5)]
SIGNATURES = [["For the buyer", "For the seller"], ["Chief executive", "Head of sales"]]


@pytest.mark.parametrize(
    ("tag", "reason"),
    [
        (table([["What was bought", LEFT, LEFT, LEFT], *PRICES]), "a title as a row"),
        (
            table(
                [*PRICES, ["Source: the department's own records, less all returns", *[LEFT] * 3]]
            ),
            "a note as a row",
        ),
        (table(CONTENTS, ruled=False, bold_rows=0), "a table of contents"),
        (table(LIST, ruled=False, bold_rows=0), "a table for layout"),
        (table(SIGNATURES, ruled=False, bold_rows=0), "a table for layout"),
        (("Table", "", [("TR", "", [("TD", "", [table(PRICES)])])]), "a table in a table"),
        (untagged(pdfs.table(PRICES, 200)), "what seems an untagged table"),
        (("P", "", [pdfs.table(PRICES, 200, ruled=False)]), "what seems an untagged table"),
    ],
)
def test_what_is_no_sound_label_is_set_aside_with_its_reason(label, tag, reason):
    page = label(tag)
    assert (page.tables, [own for _, own in page.refused]) == ([], [reason])


def test_prose_a_framed_note_and_tagged_contents_make_a_page_without_tables(label):
    entries = [
        text(a, 72, 300 + 14 * n) + text(b, 500, 300 + 14 * n) for n, (a, b) in enumerate(CONTENTS)
    ]
    page = label(table([["A note in a frame"]]), ("TOC", "", entries))
    assert (page.tables, page.refused) == ([], [])


def test_a_cell_that_spans_rows_without_saying_so_gets_them_from_the_rules(label):
    rows = [
        ["Group", "Item", "Count"],
        ["Tools", "Saw", "2"],
        [UP, "Drill", "1"],
        ["Paint", "Red", "7"],
    ]
    assert [slots(found) for found in label(table(rows, ragged=True)).tables] == [rows]
