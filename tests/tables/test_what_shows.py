"""A table holds what its page shows, whatever the PDF's text says."""

import io
import subprocess
from shutil import which

import pypdfium2
import pytest

from tests.tables.pdfs import (
    HEIGHT,
    PRICES,
    fill,
    line,
    pdf,
    prose,
    report,
    scan,
    table,
    text,
    texts,
    turned,
)

SALES = [
    ["Region", "Spring", "Summer", "Autumn"],
    ["North", "120", "4,518", "731"],
    ["South", "55", "1,146", "2,904"],
    ["Hills", "1,210", "873", "415"],
    ["Coast", "649", "3,071", "18"],
]


def with_cell(row, column, words, rows=SALES):
    rows = [list(own) for own in rows]
    rows[row][column] = words
    return rows


def place(row, column):
    return 77 + 115 * column, 214 + 20 * row


def read(model, document):
    [found] = model.extract(document)
    return texts(found)


@pytest.mark.parametrize("new", ["975", "150", "1200", "20", "120", "1,320.5"])
@pytest.mark.parametrize("is_next", [True, False], ids=["drawn next", "drawn last"])
def test_a_covered_number_gives_way_to_the_one_on_top(ready, new, is_next):
    x, y = place(1, 1)
    old, cover = text("120", x, y), fill(x - 2, y - 10, x + 60, y + 3) + text(new, x, y)
    page = report(with_cell(1, 1, ""))
    drawn = page + old + cover if is_next else old + page + cover
    assert read(ready, pdf(drawn)) == with_cell(1, 1, new)


def test_one_covered_digit_is_replaced_in_its_number(ready):
    x, y = place(1, 1)
    patch = fill(x + 5.4, y - 9, x + 11.1, y + 2) + text("8", x + 5.56, y)
    assert read(ready, pdf(report(SALES) + patch)) == with_cell(1, 1, "180")


@pytest.mark.parametrize("grey", [0, 1])
def test_a_number_under_a_bar_is_gone(ready, grey):
    x, y = place(2, 2)
    found = read(ready, pdf(report(SALES) + fill(x - 2, y - 10, x + 30, y + 3, grey)))
    assert found[2][2] in ("", "\ufffd") and found[3] == SALES[3]


HIDDEN = {
    "a layer that is off": lambda drawn: f"/OC /Off BDC {drawn} EMC\n",
    "a clip": lambda drawn: f"q 0 0 5 5 re W n {drawn} Q\n",
    "invisible text": lambda drawn: f"q 3 Tr {drawn} Q\n",
    "white text": lambda drawn: f"q 1 g {drawn} Q\n",
}


@pytest.mark.parametrize("shift", [0, 2, 14])
@pytest.mark.parametrize("way", HIDDEN)
def test_text_that_does_not_show_never_joins_text_that_does(ready, way, shift):
    draft = [[words[::-1] + "7" for words in row] for row in SALES]
    hidden = "".join(
        text(words, place(r, c)[0] + shift, place(r, c)[1])
        for r, row in enumerate(draft)
        for c, words in enumerate(row)
    )
    assert read(ready, pdf(HIDDEN[way](hidden) + report(SALES))) == SALES


def test_text_ends_at_its_clip(ready):
    x, y = place(2, 0)
    long = text("South and the outer isles with 12 boats and 3 piers", x, y)
    clipped = f"q 72 {HEIGHT - y - 6} 114.5 20 re W n {long} Q\n"
    found = read(ready, pdf(report(with_cell(2, 0, "")) + clipped))
    assert found == with_cell(2, 0, "South and the outer isles")


@pytest.mark.parametrize("shift", [0, 0.3, 0.9, 1.6])
@pytest.mark.parametrize("mode", [0, 3], ids=["bold", "ocr"])
def test_text_that_is_drawn_twice_counts_once(ready, shift, mode):
    again = table(SALES, 200, 72, before=f"{mode} Tr {shift} 0 Td")
    assert read(ready, pdf(report(SALES) + again)) == SALES


def test_double_letters_are_no_second_drawing(ready):
    rows = with_cell(1, 0, "Cliff hills: 11.11 = off")
    assert read(ready, pdf(report(rows, font="Slanted"))) == rows


def test_digits_that_their_font_names_wrongly_are_read_from_the_page(ready):
    document = pdf(report(SALES, font="Swapped"))
    assert texts(ready.extract(document, text="pdf")[0])[1] == ["North", "720", "9,578", "737"]
    assert read(ready, document) == SALES


def test_one_wrong_digit_is_mended_and_left_doubtful(ready):
    wrong = text("4,528", *place(1, 2), font="Swapped")
    [found] = ready.extract(pdf(report(with_cell(1, 2, "")) + wrong))
    assert texts(found) == with_cell(1, 2, "4,528") and found.cells[6].confidence < 0.8


@pytest.mark.parametrize("drawn", [line, lambda x0, y, x1, _: fill(x0, y - 0.4, x1, y + 0.4, 0)])
def test_a_drawn_minus_makes_its_number_negative(ready, drawn):
    x, y = place(2, 2)
    signed = drawn(x + 10, y - 3.3, x + 15, y - 3.3) + text("1,146", x + 16, y)
    x, y = place(3, 1)
    struck = line(x - 1, y - 3.3, x + 26, y - 3.3)
    [found] = ready.extract(pdf(report(with_cell(2, 2, "")) + signed + struck))
    assert texts(found) == with_cell(2, 2, "-1,146")
    assert found.to_pandas(typed=True)["Summer"].tolist() == [4518, -1146, 873, 3071]


def test_drawn_brackets_make_their_number_negative(ready):
    x, y = place(2, 2)
    shapes = "".join(
        f"0.7 w {at} {HEIGHT - y + 7.3} m {at + way} {HEIGHT - y + 4.5} {at + way} "
        f"{HEIGHT - y + 0.8} {at} {HEIGHT - y - 2} c S\n"
        for at, way in ((x + 9.4, -2), (x + 35.7, 2))
    )
    found = read(ready, pdf(report(with_cell(2, 2, "")) + shapes + text("1,146", x + 10, y)))
    assert found == with_cell(2, 2, "(1,146)")


@pytest.mark.parametrize(("size", "pen"), [(7, 0.8), (10, 1.8)])
def test_drawn_ticks_and_crosses_are_text(ready, size, pen):
    rows = [
        SALES[0],
        *(
            [row[0], *marks]
            for row, marks in zip(SALES[1:], ["✓✗✓", "✓ ✗", " ✓✓", "✗✓ "], strict=True)
        ),
    ]
    strokes = {"✓": [[(0, 0.45), (0.35, 0), (1, 1)]], "✗": [[(0, 0), (1, 1)], [(0, 1), (1, 0)]]}
    drawn = f"q {pen} w 0 0.4 0 RG\n"
    for r, row in enumerate(rows):
        for c, mark in enumerate(row):
            x, y = place(r, c)
            for points in strokes.get(mark, ()):
                first, *others = (f"{x + 9 + u * size} {HEIGHT - y + v * size}" for u, v in points)
                drawn += f"{first} m {' l '.join(others)} l S\n"
    names = [SALES[0], *([row[0], "", "", ""] for row in SALES[1:])]
    found = read(ready, pdf(report(names) + drawn + "Q"))
    assert found == [[words.strip() for words in row] for row in rows]


def test_an_accent_that_is_drawn_apart_sits_on_its_letter(ready):
    x, y = place(1, 0)
    tex = f"BT /Plain 10 Tf {x} {HEIGHT - y} Td [(Z\xa8) 444 (urich caf\xb4) 444 (e)] TJ ET\n"
    found = read(ready, pdf(report(with_cell(1, 0, "")) + tex))
    assert found == with_cell(1, 0, "Zürich café")


@pytest.mark.skipif(not which("soffice"), reason="needs LibreOffice")
def test_text_from_right_to_left_is_in_the_order_in_which_it_was_typed(ready, tmp_path):
    names = ["שלום עולם גדול", "מחשב Dell XPS חדש", "דוח (שנתי) 2024", "السلام عليكم ١٢٣"]
    rows = [SALES[0], *([name, *row[1:]] for name, row in zip(names, SALES[1:], strict=True))]
    cells = (f"<tr><td dir=rtl>{'</td><td>'.join(row)}</td></tr>" for row in rows)
    page = f"<meta charset=utf-8><table border=1 cellpadding=6 width=90%>{''.join(cells)}</table>"
    (tmp_path / "names.html").write_text(f"<html><body>{page}</body></html>", "utf-8")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", "--headless", profile, "--convert-to", "pdf", "names.html"]
    subprocess.run(command, check=True, capture_output=True)
    assert read(ready, tmp_path / "names.pdf") == rows


def form(size, xfa="", note=""):
    """The last column is typed into fields, which have no picture of their own."""
    left = size[0] - 520
    fields = [
        f"<< /Type /Annot /Subtype /Widget /FT /Tx /F 4 /T (f{n}) /V ({row[3]}) "
        f"/DA (/Helv 10 Tf 0 g) /Rect [{left + 348} {HEIGHT - 238 - 20 * n} {left + 455} "
        f"{HEIGHT - 222 - 20 * n}] >>"
        for n, row in enumerate(SALES[1:])
    ]
    listed = " ".join(f"{900 + n} 0 R" for n in range(len(fields)))
    font = "/DR << /Font << /Helv << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    picture = drawing("BT /Helv 10 Tf 2 4 Td (Ask again) Tj ET", 60, 16)
    return pdf(
        prose(90) + table([SALES[0], *([*row[:3], ""] for row in SALES[1:])], 200, left),
        keys=f"/Annots [{note} {listed}]",
        size=size,
        catalog=f"/AcroForm << /Fields [{listed}] /NeedAppearances true {font} {xfa} >>",
        more=[*fields, picture],
    )


NOTE = "<< /Subtype /FreeText /F 4 /Rect [245 534 305 550] /AP << /N 904 0 R >> >>"


@pytest.mark.parametrize(
    "kind",
    [
        {"size": (1000, 700)},
        {"size": (612, 792), "xfa": "/XFA 904 0 R"},
        {"size": (612, 792), "note": NOTE},
    ],
    ids=["inherited size", "xfa", "note"],
)
def test_a_form_gives_what_was_typed_into_it_and_no_more(ready, kind, capfd):
    assert read(ready, form(**kind)) == SALES
    assert not capfd.readouterr().err


@pytest.mark.parametrize("is_scanned", [False, True])
@pytest.mark.parametrize(
    ("size", "left", "top"), [((3370, 2384), 2800, 2000), ((2384, 1684), 900, 700)]
)
def test_a_small_table_on_a_large_sheet_is_found(ready, size, left, top, is_scanned):
    frame = line(30, 30, size[0] - 30, 30) + line(30, 30, 30, size[1] - 30)
    drawing = line(left - 300, top - 45, left + 200, top - 45) + fill(300, 300, 700, 500, 0.8)
    document = pdf(frame + drawing + table(SALES, top, left), size=size)
    assert read(ready, scan(document, "PNG", 125) if is_scanned else document) == SALES


def drawing(content, width, height):
    font = "<< /Font << /Helv << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    keys = f"/Subtype /Form /BBox [0 0 {width} {height}] /Resources {font} /Length {len(content)}"
    return f"<< {keys} >>\nstream\n{content}\nendstream"


def test_a_figure_that_is_corrected_in_a_viewer_is_the_new_one(ready):
    rect = f"/F 4 /Rect [190 {HEIGHT - 238} 240 {HEIGHT - 222}]"
    cover = f"<< /Subtype /Square {rect} /AP << /N 900 0 R >> >>"
    typed = f"<< /Subtype /FreeText {rect} /Contents (975) /AP << /N 901 0 R >> >>"
    contents = "1 g 0 0 50 16 re f", "BT /Helv 10 Tf 2 4 Td (975) Tj ET"
    more = [drawing(content, 50, 16) for content in contents]
    document = pdf(report(SALES), keys=f"/Annots [{cover} {typed}]", more=more)
    assert read(ready, document) == with_cell(1, 1, "975")


def test_a_drawn_minus_counts_in_a_table_on_its_side(ready):
    x, y = place(2, 2)
    signed = line(x + 10, y - 3.3, x + 15, y - 3.3) + text("1,146", x + 16, y)
    page = turned(table(with_cell(2, 2, ""), 200) + signed)
    assert read(ready, pdf(page)) == with_cell(2, 2, "-1,146")


@pytest.mark.parametrize("mode", ["3 Tr", ""], ids=["over the scan", "under it"])
def test_a_scan_wins_over_its_ocr_layer(ready, mode):
    rows = with_cell(3, 1, "", with_cell(2, 3, "2,984"))
    short = text("1210", *place(3, 1), before=f"{mode} 112 Tz")  # as wide as its ink
    layer = pypdfium2.PdfDocument(pdf(table(rows, 200, before=mode) + short))
    page, image = layer[0], pypdfium2.PdfImage.new(layer)
    image.load_jpeg(io.BytesIO(scan(pdf(table(SALES, 200)), "JPEG", 200)))
    image.set_matrix(pypdfium2.PdfMatrix().scale(*page.get_size()))
    page.insert_obj(image)
    page.gen_content()
    layer.save(file := io.BytesIO())
    [found] = ready.extract(file)
    assert texts(found) == SALES
    assert [cell.text for cell in found.cells if cell.confidence < 0.6] == ["2,904", "1,210"]


def test_a_font_that_lies_is_caught_after_a_sound_one_of_its_name(ready):
    sound, swapped = ready.extract(pdf(report(), report(font="Swapped")), join=False)
    assert texts(sound) == texts(swapped) == PRICES
