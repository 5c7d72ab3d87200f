"""`trainwright review`, in a browser."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from ml.recipes.table.data.shards import Samples, read_shard_index
from tests.services.test_ui import CHROMIUM, OFFLINE
from tests.support import answers, family, free_port, listening, start, wait_for, write_project
from tests.tables.pdfs import PRICES, pdf, report, texts

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
MARKUP = "<img src=x onerror=alert(1)>=SUM(A1)"


class Review:
    def __init__(self, folder):
        sources = {"tables": [{"path": "data/tables"}, {"synthetic": 30}]}
        settings = {"preset": "smoke", "sources": sources, "options": {"pretrain": False}}
        self.project = write_project(folder / "p.yaml", recipe="table", **settings)
        (folder / "pile").mkdir()
        (folder / "pile/prices.pdf").write_bytes(pdf(report()))
        self._folder, self._port = folder, free_port()
        self.url = f"http://127.0.0.1:{self._port}"

    def start(self):
        log = self._folder / "review.log"
        self.process = start("review", self.project, "pile", "--port", self._port, log=log)
        wait_for(lambda: "Ctrl-C" in log.read_text() or self.process.poll(), "the page")
        assert answers(self.url), log.read_text()


@pytest.fixture
def review(tmp_path):
    review = Review(tmp_path)
    review.start()
    return review


@pytest.fixture
def page(review):
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        page = browser.new_page(viewport={"width": 1500, "height": 800})
        asked, errors = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", errors.append)
        page.goto(review.url)
        shows(page, PRICES)
        yield page
        browser.close()
    assert not errors and all(url.startswith(review.url) for url in asked)


def shows(page, rows):
    expect(page.locator("#cells td")).to_have_text([text for row in rows for text in row])
    expect(page.locator("#cells tr")).to_have_count(len(rows))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def type_in(page, text):
    press(page, "Enter")
    expect(page.locator("#cells input")).to_be_focused()
    page.keyboard.type(text)


def on_screen(page, x, y):
    """From points on the PDF's page."""
    script = """([x, y]) => {
        const toScreen = document.querySelector('svg').getScreenCTM();
        const point = new DOMPoint(x, y).matrixTransform(toScreen);
        return [point.x, point.y];
    }"""
    return page.evaluate(script, [3 * x + 6, 3 * y + 6])


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=3)
    page.mouse.up()


def test_a_correction_outlasts_a_crash_and_is_trained_on_with_its_boxes(
    review, page, cli, tmp_path
):
    assert listening(family(review.process.pid)) == {"127.0.0.1"}
    press(page, "ArrowDown")
    type_in(page, MARKUP)
    corrected = [PRICES[0], [MARKUP, *PRICES[1][1:]], *PRICES[2:]]
    page.reload()
    shows(page, corrected)
    review.process.kill()
    review.process.wait()
    press(page, "a")
    expect(page.get_by_role("status")).to_contain_text("Your edits are kept")
    review.start()
    page.reload()
    shows(page, corrected)
    page.screenshot(
        path=Path(os.environ.get("TRAINWRIGHT_TEST_SCREENSHOTS", tmp_path), "review.png")
    )
    press(page, "a")
    expect(page.get_by_role("heading")).to_have_text("No table is left")
    review.process.terminate()
    assert review.process.wait(30) == 0

    run = cli("run", review.project, "--json").json
    assert sorted(file.suffix for file in Path("data/tables", run["date"]).iterdir()) == [
        ".json",
        ".png",
    ]
    dataset = Path(run["steps"]["dataset"]["path"])
    [placed] = [placed for placed in read_shard_index(dataset, "train") if not placed.is_synthetic]
    label = Samples(dataset, [placed])[0].label()
    assert placed.usable_grid and texts(label) == corrected
    assert all(cell.box and cell.text_box for cell in label.cells)


def test_lines_cells_and_the_header_are_edited_by_keyboard_with_undo(page):
    press(page, "Shift+C")
    shows(page, [[f"{a} {b}", c, d] for a, b, c, d in PRICES])
    press(page, "c")
    shows(page, PRICES)
    press(page, "ArrowDown", "Shift+R")
    joined = [" ".join(pair) for pair in zip(*PRICES[1:3], strict=True)]
    shows(page, [PRICES[0], joined, *PRICES[3:]])
    press(page, "z", "Shift+ArrowRight", "m")
    shows(page, [PRICES[0], ["Office chair 007", *PRICES[1][2:]], *PRICES[2:]])
    press(page, "s")
    shows(page, PRICES)
    press(page, "h")
    expect(page.locator("#cells td.header")).to_have_count(8)
    press(page, "Escape", "Shift+ArrowDown", "Shift+ArrowRight", "x")
    shows(page, [row[1:3] for row in PRICES[1:3]])
    press(page, "Control+z")
    shows(page, PRICES)


def test_a_line_and_the_box_are_dragged(page):
    drag(page, (187, 230), (260, 230))
    shows(page, [[f"{a} {b}", "", c, d] for a, b, c, d in PRICES])
    press(page, "b")
    expect(page.get_by_role("status")).to_contain_text("Drag a box")
    drag(page, (68, 197), (419, 282))
    shows(page, [row[:3] for row in PRICES[:4]])


def test_a_skip_and_an_accept_are_taken_back(page):
    for key in "ka":
        press(page, key)
        expect(page.get_by_role("heading")).to_have_text("No table is left")
        assert len(list(Path("data").rglob("*.json"))) == (key == "a")
        page.reload()
        expect(page.get_by_role("heading")).to_have_text("No table is left")
        press(page, "z")
        expect(page.get_by_role("heading")).to_contain_text("prices.pdf, page 1")
    assert not list(Path("data").rglob("*.*"))
