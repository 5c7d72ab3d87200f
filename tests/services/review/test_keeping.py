"""The server keeps the work."""

import random
from pathlib import Path

import openpyxl
import pytest
from playwright.sync_api import expect

from ml.recipes.table.data.shards import Samples, read_shard_index
from pipelines.review.notebook import Entry
from tests.pipelines.review.reviewing import labels, rows_of
from tests.support import build, write_project
from tests.tables.pdfs import PRICES, pdf, prose, report, table, texts

ROADS = [["Town", "Road", "Length"], ["Leeds", "A61", "14.5"], ["York", "A19", "8.25"]]


def corner(name="a.pdf"):
    return labels()[name, 1][0][0][0]


def test_undo_and_back_leave_a_label_and_it_can_be_changed_withdrawn_and_restored(review, visit):
    tab = visit(review.start(a=pdf(report())).url)
    tab.type("First\n")
    tab.leave()
    tab.press("Control+z")
    tab.page.go_back()
    tab.says("#state", "Accepted")
    tab.settle()
    tab.press("Control+z")
    tab.shows(PRICES)
    tab.says("#state", "The accepted version counts until")
    assert corner() == "First"

    tab.type("Second\n")
    tab.says("#accept-label", "Accept changes")
    tab.leave()
    assert corner() == "Second"
    tab.reopen("accepted", "a.pdf")
    tab.click("Withdraw")
    tab.says("#count-train b", "0")
    assert not labels()
    tab.reload()
    tab.click("Versions")
    tab.locator("#version-list li", has_text="Accepted").last.get_by_role("button").click()
    expect(tab.cell("First")).to_be_visible()
    tab.leave()
    assert corner() == "First"


def test_a_double_press_or_click_accepts_nothing_unseen(review, visit):
    two = table(PRICES, 100) + prose(280) + table(ROADS, 400)
    tab = visit(review.start(a=pdf(two, two + prose(600))).url)
    tab.look()
    tab.locator("[data-command=accept]").dblclick()
    tab.shows(ROADS)
    assert not labels()
    tab.look()
    tab.page.keyboard.down("Alt")
    tab.page.keyboard.down("a")
    tab.shows(PRICES)
    tab.look()
    tab.page.keyboard.down("a")  # it is still held, and repeats
    tab.page.keyboard.up("a")
    tab.says("#accept-label", "Next table")
    tab.page.evaluate("() => { const now = performance.now(); performance.now = () => now; }")
    tab.press("a", "a")  # in one moment, however busy the machine is
    tab.page.keyboard.up("Alt")
    tab.look()
    tab.shows(ROADS)
    assert list(labels().values()) == [[PRICES, ROADS]]


def test_two_tabs_get_different_pages_and_never_overwrite_each_other_silently(review, visit):
    one = visit(review.start(a=pdf(report()), b=pdf(table(ROADS, 200))).url)
    other = visit(review.url)
    assert one.rows != other.rows
    name = one.locator("#title").inner_text()
    other.reopen("waiting", name)
    one.type("One\n")
    one.leave()
    other.type("Other\n")
    other.click("Show theirs")
    expect(other.cell("One")).to_be_visible()
    other.click("Versions")
    other.locator("#version-list li", has_text="Overtaken").get_by_role("button").click()
    expect(other.cell("Other")).to_be_visible()
    assert corner(name) == "One"

    other.says("#state", "The accepted version counts until")
    one.reopen("accepted", name)
    one.type("Again\n")
    one.says("#state", "The accepted version counts until")
    other.look()
    other.press("Alt+a")
    other.click("Keep mine")
    other.leave()
    assert corner(name) == "Other"
    versions = review.client.get(f"/pages/{review.open(name)['id']}/versions").json
    assert {"One", "Again"} <= {rows_of(own["sheet"]["tables"][0])[0][0] for own in versions}


def test_drafts_and_skips_are_on_the_server_and_edits_outlast_its_absence(review, visit, browser):
    tab = visit(review.start(a=pdf(report()), b=pdf(table(ROADS, 200))).url)
    skipped = tab.locator("#title").inner_text()
    tab.leave("Alt+k")
    review.stop()
    tab.type("While away\n")
    tab.says("#state", "Your edits are kept here")
    tab.type("Half typed")
    tab.page.close(run_before_unload=True)
    tab.page.wait_for_event("close")

    tab = visit(review.start().url)
    assert [row[0] for row in tab.rows[:2]] == ["While away", "Half typed"]
    assert tab.page.evaluate("localStorage.length") == 0
    with browser.new_context() as elsewhere:
        fresh = type(tab)(elsewhere.new_page(), review.url)
        assert fresh.rows == tab.rows
        fresh.reopen("skipped", skipped)
        fresh.says("#state", "Skipped")


def test_moved_and_unreadable_inputs_are_named_and_the_queue_goes_on(review, visit):
    documents = {name: pdf(report() + prose(600, n)) for n, name in enumerate("abc")}
    tab = visit(review.start(**documents, torn=b"%PDF-1.4 torn").url)
    shown = tab.locator("#title").inner_text()
    moved, last = sorted({"a.pdf", "b.pdf", "c.pdf"} - {shown})
    for name in (shown, moved):
        Path("pile", name).rename(name)
    tab.leave()
    tab.says("#title", last)
    tab.leave()
    tab.says("#problem-list", f"{moved}: it has been moved or deleted")
    tab.says("#problem-list", "torn.pdf: the PDF is damaged")
    assert set(labels()) == {(shown, 1), (last, 1)}
    tab.reopen("accepted", shown)
    tab.press("Alt+Shift+j", "Alt+Shift+r")
    tab.shows(PRICES)


def test_the_workbook_and_the_next_command_are_there_to_take_home(review, visit):
    review.use = "test"
    tab = visit(review.start(a=pdf(report())).url)
    tab.cell("$96.25").click()
    tab.type("$69.25")
    with tab.page.expect_download() as download:
        tab.click("Workbook")
    assert download.value.suggested_filename == "a.xlsx"
    download.value.save_as("a.xlsx")
    assert 69.25 in [row[3] for row in openpyxl.load_workbook("a.xlsx").worksheets[0].values]
    tab.leave()
    tab.says("#count-test", "1table for testing1 whole page")
    tab.says("#last-advice", "trainwright review p.yaml pile")


KEYS = ["Alt+m", "Alt+u", "Alt+h", "Alt+r", "Alt+Shift+r", "Alt+j", "Alt+Shift+j", "Alt+x"]
KEYS += ["Alt+Shift+x", "Delete", "Control+c", "Control+v", "Control+y", *["Control+z"] * 4]
MOVES = [
    f"{shift}Arrow{way}" for shift in ("", "Shift+") for way in ("Up", "Down", "Left", "Right")
]


@pytest.mark.parametrize("seed", [1])
def test_after_random_work_no_accepted_page_is_lost_and_all_are_valid(review, visit, seed):
    rng = random.Random(seed)
    tab = visit(review.start(a=pdf(report()), b=pdf(table(PRICES[::-1], 200))).url)
    ids = review.listed("waiting")
    accepted, done = {}, []
    actions = ["key"] * 80 + ["type"] * 20 + ["drag"] * 6 + ["reload", "accept"] * 7
    actions += ["restart", "turn"] * 4
    rng.shuffle(actions)

    def go_to(place):
        tab.page.goto(f"{review.url}/#{ids[place]}")
        tab.says("#title", place[0])
        tab.settle()

    for action in actions:
        done.append(action)
        if action == "key":
            tab.press(*rng.choices(MOVES, k=rng.randrange(4)), rng.choice(KEYS))
        elif action == "type":
            tab.type("".join(rng.choices("amxszk19é<&", k=5)) + rng.choice("\n\t"))
        elif action == "drag":
            y = rng.uniform(200, 320)
            tab.drag(
                tab.on_page(rng.choice([187, 302, 417]), y), tab.on_page(rng.uniform(72, 532), y)
            )
        elif action == "turn":
            go_to(rng.choice(sorted(ids)))
        elif action == "restart":
            review.stop()
            tab.type(f"away {len(done)}\n")
            review.start()
        else:
            tab.settle()
            place = tab.locator("#title").inner_text(), 1
            if action == "accept":
                tab.type(f"accept {len(done)}\n")
                accepted[place] = [tab.rows]
                tab.leave()
                go_to(place)
                assert [tab.rows] == accepted[place], done
            else:
                rows = tab.rows
                tab.reload()
                assert tab.rows == rows, done
        assert labels() == accepted, done
        for file in Path("data/.review").glob("*.json"):
            Entry.model_validate_json(file.read_bytes())
    expect(tab.locator("#conflict")).to_be_hidden()
    expect(tab.locator("#state.error")).to_have_count(0)

    sources = {"tables": [{"path": "data"}, {"synthetic": 6}]}
    project = write_project(Path("p.yaml"), recipe="table", preset="smoke", sources=sources)
    dataset = build(project, "dataset").path
    own = [p for p in read_shard_index(dataset, "train", "val") if not p.is_synthetic]
    taken = [[texts(Samples(dataset, [placed])[0].label())] for placed in own]
    assert sorted(taken) == sorted(accepted.values()) and all(p.usable_grid for p in own)
