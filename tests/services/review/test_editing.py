"""A spreadsheet's habits, and the whole page."""

import copy
import re

from playwright.sync_api import expect

from tests.pipelines.review.reviewing import labels
from tests.tables.pdfs import PRICES, pdf, prose, report, table, text, turned

MARKUP = "<img src=x onerror=alert(1)>"


def changed(**cells):
    rows = copy.deepcopy(PRICES)
    for place, words in cells.items():
        rows[int(place[1]) - 1][ord(place[0]) - ord("A")] = words
    return rows


def test_typing_replaces_a_cell_and_no_letter_is_a_command(review, visit):
    tab = visit(review.start(a=pdf(report())).url)
    tab.look()
    tab.cell("Office chair").click()
    tab.type("a box of MARKS, czech & fine\n")
    tab.type(f"{MARKUP}\tTab\tagain\n")
    tab.is_at("A4")
    expected = changed(A2="a box of MARKS, czech & fine", A3=MARKUP, B3="Tab", C3="again")
    tab.shows(expected)
    assert not labels()

    tab.type("mistake")
    tab.press("Escape", "F2", "ArrowLeft", "Backspace", "Shift+Enter")
    tab.is_at("A3")
    tab.cell("Paper").dblclick()
    tab.type("s\t")
    tab.page.keyboard.insert_text("Größe €")  # as a dead key or an input method does
    tab.press("ArrowUp", "Delete", "Control+Home", "Backspace", "Enter")
    expected[3][0], expected[5][:2], expected[4][1] = "Desk lap", ["Papers", "Größe €"], ""
    expected[0][0] = ""
    tab.shows(expected)
    tab.press(*["Control+z"] * 9)
    tab.shows(PRICES)
    tab.press("Control+y", "Control+Shift+z", *["Control+y"] * 7)
    tab.leave()
    assert labels() == {("a.pdf", 1): [expected]}


def test_ranges_are_dragged_copied_and_pasted(review, visit):
    def put(words):
        tab.page.evaluate("words => navigator.clipboard.writeText(words)", words)
        tab.press("Control+v")

    tab = visit(review.start(a=pdf(report())).url)
    tab.drag(tab.middle_of("Office chair"), tab.middle_of("014"))
    tab.press("Control+c")
    assert (
        tab.page.evaluate("navigator.clipboard.readText()") == "Office chair\t007\nOak table\t014"
    )
    tab.type("1\n2\n3\n4\n")
    tab.is_at("A2")
    tab.shows(changed(A2="1", A3="2", B2="3", B3="4"))
    tab.press("Control+v")
    tab.shows(PRICES)

    tab.press("Control+End")
    tab.press("Control+v")
    tab.says("#toast", "2 × 2 cells do not fit here")
    tab.drag(tab.on_page(360, 230), tab.on_page(480, 250))
    put('"two\r\nlines"\t=1+1\r\n"quoted"\t5" nail\r\n')
    tab.shows(changed(C2="two lines", D2="=1+1", C3='"quoted"', D3='5" nail'))
    tab.cell("=1+1").click()
    tab.press("Control+x")
    assert tab.page.evaluate("navigator.clipboard.readText()") == "'=1+1"
    tab.locator("#cells th", has_text="B").click()
    tab.press("Control+v")
    assert [row[1] for row in tab.rows] == ["=1+1"] * 6 and tab.rows[1][3] == ""
    tab.press("Control+a", "Delete")
    tab.shows([[""] * 4] * 6)


def test_a_correction_settles_the_doubts_about_its_sum(review, visit):
    rows = [["Item", "Amount"], ["Chair", "5,292.16"], ["Table", "1,500.98"], ["Lamp", "600.00"]]
    tab = visit(review.start(a=pdf(report([*rows, ["Total", "7,933.14"]], width=200))).url)
    tab.click("Next doubt")
    tab.says("#doubt", "7,393.14")
    tab.cell("7,933.14").click()
    tab.type("7,393.14\n")
    expect(tab.locator("#cells .doubt")).to_have_count(0)
    tab.press("Control+z")
    expect(tab.locator("#cells .doubt")).to_have_count(4)


def test_every_command_is_a_button_whose_shortcut_has_a_modifier(review, visit):
    tab = visit(review.start(a=pdf(report())).url)
    buttons = tab.locator("[data-command]")
    keys = dict(
        buttons.evaluate_all("all => all.map(b => [b.dataset.command, b.ariaKeyShortcuts])")
    )
    assert len(set(keys.values())) == len(keys) == tab.locator("#shortcuts dt").count()
    assert all(own.startswith(("Alt+", "Control+")) for own in keys.values())
    visible = tab.locator("[data-command]:visible").evaluate_all(
        "a => a.map(b => b.dataset.command)"
    )
    assert set(keys) - set(visible) == {"withdraw"}, "which stands in for `skip` once accepted"


def test_rows_columns_and_merged_cells_change_and_lose_no_text(review, visit):
    tab = visit(review.start(a=pdf(report())).url)
    tab.click("Join columns")
    tab.shows([[f"{a} {b}", c, d] for a, b, c, d in PRICES])
    tab.click("Split column")
    tab.shows(PRICES)
    tab.press("ArrowDown", "Alt+j")
    tab.shows([PRICES[0], list(map(" ".join, zip(*PRICES[1:3], strict=True))), *PRICES[3:]])
    tab.press("Alt+r")
    tab.shows(PRICES)
    tab.type("Office stool\n")
    tab.press("ArrowUp", "Alt+Shift+j", "Alt+Shift+r")
    tab.shows(changed(A2="Office stool"))
    tab.press(*["Control+z"] * 3)
    tab.shows(PRICES)
    tab.press("Shift+ArrowRight", "Alt+m")
    tab.shows([PRICES[0], ["Office chair 007", *PRICES[1][2:]], *PRICES[2:]])
    tab.press("Alt+u")
    tab.shows(PRICES)

    # Lines go beside a cell that is merged both ways, on each of its sides.
    tab.drag(tab.middle_of("014"), tab.middle_of("80,000"))
    tab.click("Merge")
    words = sorted(" ".join(map(" ".join, PRICES)).split())
    for cell, command in (
        ("007", "rows"),
        ("Oak table", "columns"),
        ("Desk lamp", "rows"),
        ("2", "columns"),
    ):
        tab.cell(cell).click()
        tab.click(f"Join {command}")
        assert sorted(" ".join(map(" ".join, tab.rows)).split()) == words
        tab.click("Undo")
    tab.click("Undo")

    tab.cell("Paper").click()
    tab.click("Delete row")
    tab.cell("007").click()
    tab.press("Alt+Shift+x", "Alt+h")
    expect(tab.locator("#cells td.header")).to_have_count(6)
    tab.leave()
    assert labels() == {("a.pdf", 1): [[[a, c, d] for a, _, c, d in PRICES[:5]]]}


def test_a_dragged_line_moves_text_but_not_what_was_typed(review, visit):
    tab = visit(review.start(a=pdf(report())).url)
    tab.type("Typed\n")
    line = tab.on_page(187, 230)
    tab.page.mouse.click(*line)
    tab.drag(line, tab.on_page(260, 230))
    moved = [[f"{a} {b}", "", c, d] for a, b, c, d in PRICES]
    tab.shows([["Typed", *moved[0][1:]], *moved[1:]])
    tab.press("Control+Home", "Alt+e")
    tab.shows(moved)


def test_on_a_dense_table_the_mouse_chooses_cells_and_only_a_handle_moves_a_line(review, visit):
    rows = [[f"{row}-{column}" for column in range(5)] for row in range(40)]
    tab = visit(review.start(a=pdf(table(rows, 60, width=90, height=17, size=8))).url)
    tab.shows(rows)
    tab.press("Alt+p")
    for offset in (-2, 0, 2):
        x, y = tab.on_page(200, 60 + 17 * 10)
        tab.page.mouse.click(x, y + offset)
        expect(tab.locator("#place")).to_have_text(re.compile("B1[01]"))
        tab.drag((x + 20, y + offset), (x + 20, y + 30))
    expect(tab.locator("#range")).to_be_visible()
    expect(tab.locator("nav [data-command=undo]")).to_be_disabled()
    rail = tab.on_page(72, 0)[0] - 11
    tab.drag((rail, y), (rail, y + 30))
    tab.says("#cells tbody tr:nth-child(10)", "9-0 10-0")


def test_a_large_table_is_edited_at_its_far_end(review, visit):
    rows = [[f"{row}-{column}" for column in range(12)] for row in range(50)]
    drawn = table(rows, 30, left=30, width=46, height=14, size=7)
    tab = visit(review.start(a=pdf(drawn)).url)
    tab.press("Control+End")
    tab.type("Last\n")
    expect(tab.cell("Last")).to_be_in_viewport()
    tab.cell("45-11").click()
    tab.is_at("L46")
    tab.press("Control+Home")
    expect(tab.cell("0-0")).to_be_in_viewport()
    tab.leave()
    assert labels() == {("a.pdf", 1): [[*rows[:-1], [*rows[-1][:-1], "Last"]]]}


def test_the_page_is_zoomed_and_panned(review, visit):
    tab = visit(review.start(a=pdf(report())).url)
    paper, pane = tab.locator(".paper"), tab.locator("#picture").bounding_box()
    tab.click("Page")
    whole = paper.bounding_box()
    assert pane["y"] < whole["y"] and whole["y"] + whole["height"] < pane["y"] + pane["height"]
    place = tab.on_page(300, 450)
    tab.page.mouse.move(*place)
    tab.page.keyboard.down("Control")
    tab.page.mouse.wheel(0, -100)
    tab.page.keyboard.up("Control")
    tab.look()
    assert paper.bounding_box()["width"] > 1.2 * whole["width"]
    tab.drag(place, (place[0] + 40, place[1] - 30))
    x, y = tab.on_page(300, 450)
    assert abs(x - place[0] - 40) < 2 and abs(y - place[1] + 30) < 2


def test_a_missed_table_is_drawn_a_false_one_rejected_and_an_empty_page_confirmed(review, visit):
    pairs = [["Due", "12 May"], ["Total", "96.25"]]
    missed = "".join(
        text(a, 72, y, 11) + text(b, 112, y, 11)
        for y, (a, b) in zip((146, 160), pairs, strict=True)
    )
    document = pdf(report(), prose(90) + missed + prose(174, 20), prose(90, 20))
    tab = visit(review.start(a=document).url)
    tab.shows(PRICES)
    tab.click("Not a table")
    tab.click("Restore it")
    tab.shows(PRICES)
    tab.press("Alt+q", "Alt+PageDown")
    tab.says("#number", "Page 2 of 3")
    tab.says("#no-table:visible", "No table was found")
    tab.click("Draw a table")
    tab.drag(tab.on_page(68, 136), tab.on_page(156, 163))
    tab.shows(pairs)
    tab.leave()
    for _ in range(2):
        tab.says("#accept-label", "Confirm: no table")
        tab.leave()
    tab.says("#notice", "No page is waiting")
    assert labels() == {("a.pdf", 1): [], ("a.pdf", 2): [pairs], ("a.pdf", 3): []}


def test_a_table_on_its_side_is_shown_and_edited_upright(review, visit):
    tab = visit(review.start(a=pdf(turned(table(PRICES, 200)))).url)
    box = tab.locator("#overlay .cells").bounding_box()
    assert box["width"] > 2 * box["height"]
    tab.press("Alt+Shift+j", "Alt+Shift+r")
    tab.shows(PRICES)
    tab.click("Find grid")
    tab.says("#tabs", "Table 2")
    tab.shows(PRICES)
    tab.leave()
    assert labels() == {("a.pdf", 1): [PRICES]}
