"""`model.extract`, on documents that are made here."""

import io

import pytest

from ml.engine import InputError
from ml.tables.boxes import holds_middle, overlap
from ml.tables.phrases.finder import regions_on
from tests.support import ROOT
from tests.tables.pdfs import (
    PRICES,
    pdf,
    prose,
    report,
    scan,
    table,
    text,
    texts,
    turned,
)
from trainwright import load_model

BOX = 72, 200, 532, 320
HEADER = ["Date", "Payee", "Reference", "Amount"]
PAYEES = ["Harbour Freight", "City Water", "North Energy", "Corner Bakery", "Metro Rail"]


def payments(numbers):
    return [
        [
            f"2026-03-{1 + n % 28:02}",
            PAYEES[n % 5],
            f"R{7919 * n % 9000 + 1000}",
            f"{37.15 * n:.2f}",
        ]
        for n in numbers
    ]


def statement(second_header=(HEADER,), above_second=""):
    first = prose(60) + table([HEADER, *payments(range(30))], 125, ruled=False)
    second = table([*second_header, *payments(range(30, 40))], 80)
    return pdf(first, above_second + second)


@pytest.mark.parametrize("ruled", [True, False])
def test_a_table_is_found_without_its_caption_and_note(ready, ruled):
    [found] = ready.extract(pdf(prose(90, 40), report(ruled=ruled), ""))
    [part] = found.parts
    assert (texts(found), found.header_rows, part.page, found.warnings) == (PRICES, 1, 2, ())
    assert overlap(part.box, BOX) > 0.95
    assert holds_middle((187, 220, 302, 240), found.cells[5].text_box)


def test_several_tables_on_a_page_come_in_reading_order(ready):
    rows = [HEADER, *payments(range(1, 6))]
    found = ready.extract(pdf(prose(60) + table(PRICES, 140) + prose(300) + table(rows, 390)))
    assert list(map(texts, found)) == [PRICES, rows]


@pytest.mark.parametrize(
    ("keys", "box"),
    [
        ("/Rotate 90", (472, 72, 592, 532)),
        ("/Rotate 180", (80, 472, 540, 592)),
        ("/Rotate 270", (200, 80, 320, 540)),
        ("/CropBox [40 100 600 750]", (32, 158, 492, 278)),
    ],
)
def test_boxes_are_in_the_page_as_it_is_displayed(ready, keys, box):
    [found] = ready.extract(pdf(report(), keys=keys))
    assert texts(found) == PRICES
    assert overlap(found.parts[0].box, box) > 0.95


@pytest.mark.parametrize("is_scanned", [False, True])
def test_a_sideways_table_reads_as_upright(ready, is_scanned):
    document = pdf(turned(table(PRICES, 200)))
    [found] = ready.extract(scan(document, "PNG") if is_scanned else document)
    assert texts(found) == PRICES


@pytest.mark.parametrize(("kind", "degrees"), [("PDF", 0), ("PNG", 0), ("PNG", 2), ("TIFF", -1)])
def test_a_scan_goes_to_the_reader(ready, kind, degrees):
    [found] = ready.extract(scan(pdf(report()), kind, degrees=degrees))
    scale = 1 if kind == "PDF" else 150 / 72
    assert texts(found) == PRICES
    assert overlap(found.parts[0].box, [scale * edge for edge in BOX]) > 0.8


def test_a_text_layer_that_is_garbage_is_not_believed_unless_asked_for(ready):
    document = pdf(report(font="Garbled"))
    assert texts(ready.extract(document)[0]) == PRICES
    assert texts(ready.extract(document, text="pdf")[0])[0][0] == "P{lt"


def test_words_that_do_not_show_are_no_part_of_a_table(ready):
    white = text("secret", 250, 234, before="1 g")
    stamp = text("DRAFT", 200, 300, 70, before="0.9 g")
    [found] = ready.extract(pdf(stamp + report() + white))
    assert texts(found) == PRICES


def test_a_word_across_two_columns_is_split_between_them(ready):
    rows = [*PRICES[:3], ["Desk lamp", "125", "", ""], *PRICES[4:]]
    [found] = ready.extract(pdf(report(rows) + text("80,00060,000.00", 386.4, 274)))
    assert texts(found)[3] == ["Desk lamp", "125", "80,000", "60,000.00"]


def test_ocr_reads_the_text_when_asked(ready):
    pytest.importorskip("rapidocr")
    [found] = ready.extract(scan(pdf(report()), "PNG"), text="ocr")
    assert texts(found) == PRICES


@pytest.mark.parametrize("second_header", [[HEADER], []])
@pytest.mark.parametrize("is_scanned", [False, True])
def test_a_table_over_pages_is_joined_without_its_repeated_header(ready, second_header, is_scanned):
    document = statement(second_header)
    [found] = ready.extract(scan(document, "TIFF") if is_scanned else document)
    assert texts(found) == [HEADER, *payments(range(40))]
    assert [(part.page, part.first_row) for part in found.parts] == [(1, 0), (2, 31)]


def test_pieces_stay_apart_when_asked_or_when_the_next_is_another_table(ready):
    assert [t.rows for t in ready.extract(statement(), join=False)] == [31, 11]
    assert [t.rows for t in ready.extract(statement([PRICES[0]]))] == [31, 11]
    caption = text("Table 2. Payments from the second account", 72, 66)
    assert [t.rows for t in ready.extract(statement(above_second=caption))] == [31, 11]


def test_pages_are_chosen_and_those_past_the_end_are_named(ready):
    document = pdf(*[report()] * 4)
    assert [t.parts[0].page for t in ready.extract(document, pages="3-, 1")] == [1, 3, 4]
    with pytest.warns(UserWarning, match="only 4 pages"):
        assert len(ready.extract(document, pages=[4, 9])) == 1
    with pytest.raises(InputError, match="none of those"):
        ready.extract(document, pages=5)


@pytest.mark.parametrize("architecture", ["grid", "unitable"])
def test_a_model_of_the_first_release_borrows_the_detector(architecture):
    model = load_model(ROOT / "tests/release/kept/0.1.0" / architecture)
    [found] = model.extract(pdf(report()))
    assert overlap(found.parts[0].box, BOX) > 0.95
    words = " ".join(cell.text for cell in found.cells).split()
    assert sorted(words) == sorted(" ".join(map(" ".join, PRICES)).split())


def sheet(number, rows, page="", top=300):
    head = text("Alder Joinery, 4 Mill Lane", 72, 70, 14) + text(f"Invoice {number}", 400, 130)
    foot = text("Payment is due within thirty days", 72, 750, 8)
    return head + text(page, 400, 150) + table([HEADER, *payments(rows)], top) + foot


@pytest.mark.parametrize("is_scanned", [False, True])
@pytest.mark.parametrize(
    ("pages", "rows"),
    [
        ([sheet(1041, range(18)), sheet(1042, range(18, 36))], [19, 19]),
        ([sheet(1, range(18)), sheet(2, range(18, 36))], [19, 19]),
        ([sheet(7, range(18), "Page 1 of 1"), sheet(7, range(18, 36), "Page 1 of 1")], [19, 19]),
        ([sheet(1041, range(18), "Page 1 of 2"), sheet(1041, range(18, 36), "Page 2 of 2")], [37]),
    ],
    ids=["next number", "small numbers", "first pages", "one invoice"],
)
def test_invoices_are_joined_only_if_they_are_one(ready, pages, rows, is_scanned):
    document = scan(pdf(*pages), "TIFF", 200) if is_scanned else pdf(*pages)
    assert [found.rows for found in ready.extract(document) if found.columns == 4] == rows


@pytest.mark.parametrize(
    ("below", "above", "rows"),
    [
        ("", text("Refunds to customers", 72, 72, 12), [26, 11]),
        (prose(670, 2), "", [26, 11]),
        (text("* Paid in two parts", 72, 662, 8), text("Accounts of the year", 72, 40, 8), [36]),
        (text("Continued overleaf", 72, 665), text("Payments (continued)", 72, 72, 12), [36]),
    ],
    ids=["heading", "prose", "note and running head", "continued"],
)
def test_only_what_belongs_to_a_page_may_stand_between_pieces(ready, below, above, rows):
    first = prose(60) + table([HEADER, *payments(range(25))], 125) + below
    second = above + table([HEADER, *payments(range(25, 35))], 90)
    assert [found.rows for found in ready.extract(pdf(first, second))] == rows


@pytest.mark.parametrize(("words", "rows"), [("Suite 200", [26, 11]), ("(suite)", [36])])
def test_a_suite_in_an_address_does_not_say_that_a_table_goes_on(ready, words, rows):
    head = text(f"Alder Joinery {words}", 72, 40)
    first = head + prose(60) + table([HEADER, *payments(range(25))], 125)
    second = head + text("Refunds", 72, 72, 12) + table([HEADER, *payments(range(25, 35))], 90)
    assert [found.rows for found in ready.extract(pdf(first, second))] == rows


def test_an_open_file_is_read_as_its_bytes_are(ready):
    written = io.BytesIO()
    written.write(pdf(report()))
    assert texts(ready.extract(written)[0]) == PRICES
    assert ready.predict(io.BytesIO(scan(pdf(table(PRICES, 200)), "PNG"))).rows == len(PRICES)
    with pytest.raises(InputError, match="open as binary, not a StringIO"):
        ready.extract(io.StringIO("%PDF-"))


def test_numbers_of_a_joined_table_are_measured_upright(ready):
    rows = [[*row[:3], f"1 {n:03}"] for n, row in enumerate(payments(range(22)))]
    first, second = table([HEADER, *rows[:18]], 340), table([HEADER, *rows[18:]], 60)
    [found] = ready.extract(pdf(first, second))
    assert found.to_pandas(typed=True)["Amount"].tolist() == list(range(1000, 1022))


@pytest.mark.parametrize(("page", "top"), [(1, 660), (2, 60)])
def test_a_row_that_its_table_lacks_is_named_in_a_warning(ready, monkeypatch, page, top):
    def missing_the_row(*given):
        return [own for own in regions_on(*given) or () if holds_middle(own.box, last_line)]

    monkeypatch.setattr("ml.tables.regions.finding.regions_on", missing_the_row)
    last_line, pages = (72, 480, 532, 500), [prose(60, 20) + table(PRICES, 380), ""]
    pages[page - 1] += table([["Stapler", "530", "4", "$31.60"]], top, ruled=False)
    [found] = ready.extract(pdf(*pages))
    assert texts(found) == PRICES
    assert found.warnings == (
        f"it may lack a row: a line on page {page} has 530 | 4 | $31.60 in its columns",
    )


def test_numbers_in_the_prose_below_a_table_are_no_row(ready):
    below = text("Of these 5 orders, 2 came late, and cost 310.40 more than was agreed.", 72, 350)
    [found] = ready.extract(pdf(prose(90) + table(PRICES, 200) + below + prose(380)))
    assert found.warnings == ()
